"""Progress bars, on standard error and only where that is a terminal."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def shown(items: Iterable[Item], total: int, label: str) -> Iterable[Item]:
    """The same items, with a bar that follows their use."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # Its thread would not survive our forks.
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    return tqdm(items, label, total, leave=False, bar_format=layout)
