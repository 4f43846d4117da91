"""What every kind of mailbox offers. Listing and reading never change a mailbox."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

INBOX = "INBOX"

# The bits of `Entry.flags`. JUNK and NOT_JUNK are the $Junk and $NotJunk keywords.
SEEN, ANSWERED, FLAGGED, DELETED, DRAFT, JUNK, NOT_JUNK = (1 << bit for bit in range(7))

DATED = 100_000_000
"""An `Entry.arrived` below this (it is in 1973) is no time, only a place in the order."""

_KEYWORDS = {"junk": JUNK, "notjunk": NOT_JUNK, "nonjunk": NOT_JUNK}


def keyword_flags(keywords: Iterable[str]) -> int:
    """The bits for `$Junk` and `$NotJunk`, in any client's spelling."""
    return sum({_KEYWORDS.get(keyword.lstrip("$").lower(), 0) for keyword in keywords})


class Role(StrEnum):
    """What a folder is for."""

    INBOX = "inbox"
    FOLDER = "folder"  # One that the user files into.
    JUNK = "junk"
    TRASH = "trash"
    SENT = "sent"
    ARCHIVE = "archive"
    IGNORED = "ignored"  # Drafts, Outbox, Notes, Snoozed; shared, virtual and symlinked folders.


@dataclass(frozen=True, slots=True)
class Folder:
    """A folder, named as people write it, with "/" between its levels."""

    name: str
    role: Role


class Entry(NamedTuple):
    """One stored message, as far as a listing shows it."""

    key: str
    """Within the mailbox, equal keys mean equal bytes. A change of flags keeps the key."""
    place: str
    """Where the mailbox finds it now, in a form fit to show: a path, `path:3` or a UID."""
    flags: int
    arrived: float
    """Seconds since 1970 by the mailbox's own record. Where it keeps only an order across its
    folders, a number below `DATED`; where it keeps neither, 0."""


class Mailbox(Protocol):
    """A user's folders. Failures raise `MailfilterError` or `OSError`."""

    max_readers: int | None
    """How many processes may `read` at once, if there is a limit."""

    def folders(self) -> list[Folder]:
        """Every folder, the empty ones too."""

    def stamp(self) -> str:
        """A cheap value that changes whenever any folder's listing would.

        Take it before the listing that it is to stand for.
        """

    def entries(self, folder: Folder) -> list[Entry]:
        """The folder's messages, in order of arrival as far as the format shows it."""

    def read(
        self, folder: Folder, entries: Sequence[Entry], limit: int | None = None
    ) -> Iterator[bytes | None]:
        """Each message's first `limit` bytes, uncompressed and unquoted; None if it has gone.

        Safe in a process forked after the listing.
        """

    def move(self, source: Folder, moves: Sequence[tuple[Entry, Folder]]) -> list[bool]:
        """Move each message to its folder, with its flags and date. False if it has gone.

        A crash may leave a message in both folders, but never in neither.
        """

    def check_move(self, source: Folder, target: Folder) -> None:
        """Raise, with the reason, if `move` would refuse to go between these folders."""

    def close(self) -> None:
        """Let go of connections and temporary files."""
