"""A directory with a file for each message: an MH folder, or .eml, .txt or .html files."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Self

from mailfilter.mailboxes.files import Place, file_key, read_messages, small_text, statuses
from mailfilter.mailboxes.mailbox import ANSWERED, DATED, FLAGGED, SEEN, Entry
from mailfilter.mailboxes.stored import StoredFolder

SEQUENCES = ".mh_sequences"

_NUMBERED = re.compile(r"^[^0-9\n]*([0-9]{1,18})(?:[^0-9\n].*)?$", re.MULTILINE)
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_MARKS = {"unseen": SEEN, "flagged": FLAGGED, "replied": ANSWERED}  # Each turns its bit over.


class LooseFolder(StoredFolder):
    """Files are often copied, so their times are not taken for dates of arrival."""

    FORMAT = "a directory of message files"

    def __init__(self, place: Place, names: list[str], is_mh: bool) -> None:
        super().__init__(place)
        self.names = names
        self.is_mh = is_mh
        self._order: dict[str, int] = {}

    def entries(self) -> list[Entry]:
        prefix, order = self.place.below("").path, self._order
        flags = dict.fromkeys(self.names, SEEN)
        for sequence, members in self._sequences().items():
            for name in members:
                flags[name] ^= _MARKS.get(sequence, 0)
        return [
            Entry(file_key(name, status), prefix + name, flags[name], order.get(name, 0))
            for name, status in statuses(self.place, self.names).items()
        ]

    def read(self, entries: Sequence[Entry], limit: int | None) -> Iterator[bytes | None]:
        start = len(self.place.below("").path)
        return read_messages(self.place, [entry.place[start:] for entry in entries], limit)

    def move(self, moves: Sequence[tuple[Entry, Self]]) -> list[bool]:
        now = {entry.key: os.path.basename(entry.place) for entry in self.entries()}
        moved = [False] * len(moves)
        for target in dict.fromkeys(target for _, target in moves):
            renamed = {}
            with self.place.opened() as here, target.place.opened() as there:
                numbers = count(1 + max(map(int, filter(_is_mh, os.listdir(there))), default=0))
                for index, (entry, its_target) in enumerate(moves):
                    if its_target is target and entry.key in now:
                        name = now.pop(entry.key)
                        renamed[name] = _link(name, here, there, numbers)
                        moved[index] = True
                os.fsync(there)
                self._hand_over(target, renamed)
                for name in renamed:
                    os.unlink(name, dir_fd=here)
                os.fsync(here)
        return moved

    def _hand_over(self, target: Self, renamed: dict[str, str]) -> None:
        """Make both folders' lists of messages and of sequences true."""
        ours, theirs = self._sequences(), target._sequences()
        for sequence, members in ours.items():
            if sequence != "cur" and (leaving := members & renamed.keys()):
                theirs.setdefault(sequence, set()).update(renamed[name] for name in leaving)
            members -= renamed.keys()
        self.names = [name for name in self.names if name not in renamed]
        target.names = [*target.names, *renamed.values()]
        for folder, sequences in ((target, theirs), (self, ours)):
            if sequences:
                lines = (
                    f"{k}: {' '.join(sorted(v, key=int))}\n" for k, v in sequences.items() if v
                )
                folder._rewrite(SEQUENCES, "".join(lines))

    def _sequences(self) -> dict[str, set[str]]:
        """MH's named sets of messages: `unseen: 3 7-9`."""
        text = re.sub(r"\n[ \t]", " ", small_text(self.place.below(SEQUENCES)))
        if not text:
            return {}
        names = sorted(filter(_is_mh, self.names), key=int)
        sequences: dict[str, set[str]] = {}
        for line in filter(str.strip, text.splitlines()):
            sequence, _, ranges = line.partition(":")
            members = sequences.setdefault(sequence.strip(), set())
            for first, last in _RANGE.findall(ranges):
                start = bisect_left(names, int(first), key=int)
                members.update(names[start : bisect_right(names, int(last or first), key=int)])
        return sequences


def share_order(folders: Sequence[LooseFolder]) -> None:
    """Where files are numbered through all the folders, take that as their order of arrival.

    Numbers that start again in each folder, as MH's do, say nothing about the order between them.
    """
    if any(folder.is_mh for folder in folders):
        return
    numbers = [list(map(int, _NUMBERED.findall("\n".join(folder.names)))) for folder in folders]
    distinct = sorted({number for some in numbers for number in some})
    total = sum(len(folder.names) for folder in folders)
    if not distinct or sum(map(len, numbers)) != total:
        return
    # A few repeats are copies of one message in two folders.
    if total - len(distinct) > 0.1 * (total - max(map(len, numbers))):
        return
    place = {number: rank for rank, number in enumerate(distinct, 1)}
    small = distinct[-1] + 1 < DATED
    for folder, some in zip(folders, numbers, strict=True):
        order = [number + 1 if small else place[number] for number in some]
        folder._order = dict(zip(folder.names, order, strict=False))


def _is_mh(name: str) -> bool:
    return name.isascii() and name.isdigit()


def _link(name: str, source: int, target: int, numbers: Iterator[int]) -> str:
    """Give a file a free name in another directory. Unlike a rename, this overwrites nothing."""
    stem, suffix = os.path.splitext(name)
    renumber = _is_mh(name) and not name.startswith("0")
    new_name, copies = str(next(numbers)) if renumber else name, count(2)
    while True:
        try:
            os.link(name, new_name, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
        except FileExistsError:
            new_name = str(next(numbers)) if renumber else f"{stem}-{next(copies)}{suffix}"
        else:
            return new_name
