"""One mbox folder, plain or compressed. It has no names for its messages, so keys are checksums."""

import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import IO, Self

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes import mbox_writer
from mailfilter.mailboxes.compression import MAGIC, expanded
from mailfilter.mailboxes.files import Place, file_key, unless_gone
from mailfilter.mailboxes.mailbox import (
    ANSWERED,
    DELETED,
    DRAFT,
    FLAGGED,
    SEEN,
    Entry,
    keyword_flags,
)
from mailfilter.mailboxes.mbox_format import (
    HEAD_BYTES,
    MAX_LINE,
    WINDOW,
    Span,
    check_line_ends,
    date_of,
    head_end,
    is_mbox,
    read_span,
    spans,
    spread,
    unwrap,
)
from mailfilter.mailboxes.stored import StoredFolder

_SHARE = 1000  # Messages that one process lists at a time.

# The headers in which mail programs keep what they know about a stored message.
_BOOKKEEPING = re.compile(
    rb"\n(Status|X-(?:Status|Keywords|UID|IMAPbase|Mozilla-(?:Status2?|Keys))|Content-Length|Lines)"
    rb":([^\n]*+(?:\n[ \t][^\n]*+)*+)"
)
_LETTERS = {b"R": SEEN, b"A": ANSWERED, b"F": FLAGGED, b"D": DELETED, b"T": DRAFT}
_MOZILLA_BITS = {1: SEEN, 2: ANSWERED, 4: FLAGGED, 8: DELETED, 0x200000: DELETED}
_HEX = re.compile(rb"\s*[0-9a-fA-F]{1,8}\s*")


def _flags(name: bytes, value: bytes) -> int:
    if name in (b"Status", b"X-Status") and (letters := value.strip()).isupper():
        return 0 if letters.strip(b"ROAFDTU") else sum(v for k, v in _LETTERS.items() if k in value)
    if name.startswith(b"X-Mozilla-Status") and _HEX.fullmatch(value):
        bits = int(value, 16)
        return sum({flag for bit, flag in _MOZILLA_BITS.items() if bits & bit})
    if name in (b"X-Keywords", b"X-Mozilla-Keys"):
        return keyword_flags(value.decode(errors="replace").replace(",", " ").split())
    return 0


def _describe(descriptor: int, span: Span) -> tuple[str, int, float, int]:
    """A message's key, flags and date, and a checksum to show that it is still where it was."""
    start, end, _ = span
    data = os.pread(descriptor, min(end - start, 2 * HEAD_BYTES), start)
    head, body = head_end(data)
    pieces = _BOOKKEEPING.split(data[data.find(b"\n") : head])
    flags = 0
    for name, value in zip(pieces[1::3], pieces[2::3], strict=True):
        flags |= _flags(name, value)
    # The blank lines at the end come and go as mail is appended.
    tail = data[-4:] if len(data) == end - start else os.pread(descriptor, 4, end - 4)
    end = max(end - len(tail) + len(tail.rstrip(b"\r\n")), start + body)
    checksum = zlib.crc32(memoryview(data)[body : end - start])
    for at in range(start + len(data), end, WINDOW):
        checksum = zlib.crc32(os.pread(descriptor, min(WINDOW, end - at), at), checksum)
    key = f"{zlib.crc32(b''.join(pieces[::3])):08x}{checksum:08x}{end - start - body:x}"
    return key, flags, date_of(data), zlib.crc32(data[:MAX_LINE])


class MboxFolder(StoredFolder):
    FORMAT = "mbox"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._expanded: IO[bytes] | None = None
        self._found: dict[str, tuple[Span, int]] = {}
        self._listed = ""  # What the file was like when they were found.

    def opened(self) -> AbstractContextManager[int]:
        """The mbox, or a nameless temporary file with its uncompressed content."""
        if self._expanded is None and self._is_compressed():
            with self.place.opened() as descriptor:
                self._expanded = expanded(descriptor, self.place.path)
        return nullcontext(self._expanded.fileno()) if self._expanded else self.place.opened()

    def entries(self) -> list[Entry]:
        self._found, entries = {}, []
        with unless_gone(), self.opened() as descriptor:
            self._listed = file_key("", os.fstat(descriptor))
            for entry, span, checksum in self._listing(descriptor):
                entries.append(entry)
                self._found[entry.key] = span, checksum
        return entries

    def read(self, entries: Sequence[Entry], limit: int | None) -> Iterator[bytes | None]:
        done = 0
        with unless_gone(), self.opened() as descriptor:
            for entry in entries:
                message = self._message(descriptor, entry, limit)
                if message is None and self._listed != file_key("", os.fstat(descriptor)):
                    # A mail client has rewritten the file.
                    self.entries()
                    message = self._message(descriptor, entry, limit)
                done += 1
                yield message
        yield from [None] * (len(entries) - done)

    def refusal(self) -> str | None:
        path = self.place.path
        if os.path.exists(path + ".msf"):
            return "Thunderbird locks nothing and keeps its own index; sort over IMAP instead"
        if self._is_compressed():
            return "it is compressed"
        if not os.access(os.path.dirname(os.path.abspath(path)), os.W_OK):
            return "an mbox can be rewritten safely only in a directory that we may write to"
        return super().refusal()

    def move(self, moves: Sequence[tuple[Entry, Self]]) -> list[bool]:
        with mbox_writer.rewriting(self.place.path) as source:
            # Of two copies, one may be a deleted original, which must not go in the other's place.
            present: dict[tuple[str, int], list[mbox_writer.Range]] = {}
            for entry, span, _ in self._listing(source.descriptor):
                present.setdefault((entry.key, entry.flags & DELETED), []).append(span[:2])
            leaving: dict[str, list[mbox_writer.Range]] = {}
            moved = []
            for entry, target in moves:
                copies = present.get((entry.key, entry.flags & DELETED))
                moved.append(bool(copies))
                if copies:
                    leaving.setdefault(target.place.path, []).append(copies.pop(0))
            mbox_writer.transfer(source, leaving)
        return moved

    def close(self) -> None:
        if self._expanded:
            self._expanded.close()
            self._expanded = None

    def _listing(self, descriptor: int) -> Iterator[tuple[Entry, Span, int]]:
        path = self.place.path
        start = os.pread(descriptor, HEAD_BYTES, 0)
        check_line_ends(path, start)
        if start.strip() and not is_mbox(start):
            raise MailfilterError(f"{path} is not an mbox: it does not start with a 'From ' line")
        found = spans(descriptor)
        shares = spread(
            lambda first: [_describe(descriptor, span) for span in found[first : first + _SHARE]],
            range(0, len(found), _SHARE),
            found[-1][1] if found else 0,
        )
        for index, (key, flags, date, checksum) in enumerate(chain.from_iterable(shares)):
            yield Entry(key, f"{path}:{index + 1}", flags, date), found[index], checksum

    def _message(self, descriptor: int, entry: Entry, limit: int | None) -> bytes | None:
        if entry.key not in self._found:
            return None
        span, checksum = self._found[entry.key]
        stored = read_span(descriptor, span, limit)
        return unwrap(stored, limit, span[2]) if zlib.crc32(stored[:MAX_LINE]) == checksum else None

    def _is_compressed(self) -> bool:
        with self.place.opened() as descriptor:
            return os.pread(descriptor, 16, 0).startswith(MAGIC)
