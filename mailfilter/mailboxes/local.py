"""A mailbox on this machine's disks."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.discovery import discover, is_maildir_plus, walk
from mailfilter.mailboxes.files import Place
from mailfilter.mailboxes.loose import LooseFolder, share_order
from mailfilter.mailboxes.mailbox import INBOX, Entry, Folder, Role
from mailfilter.mailboxes.maildir import KEYWORDS, PARTS
from mailfilter.mailboxes.names import distinct
from mailfilter.mailboxes.roles import role_of
from mailfilter.mailboxes.stored import StoredFolder

# In nanoseconds, how long a file system may give one time to all changes.
_TICK = 20_000_000
_COARSE_TICK = 2_000_000_000


class LocalMailbox:
    """Implements `Mailbox`. `folders` looks at the disk afresh each time."""

    max_readers: int | None = None

    def __init__(self, root: Place, inbox: Place | None, roles: Mapping[str, Role]) -> None:
        self._root = root
        self._inbox = inbox
        self._roles = roles
        self._stored: dict[str, StoredFolder] = {}

    def folders(self) -> list[Folder]:
        self.close()
        found = discover(self._root)
        if self._inbox and os.path.exists(self._inbox.root):  # Some readers remove an empty spool.
            found = [
                *(inbox for inbox in discover(self._inbox) if inbox.name == INBOX),
                *(other for other in found if other.name != INBOX),
            ]
        if not found:
            raise MailfilterError(f"{self._root.root} holds no mail folders: is its disk mounted?")
        self._stored, folders = {}, []
        names = distinct([each.name for each in found])
        for name, (wanted, stored, is_foreign) in zip(names, found, strict=True):
            self._stored[name] = stored
            role = role_of(wanted, self._roles)
            if is_foreign and role is not Role.INBOX and wanted not in self._roles:
                role = Role.IGNORED
            folders.append(Folder(name, role))
        share_order([s for s in self._stored.values() if isinstance(s, LooseFolder)])
        return sorted(folders, key=lambda folder: (folder.name != INBOX, folder.name))

    def stamp(self) -> str:
        """From the times of a Maildir's directories, and of every file in other formats."""
        seen, newest = [], 0
        for path in self._telling_paths():
            try:
                status = os.stat(path)
            except OSError:
                continue
            newest = max(newest, status.st_ctime_ns)
            seen.append(f"{path}\0{status.st_ino} {status.st_size} {status.st_ctime_ns}")
        # A second change in the same tick would leave the times as they are. So we wait until
        # that tick is over, or, if that is too long, give a stamp that equals no other.
        wait = newest + (_TICK if newest % 10**9 else _COARSE_TICK) - time.time_ns()
        if wait > 2 * _TICK:
            return os.urandom(16).hex()
        if wait > 0:
            time.sleep(wait / 1e9)
        return hashlib.blake2b(os.fsencode("\0".join(sorted(seen))), digest_size=16).hexdigest()

    def directories(self) -> list[str]:
        """Those in which any change to the mailbox shows."""
        paths = []
        for root in self._roots():
            if not os.path.isdir(root.root):
                paths.append(os.path.dirname(os.path.abspath(root.root)))
                continue
            for directory in walk(root):
                if directory.is_foreign:
                    continue
                if not is_maildir_plus(directory.place):
                    paths.append(directory.path)
                if directory.is_maildir:
                    paths += filter(os.path.isdir, (f"{directory.path}/{p}" for p in PARTS))
        return list(dict.fromkeys(paths))

    def entries(self, folder: Folder) -> list[Entry]:
        return self._find(folder).entries()

    def read(
        self, folder: Folder, entries: Sequence[Entry], limit: int | None = None
    ) -> Iterator[bytes | None]:
        return self._find(folder).read(entries, limit)

    def check_move(self, source: Folder, target: Folder) -> None:
        here, there = self._find(source), self._find(target)
        refusal = f"cannot move mail from {source.name} to {target.name}"
        if here is there:
            raise MailfilterError(f"{refusal}: they are the same folder")
        if type(here) is not type(there):
            raise MailfilterError(f"{refusal}: one is {here.FORMAT}, and the other {there.FORMAT}")
        for stored in (here, there):
            place = stored.place
            if (
                os.path.realpath(place.path)
                != place._replace(root=os.path.realpath(place.root)).path
            ):
                raise MailfilterError(f"{refusal}: {place.path} is a symlink")
            if reason := stored.refusal():
                raise MailfilterError(f"{refusal}: {place.path}: {reason}")

    def move(self, source: Folder, moves: Sequence[tuple[Entry, Folder]]) -> list[bool]:
        for target in dict.fromkeys(target for _, target in moves):
            self.check_move(source, target)
        stored = [(entry, self._find(target)) for entry, target in moves]
        return self._find(source).move(stored) if moves else []

    def close(self) -> None:
        for stored in self._stored.values():
            stored.close()

    def _find(self, folder: Folder) -> StoredFolder:
        if folder.name not in self._stored:
            self.folders()
        if folder.name not in self._stored:
            raise MailfilterError(f"{self._root.root} has no folder {folder.name}")
        return self._stored[folder.name]

    def _roots(self) -> list[Place]:
        return [self._root, self._inbox] if self._inbox else [self._root]

    def _telling_paths(self) -> Iterator[str]:
        for root in self._roots():
            if not os.path.isdir(root.root):
                yield root.root
                continue
            for directory in walk(root):
                path = directory.path
                if directory.is_maildir:
                    yield f"{path}/new"
                    yield f"{path}/cur"
                    if KEYWORDS in directory.files:
                        yield f"{path}/{KEYWORDS}"
                elif not (directory.maildirs_only or (directory.is_foreign and root.confined)):
                    yield path
                    yield from (f"{path}/{name}" for name in directory.files)
