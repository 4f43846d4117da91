"""What the last training saw, so that the next can tell at little cost that nothing has changed."""

import json
import os
from typing import NamedTuple

from mailfilter.durable import AnyPath, replacing
from mailfilter.sorting.users import User

VERSION = 1


class Ledger(NamedTuple):
    """Losing it costs one training."""

    inputs: str = ""
    """Stands for the mailbox, the journal and the settings."""
    model: str = ""
    """The `signature` of the model that they gave."""
    due: float = 0.0
    """When mail that was too new to teach will be old enough."""
    refused_since: float | None = None

    def save(self, user: User) -> None:
        with replacing(f"{user.state_dir}/ledger") as file:
            file.write(json.dumps({"version": VERSION, **self._asdict()}).encode())


def load(user: User) -> Ledger:
    """The user's ledger, or a blank one."""
    try:
        with open(f"{user.state_dir}/ledger", "rb", buffering=0) as file:
            values = json.loads(file.read())
        return Ledger(**values) if values.pop("version") == VERSION else Ledger()
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        return Ledger()


def signature(path: AnyPath) -> str:
    """Changes whenever the file is written or replaced."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return "none"
    return f"{status.st_size} {status.st_mtime_ns}"
