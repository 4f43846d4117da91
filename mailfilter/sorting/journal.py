"""Where we moved stored mail. A move cannot add a header, so this record takes a header's place.

The file is lines of JSON, only ever added to. The first gives the version. Each other is a batch:
`{"time": ..., "by": "sort" | "watch" | "undo", "moves": {"FOLDER": [content key, ...]}}`. An
"undo" batch takes back earlier moves. A line that a crash cut short is passed over: its moves were
never made.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mailfilter.durable import sync_directory
from mailfilter.errors import MailfilterError

VERSION = 1
UNDO = "undo"


class Moves(NamedTuple):
    """One batch."""

    by: str
    folders: dict[int, str]
    """By content key."""


class Journal:
    """One user's."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / "journal"

    def record(self, moves: Iterable[tuple[int, str]], by: str = "watch") -> None:
        """Note (content key, folder) pairs durably. Call it before moving them."""
        folders: dict[str, list[int]] = {}
        for key, folder in moves:
            folders.setdefault(folder, []).append(key)
        if not folders:
            return
        line = json.dumps({"time": round(time.time()), "by": by, "moves": folders})
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            is_new = not os.fstat(file.fileno()).st_size
            file.write(f"{json.dumps({'version': VERSION}) if is_new else ''}\n{line}")
            file.flush()
            os.fsync(file)
        if is_new:
            sync_directory(self.path.parent)

    def batches(self) -> Iterator[Moves]:
        """Oldest first."""
        try:
            lines = self.path.read_bytes().splitlines()
        except FileNotFoundError:
            return
        for line in lines:
            try:
                batch = json.loads(line)
                if batch.get("version", VERSION) > VERSION:
                    raise MailfilterError(f"{self.path} is from a newer mailfilter")
                moves = batch["moves"].items()
                yield Moves(batch["by"], {int(key): name for name, keys in moves for key in keys})
            except (ValueError, KeyError, TypeError, AttributeError):
                continue

    def placements(self) -> dict[int, str]:
        """Where we last moved each message, by content key."""
        placed: dict[int, str] = {}
        for by, folders in self.batches():
            if by == UNDO:
                for key in folders:
                    placed.pop(key, None)
            else:
                placed |= folders
        return placed
