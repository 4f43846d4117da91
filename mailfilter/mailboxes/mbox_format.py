"""Where an mbox's messages start and end, in any of its dialects and in bounded memory.

A line that starts with `From ` is a separator only if it looks like one, and so does what follows
it. A Content-Length that ends exactly at a separator outweighs any that seem to lie within it:
Dovecot quotes nothing, and relies on that.
"""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise

from mailfilter.mailboxes.files import MAX_MESSAGE_BYTES

Span = tuple[int, int]
"""From the start of a message's `From ` line to the start of the next one."""

_Found = list[tuple[int, int]]  # Separators, each with the end that its Content-Length claims.
_Mapper = Callable[[Callable[[int], _Found], Sequence[int]], Iterable[_Found]]

HEAD_BYTES = 1 << 16  # How far into a message we look for its headers.
WINDOW = 2 << 20
MAX_LINE = 1024  # No separator is longer.

_MONTHS = b"JanFebMarAprMayJunJulAugSepOctNovDec"
_CTIME = (
    rb" ([A-Z][a-z]{2}) +(\d\d?) +(\d\d?):(\d\d)(?::(\d\d))?(?: +([A-Z]{1,5}|[+-]\d{4})){0,2}"
    rb" +(\d{4})(?: +([+-]\d{4}))?"
)
_DATED = rb"[^\n]{0,300}? [A-Z][a-z]{2}%b[^\n]{0,80}\n" % _CTIME.replace(b"(\\", b"(?:\\")
_HEADER = rb"[!-9;-~]{1,80}[ \t]*:"
_MAIL_HEADER = (
    rb"(?i:return-path|received|delivered-to|from|to|date|subject|message-id|mime-version"
    rb"|(?:x|content)-[\w-]+):"
)
_AFTER_BLANK = rb"(?:(?<=\n\nFrom )|(?<=\n\r\nFrom ))"
_SEPARATOR = re.compile(
    rb"From (?:%(dated)b(?=%(header)b|>From )"
    # After a blank line less will do: a broken or missing header block, or a strange date.
    rb"|%(blank)b(?:%(dated)b(?=\r?\n|\Z|(?:[^\n]{1,1000}\n){1,3}%(mail)b)"
    rb"|[^\s:]{0,300}+(?: [^\n]{0,80}\d\d[^\n]{0,80})?[ \r]*\n"
    rb"(?=%(mail)b[^\n]*+\n(?:%(header)b|[ \t]))))"
    % {b"dated": _DATED, b"header": _HEADER, b"blank": _AFTER_BLANK, b"mail": _MAIL_HEADER}
)
_FIRST = re.compile(
    rb"(?:\xef\xbb\xbf)?[\r\n]{0,100}(From )(?![ \t]*:)(?:%b|[^\n]{0,400}\n%b)"
    % (_DATED, _MAIL_HEADER)
)
_DATE = re.compile(_CTIME)
_LENGTH = re.compile(rb"\nContent-[Ll]ength:[ \t]*(\d{1,15})[ \t]*\r?\n")
_QUOTED = re.compile(rb"\n>(?=>*From )")
_INTERNAL = re.compile(rb"\n(?:X-IMAP: \d|Subject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL)")


def is_mbox(start: bytes) -> bool:
    """Whether a file that starts like this is an mbox."""
    return _FIRST.match(start) is not None


def has_several(start: bytes) -> bool:
    """Whether the start of an mbox shows a second message."""
    first = _FIRST.match(start)
    return first is not None and any(_separators(start, first.end(1), len(start)))


def head_end(data: bytes, start: int = 0) -> tuple[int, int]:
    """Where the headers of the message at `start` end, and where its body starts."""
    end = min(start + HEAD_BYTES, len(data))
    line = data.find(b"\n", start, end)
    blank = b"\n\r\n" if data[line - 1 : line] == b"\r" else b"\n\n"
    at = data.find(blank, start, end)
    if len(blank) == 2 and (other := data.find(b"\r", start, end if at < 0 else at)) >= 0:
        # A message with CRLF line ends, below a separator without.
        other = data.find(b"\n\r\n", other, end if at < 0 else at + 1)
        if other >= 0:
            return other + 1, other + 3
    return (end, end) if at < 0 else (at + 1, at + len(blank))


def spans(descriptor: int, mapper: _Mapper = map) -> list[Span]:
    """An open mbox's messages. `mapper` may share the file's windows out among processes."""
    size = os.fstat(descriptor).st_size
    start = os.pread(descriptor, HEAD_BYTES, 0)
    first = _FIRST.match(start)
    if first is None:
        return []
    origin = first.start(1)
    claims = {origin: _claimed_end(start, origin)}
    for found in mapper(partial(_scan, descriptor, size), range(origin + 1, size, WINDOW)):
        claims.update(found)
    starts, skip_to = [], 0
    for at, end in claims.items():
        if at >= skip_to:
            starts.append(at)
            if end and (end + 1 in claims or end + 2 in claims or end <= size <= end + 2):
                skip_to = end
    internal = _INTERNAL.search(start, origin, head_end(start, origin)[0])
    return list(pairwise([*starts, size]))[1 if internal else 0 :]


def _scan(descriptor: int, size: int, start: int) -> _Found:
    base = max(start - 3, 0)  # Enough to see a blank line before a separator.
    data = os.pread(descriptor, min(start + WINDOW + HEAD_BYTES, size) - base, base)
    return [
        (base + at, (end := _claimed_end(data, at)) and base + end)
        for at in _separators(data, start - base, start - base + WINDOW)
    ]


def _separators(data: bytes, start: int, end: int) -> Iterator[int]:
    at = max(start - 1, 0)
    while at := data.find(b"\nFrom ", at, end + 4) + 1:
        if _SEPARATOR.match(data, at):
            yield at


def _claimed_end(data: bytes, at: int) -> int:
    end, body = head_end(data, at)
    found = data.rfind(b"ength:", at, end)
    length = _LENGTH.match(data, found - 10) if found > at + 10 else None
    return body + int(length[1]) if length else 0


def read_span(descriptor: int, span: Span, limit: int | None) -> bytes:
    """Enough of a span for `unwrap` to give the message's first `limit` bytes."""
    limit = MAX_MESSAGE_BYTES if limit is None else limit
    start, end = span
    return os.pread(descriptor, min(end - start, limit + limit // 6 + MAX_LINE), start)


def unwrap(stored: bytes, limit: int | None) -> bytes:
    """The message, without its separator, its quoting and the blank line that follows it."""
    if b">From " in stored:
        stored = _QUOTED.sub(b"\n", stored)
    start = stored.find(b"\n") + 1
    end = len(stored) - (1 if stored.endswith(b"\n\n") else 2 if stored.endswith(b"\n\r\n") else 0)
    return stored[start : end if limit is None else min(end, start + limit)]


def date_of(stored: bytes) -> float:
    """The time on a message's separator, which is local unless it says otherwise, or 0."""
    found = _DATE.search(stored, 0, stored.find(b"\n"))
    if found is None or (month := _MONTHS.find(found[1])) < 0:
        return 0
    day, hour, minute, second, year = (int(n or 0) for n in found.group(2, 3, 4, 5, 7))
    if not 1974 <= year < 2100:
        return 0
    moment = time.mktime((year, month // 3 + 1, day, hour, minute, second, 0, 0, -1))
    zone = found[6] or found[8] or b""
    if zone.startswith((b"+", b"-")):
        east = (int(zone[1:3]) * 60 + int(zone[3:])) * (60 if zone[:1] == b"+" else -60)
        moment += time.localtime(moment).tm_gmtoff - east
    return moment
