"""Where an mbox's messages start and end, in any of its dialects and in bounded memory.

A line that starts with `From ` is a separator only if it looks like one, and so does what follows
it. A Content-Length that ends exactly at a separator outweighs any that seem to lie within it:
Dovecot quotes nothing, and relies on that.
"""

import os
import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.files import MAX_MESSAGE_BYTES
from mailfilter.parallel import parallel_map

Task = TypeVar("Task")
Result = TypeVar("Result")

Span = tuple[int, int, bool]
"""The start of a message's `From ` line, the start of the next one, and whether it has quoting."""

HEAD_BYTES = 1 << 16  # How far into a message we look for its headers.
WINDOW = 2 << 20
_BLOCK = 120 << 10  # Arrays of this size stay in the cache, and are not mapped afresh each time.
_SHARED_BYTES = 32 << 20  # Above this, a file is worth the start of a process for each core.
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
_FROM_LINE = re.compile(rb"\nFrom ")
_DATE = re.compile(_CTIME)
_LENGTH = re.compile(rb"\nContent-[Ll]ength:[ \t]*(\d{1,15})[ \t]*\r?\n")
_QUOTED = re.compile(rb"\n>(?=>*From )")
_INTERNAL = re.compile(rb"\n(?:X-IMAP: \d|Subject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL)")


def is_mbox(start: bytes) -> bool:
    """Whether a file that starts like this is an mbox."""
    return _FIRST.match(start) is not None


def is_cr_mbox(start: bytes) -> bool:
    """Whether it is an mbox whose lines end in CR alone, as they did before Mac OS X."""
    head = start[:MAX_LINE]
    return b"\r" in head and b"\n" not in head and is_mbox(head.replace(b"\r", b"\n"))


def check_line_ends(name: str, start: bytes) -> None:
    """Refuse an mbox that would otherwise pass for a single message."""
    if is_cr_mbox(start):
        raise MailfilterError(
            f"{name} is an mbox whose lines end in CR alone: convert it with tr '\\r' '\\n'"
        )


def has_several(start: bytes) -> bool:
    """Whether the start of an mbox shows a second message."""
    first = _FIRST.match(start)
    return first is not None and any(
        _SEPARATOR.match(start, line.start() + 1)
        for line in _FROM_LINE.finditer(start, first.end(1))
    )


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


def spread(
    function: Callable[[Task], Result], tasks: Sequence[Task], size: int
) -> Iterator[Result]:
    """Map over the parts of a file of `size` bytes, on all cores if it is large."""
    return parallel_map(function, tasks) if size > _SHARED_BYTES else map(function, tasks)


def spans(descriptor: int) -> list[Span]:
    """An open mbox's messages."""
    size = os.fstat(descriptor).st_size
    start = os.pread(descriptor, HEAD_BYTES, 0)
    first = _FIRST.match(start)
    if first is None:
        return []
    origin = first.start(1)
    separators, claims, quotes = _Window([origin], {}, [])
    for window in spread(partial(_scan, descriptor, origin), range(origin, size, WINDOW), size):
        separators += window.separators
        claims |= window.claims
        quotes += window.quotes
    edges = [*(_outside_claims(separators, claims, size) if claims else separators), size]
    quoted = {edges[bisect_right(edges, at) - 1] for at in quotes}
    internal = _INTERNAL.search(start, origin, head_end(start, origin)[0])
    return [(at, end, at in quoted) for at, end in pairwise(edges)][1 if internal else 0 :]


def _outside_claims(separators: list[int], claims: dict[int, int], size: int) -> Iterator[int]:
    known, skip_to = set(separators), 0
    for at in separators:
        if at >= skip_to:
            yield at
            end = claims.get(at)
            if end and (end + 1 in known or end + 2 in known or end <= size <= end + 2):
                skip_to = end


class _Window(NamedTuple):
    """Offsets in the file."""

    separators: list[int]
    claims: dict[int, int]
    """From a separator to the end that its message's Content-Length gives."""
    quotes: list[int]
    """At least one `>From ` in each message that has any."""


