"""A mailbox on an IMAP server. Listing and reading use EXAMINE and PEEK, so no flag changes."""

import hashlib
import imaplib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes import imap_fetch
from mailfilter.mailboxes.imap_connection import Account, Client, Connection, is_passing
from mailfilter.mailboxes.mailbox import DATED, DELETED, INBOX, Entry, Folder, Role
from mailfilter.mailboxes.names import distinct, joined, shown
from mailfilter.mailboxes.roles import marked_role, role_of

_BATCH = 256  # Messages in one command. Their UIDs stay well within RFC 7162's 8 KB a line.
_WHOLE_BATCH = 16  # The same where messages are fetched whole, and may be large.


def uid_of(entry: Entry) -> tuple[int, int]:
    """The UIDVALIDITY under which an entry was listed, and its UID."""
    validity, uid, _ = entry.key.split("/", 2)
    return int(validity), int(uid)


class ImapMailbox:
    """Implements `Mailbox`. A key holds the folder's UIDVALIDITY, so it dies with the UIDs."""

    max_readers: int | None = 4  # Dovecot allows a user 10 connections in all, and Gmail 15.

    def __init__(self, account: Account, roles: Mapping[str, Role]) -> None:
        self.account = account
        self._connection = Connection(account)
        self._roles = roles
        self._stored = {INBOX: INBOX}  # The server's spelling of each name.
        self._listings: dict[str, tuple[str, list[Entry]]] = {}

    def folders(self) -> list[Folder]:
        return self._connection.run(self._folders)

    def stamp(self) -> str:
        digest = hashlib.blake2b(digest_size=16)
        for folder in self.folders():
            digest.update(repr(folder).encode())
            if folder.role is not Role.IGNORED:
                status = self._connection.run(partial(self._status, folder))
                digest.update((status or repr(self.entries(folder))).encode())
        return digest.hexdigest()

    def entries(self, folder: Folder) -> list[Entry]:
        status = self._connection.run(partial(self._status, folder))
        if not status or self._listings.get(folder.name, ("",))[0] != status:
            entries = self.entries_from(folder, 1)[1]
            entries.sort(key=lambda entry: entry.arrived)
            self._listings[folder.name] = status, entries
        return list(self._listings[folder.name][1])

    def entries_from(self, folder: Folder, first_uid: int) -> tuple[int, list[Entry]]:
        """The folder's UIDVALIDITY, and its messages from a UID on, in order of UID."""

        def listed(client: Client) -> tuple[int, list[Entry]]:
            opened = self._open(client, folder)
            validity, stored = opened.get(b"UIDVALIDITY", 0), self._stored[folder.name]
            found = imap_fetch.listing(client, f"{first_uid}:*") if opened.get(b"EXISTS") else []
            return validity, [
                Entry(
                    f"{validity}/{uid}/{stored}",
                    f"{folder.name}/;UID={uid}",
                    flags,
                    arrived if arrived >= DATED else 0,
                )
                for uid, flags, arrived in found
                if uid >= first_uid  # "9:*" takes in the last message even if its UID is 8.
            ]

        return self._connection.run(listed)

    def read(
        self, folder: Folder, entries: Sequence[Entry], limit: int | None = None
    ) -> Iterator[bytes | None]:
        def fetched(some: Sequence[Entry], client: Client) -> list[bytes | None]:
            uids = self._uids(client, folder, some)
            found = imap_fetch.bodies(client, filter(None, uids), limit)
            return [found.get(uid) for uid in uids]

        size = _WHOLE_BATCH if limit is None else _BATCH
        for start in range(0, len(entries), size):
            yield from self._connection.run(partial(fetched, entries[start : start + size]))

    def check_move(self, source: Folder, target: Folder) -> None:
        if self._stored_name(source) == self._stored_name(target):
            raise MailfilterError(f"cannot move mail from {source.name} to the same folder")

    def move(
        self, source: Folder, moves: Sequence[tuple[Entry, Folder]], *, resumed: bool = False
    ) -> list[bool]:
        """With `resumed`, an earlier try may have left copies in the targets: none is repeated."""
        moved: set[Entry] = set()
        for target in dict.fromkeys(target for _, target in moves):
            self.check_move(source, target)
            entries = [entry for entry, its_target in moves if its_target == target]
            for start in range(0, len(entries), _BATCH):
                moved |= self._move(source, entries[start : start + _BATCH], target, resumed)
        return [entry in moved for entry, _ in moves]

    def close(self) -> None:
        self._connection.close()

    def _folders(self, client: Client) -> list[Folder]:
        own, foreign = _namespaces(client)
        stored_names, marked = {}, {}
        for stored, separator, marks in sorted(map(_as_text, client.list_folders())):
            # Any other name could not be sent back in a command, or could end the command.
            if not (stored.isascii() and stored.isprintable()):
                continue
            is_foreign = (stored + separator).startswith(foreign)
            short = stored if is_foreign else stored.removeprefix(own)
            name = joined([shown(level) for level in short.split(separator or "\0")])
            if role := Role.IGNORED if is_foreign and name != INBOX else marked_role(marks):
                marked[name] = role
            if not {r"\noselect", r"\nonexistent"} & set(marks):
                stored_names[stored] = name
        names = distinct(list(stored_names.values()))
        self._stored = {INBOX: INBOX} | dict(zip(names, stored_names, strict=True))
        roles = marked | dict(self._roles)
        order = sorted(self._stored, key=lambda name: (name != INBOX, name))
        return [Folder(name, role_of(name, roles)) for name in order]

    def _stored_name(self, folder: Folder) -> str:
        if folder.name not in self._stored:
            self.folders()
        if folder.name not in self._stored:
            raise MailfilterError(f"{self.account} has no folder {folder.name}")
        return self._stored[folder.name]

    def _status(self, folder: Folder, client: Client) -> str:
        """What changes with any message or flag, or nothing if the server has no such thing."""
        stored = self._stored_name(folder)
        if not client.has_capability("CONDSTORE"):
            return ""
        if self._connection.selected:
            client.noop()  # For the open folder, STATUS tells only what this session has been told.
        try:
            status = client.folder_status(
                stored, ["UIDVALIDITY", "UIDNEXT", "MESSAGES", "HIGHESTMODSEQ"]
            )
        except imaplib.IMAP4.error as error:
            if is_passing(error):
                raise
            return ""
        return repr((stored, sorted(status.items()))) if status.get(b"HIGHESTMODSEQ") else ""

    def _open(self, client: Client, folder: Folder, *, writable: bool = False) -> dict[bytes, Any]:
        """What the server says of a folder as it opens it, or nothing if it has gone."""
        stored = self._stored_name(folder)
        self._connection.selected = None
        try:
            opened: dict[bytes, Any] = client.select_folder(stored, readonly=not writable)
        except imaplib.IMAP4.readonly:
            raise MailfilterError(f"{self.account}: {folder.name} is read-only") from None
        except imaplib.IMAP4.error as error:
            if is_passing(error) or folder.name == INBOX:
                raise
            return {}
        self._connection.selected = stored, writable, opened.get(b"UIDVALIDITY", 0)
        return opened

    def _uids(
        self, client: Client, folder: Folder, entries: Sequence[Entry], *, writable: bool = False
    ) -> list[int]:
        """Open a folder, and give each entry's UID there, or 0 if that now means nothing."""
        wanted = self._stored_name(folder), writable
        if not self._connection.selected or self._connection.selected[:2] != wanted:
            self._open(client, folder, writable=writable)
        now = self._connection.selected[2] if self._connection.selected else None
        return [uid if validity == now else 0 for validity, uid in map(uid_of, entries)]

    def _move(
        self, source: Folder, entries: list[Entry], target: Folder, resumed: bool
    ) -> set[Entry]:
        moved: set[Entry] = set()

        def attempt(client: Client) -> None:
            copied = self._copied(client, source, entries, target) if resumed or moved else set()
            self._connection.selected = None  # A fresh view, without what others have expunged.
            uids = dict(
                zip(self._uids(client, source, entries, writable=True), entries, strict=True)
            )
            listed = imap_fetch.listing(client, imap_fetch.uid_set(filter(None, uids)))
            present = {each.uid for each in listed if each.uid in uids}
            moved.update(uids[uid] for uid in present)
            if to_copy := imap_fetch.uid_set(present - copied):
                if client.has_capability("MOVE"):
                    client.move(to_copy, self._stored_name(target))
                    present &= copied
                else:
                    client.copy(to_copy, self._stored_name(target))
            if originals := imap_fetch.uid_set(present):
                client.add_flags(originals, [rb"\Deleted"], silent=True)
                # A plain EXPUNGE would also take what the user has marked and may want back.
                if client.has_capability("UIDPLUS"):
                    client.uid_expunge(originals)

        self._connection.run(attempt)
        return moved

    def _copied(
        self, client: Client, source: Folder, entries: list[Entry], target: Folder
    ) -> set[int]:
        """The UIDs of those messages that have a copy in the target, with every byte the same."""
        dates = {entry.arrived for entry in entries}
        there = (
            imap_fetch.listing(client, "1:*") if self._open(client, target).get(b"EXISTS") else []
        )
        similar = [each.uid for each in there if each.arrived in dates and not each.flags & DELETED]
        copies = list(_digests(client, similar[-2 * _BATCH :]).values())
        copied = set()
        if copies:
            uids = list(filter(None, self._uids(client, source, entries)))
            for uid, digest in _digests(client, uids).items():
                if digest in copies:
                    copies.remove(digest)
                    copied.add(uid)
        return copied


def _digests(client: Client, uids: list[int]) -> dict[int, bytes]:
    return {
        uid: hashlib.sha256(body).digest()
        for start in range(0, len(uids), _WHOLE_BATCH)
        for uid, body in imap_fetch.bodies(client, uids[start : start + _WHOLE_BATCH], None).items()
    }


def _as_text(listed: tuple[Any, Any, Any]) -> tuple[str, str, list[str]]:
    """A LIST reply's name, its separator, and its attributes in lower case."""
    marks, separator, name = listed
    return _text(name), _text(separator or ""), [_text(mark).lower() for mark in marks]


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _namespaces(client: Client) -> tuple[str, tuple[str, ...]]:
    """The prefix of the user's own folders, and those of other people's."""
    if not client.has_capability("NAMESPACE"):
        return "", ()
    personal, *others = ([_text(p) for p, _ in some or ()] for some in client.namespace())
    return (personal or [""])[0], tuple(prefix for some in others for prefix in some if prefix)
