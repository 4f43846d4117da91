"""One Maildir folder: a file for each message, with its flags in its name."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from operator import itemgetter
from string import ascii_lowercase
from typing import Self

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.files import file_key, read_messages, small_text, statuses
from mailfilter.mailboxes.locks import dot_locked
from mailfilter.mailboxes.mailbox import (
    ANSWERED,
    DELETED,
    DRAFT,
    FLAGGED,
    SEEN,
    Entry,
    keyword_flags,
)
from mailfilter.mailboxes.maildir_writer import create
from mailfilter.mailboxes.stored import StoredFolder

PARTS = ("new", "cur")  # In this order, a message that a client takes up meanwhile is still seen.
KEYWORDS = "dovecot-keywords"

_LETTERS = {"S": SEEN, "R": ANSWERED, "F": FLAGGED, "T": DELETED, "D": DRAFT}
_KEYWORD = re.compile(r"^([0-9]{1,2}) (\S+)", re.MULTILINE)
# mbsync and OfflineIMAP note a message's UID in its name, and it holds in one folder only.
_SYNC_NOTES = re.compile(r",(?:U|FMD5)=[0-9a-f]+")


def _split(name: str) -> tuple[str, str, str]:
    """The lasting part of a file's name, the mark that starts its flags, and their letters."""
    pieces = name.partition(":2,")
    if pieces[1] or "2," not in name:
        return pieces
    return name.partition(";2," if ";2," in name else "!2,")  # Where a name can't hold a colon.


def _arrived(name: str, modified: float) -> float:
    """Dovecot keeps the date as the file's time. A copy loses that, but keeps it in the name."""
    seconds = name[:10]
    if seconds.isdecimal() and name[10:11] in "._" and modified > int(seconds) + 2:
        return int(seconds)
    return modified


class MaildirFolder(StoredFolder):
    FORMAT = "Maildir"

    def entries(self) -> list[Entry]:
        keywords = self._keywords()

        @cache
        def flags_of(letters: str) -> int:
            named = keyword_flags(keywords.get(letter, "") for letter in letters)
            return named | sum(_LETTERS.get(letter, 0) for letter in set(letters))

        found = {}
        for part in PARTS:
            directory = self.place.below(part)
            prefix = directory.path + "/"
            for name, status in statuses(directory).items():
                if name[0] != ".":
                    base, _, letters = _split(name)
                    key, arrived = file_key(base, status), _arrived(base, status.st_mtime)
                    found[key] = Entry(key, prefix + name, flags_of(letters), arrived)
        return sorted(found.values(), key=itemgetter(3, 0))

    def read(self, entries: Sequence[Entry], limit: int | None) -> Iterator[bytes | None]:
        start = len(self.place.below("").path)
        parts = [entry.place[start : start + 3] for entry in entries]
        names: dict[str, list[str]] = {part: [] for part in PARTS}
        for part, entry in zip(parts, entries, strict=True):
            names[part].append(entry.place[start + 4 :])
        readers = {p: read_messages(self.place.below(p), names[p], limit) for p in PARTS}
        return (next(readers[part]) for part in parts)

    def move(self, moves: Sequence[tuple[Entry, Self]]) -> list[bool]:
        now = {entry.key: entry.place for entry in self.entries()}  # Flags may have changed.
        moved = [False] * len(moves)
        for target in dict.fromkeys(target for _, target in moves):
            for path in (target.place.path, self.place.path):
                if not all(os.path.lexists(f"{path}/{part}") for part in PARTS):
                    create(path)  # Backups tend to leave out empty directories.
            with ExitStack() as stack:
                there, here = (
                    {part: stack.enter_context(folder.place.below(part).opened()) for part in PARTS}
                    for folder in (target, self)
                )
                for index, (entry, its_target) in enumerate(moves):
                    if its_target is target and entry.key in now:
                        part, name = now.pop(entry.key).split("/")[-2:]
                        new_name = self._name_in(target, name)
                        moved[index] = _rename(name, here[part], new_name, part, there)
                for directory in (*there.values(), *here.values()):
                    os.fsync(directory)
        return moved

    def _keywords(self) -> dict[str, str]:
        """What each small letter means in this folder."""
        lines = _KEYWORD.findall(small_text(self.place.below(KEYWORDS)))
        return {ascii_lowercase[int(number)]: word for number, word in lines if int(number) < 26}

    def _name_in(self, target: Self, name: str) -> str:
        base, mark, letters = _split(name)
        if letters != letters.upper():
            words = self._keywords()
            kept = [letter for letter in letters if not letter.islower()]
            kept += [target._letter_for(words[letter]) for letter in letters if letter in words]
            letters = "".join(sorted(kept))
        return _SYNC_NOTES.sub("", base) + mark + letters

    def _letter_for(self, word: str) -> str:
        with dot_locked(self.place.below("dovecot-uidlist").path):  # It guards the keywords too.
            words = self._keywords()
            for letter, known in words.items():
                if known.lower() == word.lower():
                    return letter
            free = next((letter for letter in ascii_lowercase if letter not in words), None)
            if free is None:
                raise MailfilterError(f"{self.place.path} has no room for a 27th keyword, {word}")
            words[free] = word
            lines = (f"{ascii_lowercase.index(key)} {words[key]}\n" for key in sorted(words))
            self._rewrite(KEYWORDS, "".join(lines))
            return free


def _rename(name: str, source: int, new_name: str, part: str, target: dict[str, int]) -> bool:
    """Under a fresh name if a copy may be there: two files of one name are one to Dovecot."""
    base, mark, letters = _split(new_name)
    try:
        if os.stat(name, dir_fd=source).st_nlink > 1 or any(
            os.access(new_name, os.F_OK, dir_fd=directory) for directory in target.values()
        ):
            unique, comma, sizes = base.partition(",")
            new_name = f"{unique}.{os.urandom(6).hex()}{comma}{sizes}{mark}{letters}"
        os.rename(name, new_name, src_dir_fd=source, dst_dir_fd=target[part])
    except FileNotFoundError:
        return False
    return True