def _scan(descriptor: int, origin: int, start: int) -> _Window:
    base = max(start - 3, 0)  # Enough to see a blank line before a separator.
    data = os.pread(descriptor, start + WINDOW + HEAD_BYTES - base, base)
    low, high = max(start, origin + 1) - base, start + WINDOW - base
    separators: list[int] = []
    quotes: dict[int, int] = {}
    for at in _find_all(data, b"From ", 0):
        if low <= at < high:
            if data[at - 1] == ord(">"):
                quotes[len(separators)] = base + at
            elif data[at - 1] == ord("\n") and _SEPARATOR.match(data, at):
                separators.append(at)
    claims = {}
    if lengths := _find_all(data, b"ength:", 4):
        for at in [origin - base, *separators] if start == origin else separators:
            end, body = head_end(data, at)
            # The last in the header block: that is where the program that stored it puts its own.
            found = lengths[bisect_left(lengths, end) - 1] - len(b"\nContent-L")
            if at < found < end and (length := _LENGTH.match(data, found)):
                claims[base + at] = base + body + int(length[1])
    return _Window([base + at for at in separators], claims, list(quotes.values()))


def _find_all(data: bytes, word: bytes, rare: int) -> list[int]:
    """Several times as fast as `bytes.find`. The word's rarest pair of bytes starts at `rare`."""
    import numpy as np  # Slow to import, and not needed to tell that a mailbox is unchanged.

    text = np.frombuffer(data, np.uint8)
    pairs = text[rare : max(len(text) - len(word) + rare + 2, 0)]
    blocks = [np.empty(0, np.intp)]
    for at in range(0, len(pairs), _BLOCK):
        block = pairs[at : at + _BLOCK + 1]
        hits = block[:-1] == word[rare]
        hits &= block[1:] == word[rare + 1]
        blocks.append(hits.nonzero()[0] + at)
    found = np.concatenate(blocks)
    for offset, byte in enumerate(word):
        found = found[text[found + offset] == byte]
    return list(found.tolist())


def read_span(descriptor: int, span: Span, limit: int | None) -> bytes:
    """Enough of a span for `unwrap` to give the message's first `limit` bytes."""
    limit = MAX_MESSAGE_BYTES if limit is None else limit
    start, end, _ = span
    return os.pread(descriptor, min(end - start, limit + limit // 6 + MAX_LINE), start)


def unwrap(stored: bytes, limit: int | None, quoted: bool = True) -> bytes:
    """The message, without its separator, its quoting and the blank line that follows it."""
    if quoted:
        stored = _QUOTED.sub(b"\n", stored)
    start = stored.find(b"\n") + 1
    end = len(stored) - (1 if stored.endswith(b"\n\n") else 2 if stored.endswith(b"\n\r\n") else 0)
    return stored[start : end if limit is None else min(end, start + limit)]


def date_of(stored: bytes) -> float:
    """The time on a message's separator, which is local unless it says otherwise, or 0."""
    found = _DATE.search(stored, 0, stored.find(b"\n"))
    if found is None or (month := _MONTHS.find(found[1])) < 0:
        return 0
    _, day, hour, minute, second, zone, year, late_zone = found.groups(b"")
    if not b"1974" <= year < b"2100":
        return 0
    moment = _local_hour(year, month // 3 + 1, day, hour) + int(minute) * 60 + int(second or 0)
    zone = zone or late_zone
    if zone.startswith((b"+", b"-")):
        east = (int(zone[1:3]) * 60 + int(zone[3:])) * (60 if zone[:1] == b"+" else -60)
        moment += time.localtime(moment).tm_gmtoff - east
    return moment


@lru_cache(maxsize=64)
def _local_hour(year: bytes, month: int, day: bytes, hour: bytes) -> float:
    return time.mktime((int(year), month, int(day), int(hour), 0, 0, 0, 0, -1))
