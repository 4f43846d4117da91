"""Where we moved stored mail. A move cannot add a header, so this record takes a header's place.

The file is lines of JSON, only ever added to. The first gives the version. Each other is a batch:
`{"time": ..., "by": ..., "moves": {"FOLDER": [content key, ...]}, "read": [content key, ...]}`.
A line that is damaged, or that a crash cut short, is passed over.
"""

import fcntl
import json
import os
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mailfilter.durable import sync_directory
from mailfilter.errors import MailfilterError

VERSION = 1

# Whom a batch is by. `sort` records a PLAN before it moves mail either way, and SORT or UNDO after.
WATCH, SORT, PLAN, UNDO = "watch", "sort", "plan", "undo"


class Placement(NamedTuple):
    """Our last move of one message."""

    folder: str
    by: str = WATCH
    """With PLAN, it may never have got there."""
    time: float = 0.0
    """The same for all that one `sort` moved."""
    was_read: bool = False
    """If so, its flags don't show that the user has seen it where we put it."""


class Journal:
    """One user's."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / "journal"

    def record(
        self,
        moves: Iterable[tuple[int, str]],
        by: str = WATCH,
        at: float | None = None,
        read: Collection[int] = (),
    ) -> None:
        """Note (content key, folder) pairs durably. Call it before moving them."""
        folders: dict[str, list[int]] = {}
        for key, folder in moves:
            folders.setdefault(folder, []).append(key)
        if not folders:
            return
        batch = {"time": at or round(time.time()), "by": by, "moves": folders}
        line = json.dumps(batch | {"read": list(read)} if read else batch)
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            is_new = not os.fstat(file.fileno()).st_size
            file.write(f"{json.dumps({'version': VERSION}) if is_new else ''}\n{line}")
            file.flush()
            os.fsync(file)
        if is_new:
            sync_directory(self.path.parent)

    def placements(self) -> dict[int, Placement]:
        """By content key, less the moves that were undone."""
        try:
            lines = self.path.read_bytes().splitlines()
        except FileNotFoundError:
            return {}
        placed: dict[int, Placement] = {}
        for line in lines:
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                batch = json.loads(line)
                if batch.get("version", VERSION) > VERSION:
                    raise MailfilterError(f"{self.path} is from a newer mailfilter")
                by, at, read = batch["by"], float(batch["time"]), set(batch.get("read", ()))
                for folder, keys in batch["moves"].items():
                    for key in map(int, keys):
                        if by == UNDO:
                            placed.pop(key, None)
                        else:
                            placed[key] = Placement(folder, by, at, key in read)
        return placed
