"""FETCH for many messages at once.

IMAPClient's general parser costs more for each message than all our own work on it, so these few
fixed replies are taken from the `imaplib` connection beneath it.
"""

import calendar
import imaplib
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from mailfilter.mailboxes.imap_connection import Client
from mailfilter.mailboxes.mailbox import ANSWERED, DELETED, DRAFT, FLAGGED, SEEN, keyword_flags

_FLAGS = {
    r"\seen": SEEN,
    r"\answered": ANSWERED,
    r"\flagged": FLAGGED,
    r"\deleted": DELETED,
    r"\draft": DRAFT,
}
_MONTHS = b"janfebmaraprmayjunjulaugsepoctnovdec"
_UID = re.compile(rb"[( ]UID (\d+)")
_FLAG_LIST = re.compile(rb"FLAGS \(([^)]*)\)")
_DATE = re.compile(rb'INTERNALDATE "( ?\d+-\w{3}-\d{4}) (\d\d):(\d\d):(\d\d) ([+-]\d{4})"')
_QUOTED_BODY = re.compile(rb'BODY\[\](?:<0>)? "((?:[^"\\]|\\.)*)"')


class Listed(NamedTuple):
    uid: int
    flags: int
    arrived: float


def uid_set(uids: Iterable[int]) -> str:
    """`1:3,7`."""
    runs = groupby(enumerate(sorted(set(uids))), lambda pair: pair[1] - pair[0])
    spans = ([uid for _, uid in run] for _, run in runs)
    return ",".join(f"{span[0]}:{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def listing(client: Client, uids: str) -> list[Listed]:
    """The flags and dates of messages in the open folder, by UID."""
    found = {}
    for uid, text, _ in _fetch(client, uids, "FLAGS INTERNALDATE"):
        if (flags := _FLAG_LIST.search(text)) and (date := _DATE.search(text)):
            day, hour, minute, second, zone = date.groups()
            arrived = _midnight(day, zone) + int(hour) * 3600 + int(minute) * 60 + int(second)
            found[uid] = Listed(uid, _flags(flags[1]), arrived)
    return sorted(found.values())


def bodies(client: Client, uids: Iterable[int], limit: int | None) -> dict[int, bytes]:
    """The first `limit` bytes of each message, by UID. No flag is set."""
    found = {}
    part = "" if limit is None else f"<0.{limit}>"
    for uid, text, literal in _fetch(client, uid_set(uids), f"BODY.PEEK[]{part}"):
        if literal is not None:
            found[uid] = literal
        elif quoted := _QUOTED_BODY.search(text):
            found[uid] = re.sub(rb"\\(.)", rb"\1", quoted[1])
    return found


def _fetch(client: Client, uids: str, items: str) -> Iterator[tuple[int, bytes, bytes | None]]:
    """Each reply's UID, its text, and its literal if it has one."""
    if not uids:
        return
    connection: imaplib.IMAP4 = client._imap
    replies: list[Any]
    status, replies = connection.uid("FETCH", uids, f"(UID {items})")
    if status != "OK":
        reason = b" ".join(replies).decode(errors="replace")
        replies = connection.response("FETCH")[1]
        if "expunge" not in reason.lower() and "no longer exist" not in reason:  # RFC 2180.
            raise imaplib.IMAP4.error(f"FETCH failed: {reason}")
    rest = iter(replies)
    for reply in filter(None, rest):
        text, literal = (reply[0] + next(rest), reply[1]) if type(reply) is tuple else (reply, None)
        if uid := _UID.search(text):
            yield int(uid[1]), text, literal


@lru_cache(maxsize=1024)
def _flags(text: bytes) -> int:
    names = set(text.decode(errors="replace").lower().split())
    return sum(_FLAGS.get(name, 0) for name in names) | keyword_flags(names)


@lru_cache(maxsize=4096)
def _midnight(day: bytes, zone: bytes) -> int:
    number, month, year = day.lower().split(b"-")
    date = (max(int(year), 1970), max(_MONTHS.find(month), 0) // 3 + 1, int(number), 0, 0, 0)
    east = int(zone[1:3]) * 3600 + int(zone[3:]) * 60
    return calendar.timegm(date) - (east if zone[:1] == b"+" else -east)
