"""Telling, by inotify, in whose mailbox mail has been moved. Deliveries and reading don't count.

In a Maildir, a message is known by its folder, its name and those of its flags that teach. Each
arrival adds one and each departure takes one away, so whatever only marks mail as read sums to
nothing, whether it renames or links. In other formats, a move makes a file shrink or vanish.
"""

import errno
import os
import re
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from inotify_simple import Event, INotify, flags

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.files import Place, small_text, statuses
from mailfilter.mailboxes.mailbox import DELETED, JUNK, NOT_JUNK, Role, keyword_flags
from mailfilter.mailboxes.maildir import KEYWORDS, PARTS
from mailfilter.mailboxes.names import joined, shown
from mailfilter.mailboxes.roles import role_of
from mailfilter.sorting.users import User

_CAME = flags.CREATE | flags.MOVED_TO
_WENT = flags.DELETE | flags.MOVED_FROM
_NAMES = _CAME | _WENT | flags.MOVE_SELF | flags.ONLYDIR | flags.MASK_ADD
_FLAGGED_NAME = re.compile(r"(.*)[:;!]2,(.*)", re.DOTALL)
_BOOKKEEPING = re.compile(r"\.|dovecot|subscriptions|.*\.(lock|msf|dat|json|tmp)\Z")


class KernelLimit(MailfilterError):
    """The kernel will watch no more."""

    def __init__(self, limit: str, advice: str = "raise it with sysctl") -> None:
        setting = Path("/proc/sys/fs/inotify", limit)
        value = f" = {setting.read_text().strip()}" if setting.exists() else ""
        super().__init__(f"the kernel's limit fs.inotify.{limit}{value} is too low: {advice}")


class _Directory(NamedTuple):
    """What one directory is to one user. A spool's is several users'."""

    path: str
    teaching_flags: int = 0
    """For a Maildir's `cur` and `new` only."""
    sizes: dict[str, int] | None = None
    """Where files are mboxes or loose messages: the size of each."""
    only: str | None = None
    """The one file here that is the user's."""


@dataclass
class Change:
    """What has happened in a mailbox since it was last asked about."""

    rearranged: bool = False
    """Folders have come or gone, so it must be followed afresh."""
    shrunk: bool = False
    balance: Counter[tuple[str, str, int]] = field(default_factory=Counter)

    @property
    def teaches(self) -> bool:
        return self.rearranged or self.shrunk or any(self.balance.values())


class Changes:
    """One inotify instance for any number of mailboxes."""

    def __init__(self) -> None:
        if not sys.platform.startswith("linux"):
            raise MailfilterError("this needs Linux: elsewhere, run 'mailfilter train' from cron")
        try:
            self._inotify = INotify()
        except OSError as error:
            if error.errno == errno.EMFILE:
                raise KernelLimit("max_user_instances") from error
            raise
        self._watches: dict[int, dict[User, _Directory]] = {}
        self.pending: dict[User, Change] = {}

    def __len__(self) -> int:
        return len(self._watches)

    def fileno(self) -> int:
        return int(self._inotify.fileno())

    def close(self) -> None:
        self._inotify.close()

    def follow(self, user: User, directories: list[str]) -> None:
        """Watch these directories of the user's mailbox, as well as any that were given before."""
        maildirs = {os.path.dirname(p) for p in directories if os.path.basename(p) in PARTS}
        files = dict(
            os.path.split(root)
            for root in (user.mailbox, user.inbox)
            if root and not os.path.isdir(root)
        )
        for path in directories:
            parent, name = os.path.split(path)
            if path in files:
                self._add(user, _Directory(path, 0, _sizes(path, [files[path]]), files[path]))
            elif name not in PARTS:
                self._add(user, _Directory(path, 0, None if maildirs else _sizes(path)))
            elif (role := _role(user, parent)) not in (Role.TRASH, Role.IGNORED):
                # Some clients put $NotJunk on all the mail that they see.
                self._add(user, _Directory(path, DELETED | JUNK | NOT_JUNK * (role is Role.JUNK)))

    def read(self) -> None:
        """Note in `pending` what has happened. Raises `KernelLimit` if events were lost."""
        lost = False
        for event in self._inotify.read(timeout=0):
            lost |= bool(event.mask & flags.Q_OVERFLOW)
            for user, directory in list(self._watches.get(event.wd, {}).items()):
                with suppress(
                    OSError, MailfilterError
                ):  # It has gone again, or is not ours to see.
                    self._note(user, directory, event)
            if event.mask & flags.IGNORED:
                self._watches.pop(event.wd, None)
        if lost:
            raise KernelLimit("max_queued_events")

    def _add(self, user: User, directory: _Directory) -> None:
        mask = _NAMES if directory.sizes is None else _NAMES | flags.MODIFY
        try:
            watch = self._inotify.add_watch(directory.path, mask)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise KernelLimit("max_user_watches") from error
            if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                raise OSError(error.errno, error.strerror, directory.path) from error
        else:
            self._watches.setdefault(watch, {})[user] = directory

    def _change(self, user: User) -> Change:
        return self.pending.get(user) or self.pending.setdefault(user, Change())

    def _note(self, user: User, directory: _Directory, event: Event) -> None:
        if event.name and directory.only not in (None, event.name):
            return
        if not event.name or event.mask & flags.ISDIR:
            self._change(user).rearranged = True
            # It may become a Maildir only after we have looked at it.
            if event.mask & flags.CREATE and event.name not in (*PARTS, "tmp"):
                self._add(user, _Directory(os.path.join(directory.path, event.name)))
        elif directory.teaching_flags:
            self._note_message(user, directory, event)
        elif directory.sizes is not None and not _BOOKKEEPING.match(event.name):
            size = _sizes(directory.path, [event.name]).get(event.name, 0)
            if size < directory.sizes.pop(event.name, 0):
                self._change(user).shrunk = True
            if size:
                directory.sizes[event.name] = size

    def _note_message(self, user: User, directory: _Directory, event: Event) -> None:
        folder, part = os.path.split(directory.path)
        flagged = _FLAGGED_NAME.fullmatch(event.name)
        name, letters = flagged.groups() if flagged else (event.name, "")
        is_delivery = part == "new" and event.mask & _CAME and not flagged
        if event.mask & (_CAME | _WENT) and not (is_delivery or name.startswith(".")):
            message = folder, name, _flags(folder, letters) & directory.teaching_flags
            self._change(user).balance[message] += 1 if event.mask & _CAME else -1


def _sizes(path: str, names: list[str] | None = None) -> dict[str, int]:
    return {name: status.st_size for name, status in statuses(Place(path), names).items()}


def _role(user: User, folder: str) -> Role:
    if folder == user.inbox:
        return Role.INBOX
    names = Path(os.path.relpath(folder, user.mailbox)).parts
    levels = [level for n in names for level in (n.split(".") if n[0] == "." else [n]) if level]
    return role_of(joined(list(map(shown, levels))), user.sorting.roles)


def _flags(folder: str, letters: str) -> int:
    words = []
    if numbers := [str(ord(letter) - ord("a")) for letter in letters if letter.islower()]:
        lines = small_text(Place(folder, (KEYWORDS,), confined=True)).splitlines()
        words = [line.partition(" ")[2] for line in lines if line.partition(" ")[0] in numbers]
    return keyword_flags(words) | DELETED * ("T" in letters)
