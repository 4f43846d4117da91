"""Folder names: as people write them, and as Dovecot stores them (RFC 3501, 5.1.3)."""

import os
import re
from binascii import a2b_base64, b2a_base64
from functools import lru_cache
from unicodedata import normalize

from mailfilter.mailboxes.mailbox import INBOX
from mailfilter.message.charsets import decode

_NOT_PLAIN = re.compile(r"&|[^ -~]+")
_SHIFTED = re.compile(r"&([A-Za-z0-9+,]*)-")
_LISTESCAPE = re.compile(r"\\(2e|5c|7e)")  # How Dovecot stores ".", "\" and "~", if set to.
_NUMBER = re.compile(r"[0-9]+")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029]")


def to_utf7(name: str) -> str:
    """The name in modified UTF-7."""

    def shift(run: re.Match[str]) -> str:
        data = b"" if run[0] == "&" else run[0].encode("utf-16-be", "surrogatepass")
        return f"&{b2a_base64(data, newline=False).decode().rstrip('=').replace('/', ',')}-"

    return _NOT_PLAIN.sub(shift, name)


def from_utf7(stored: str) -> str:
    """The name that `stored` encodes, or `stored` itself if it is not modified UTF-7."""

    def unshift(run: re.Match[str]) -> str:
        return a2b_base64(run[1].replace(",", "/") + "==").decode("utf-16-be") or "&"

    try:
        name = _SHIFTED.sub(unshift, stored)
    except ValueError:
        return stored
    return name if to_utf7(name) == stored else stored


@lru_cache(maxsize=4096)
def shown(stored: str) -> str:
    """One level of a stored name, as people write it. It never holds a control character."""
    if not stored.isprintable():  # It may have been made under another locale.
        stored = decode(os.fsencode(stored))
    name = from_utf7(stored)
    name = _LISTESCAPE.sub(lambda escape: chr(int(escape[1], 16)), normalize("NFC", name))
    return _CONTROL.sub(lambda control: f"\\{ord(control[0]):02x}", name)


def joined(levels: list[str]) -> str:
    """A folder's whole name. INBOX is the one name that has no letter case."""
    if not levels or levels[0].upper() == INBOX:
        levels = [INBOX, *levels[1:]]
    return "/".join(levels)


def distinct(names: list[str]) -> list[str]:
    """Where two spellings on disk or on a server give one name, the second is `Work (2)`."""
    taken: dict[str, None] = {}
    for wanted in names:
        name, copies = wanted, 1
        while name in taken:
            copies += 1
            name = f"{wanted} ({copies})"
        taken[name] = None
    return list(taken)


def natural_order(names: list[str]) -> list[str]:
    """File names sorted as people count: 9 before 10."""
    names = sorted(names)
    if len(set(map(len, names))) > 1:
        names.sort(key=lambda name: _NUMBER.sub(lambda number: number[0].zfill(20), name))
    return names
