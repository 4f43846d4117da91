"""When a message was received."""

import re
from email.utils import mktime_tz, parsedate_tz

from mailfilter.mailboxes.mailbox import DATED, Entry
from mailfilter.message.headers import cut

_VALUE = rb"[ \t]*:(.*(?:\n[ \t].*)*)"
_HEADERS = (re.compile(rb"(?i)\nreceived" + _VALUE), re.compile(rb"(?i)\ndate" + _VALUE))
_LATEST = 4_102_444_800  # The year 2100.


def _parsed(value: bytes) -> float | None:
    try:
        fields = parsedate_tz(value.rpartition(b";")[2][:200].decode("latin-1"))
        # A time without a zone is taken for UTC, so that results are the same on every machine.
        seconds = fields and mktime_tz((*fields[:9], fields[9] or 0))
    except (ValueError, OverflowError):
        return None
    return seconds if seconds and DATED <= seconds < _LATEST else None


def received(raw: bytes, entry: Entry) -> float | None:
    """By the topmost Received that has a date, else by Date, else by the mailbox's record."""
    block = cut(raw)[0]
    times = (_parsed(found[1]) for header in _HEADERS for found in header.finditer(block))
    return next(filter(None, times), entry.arrived if entry.arrived >= DATED else None)
