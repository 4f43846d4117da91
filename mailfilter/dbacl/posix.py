"""POSIX extended regular expressions, with GNU's word edges, run by the `regex` library."""

import re

import regex

from mailfilter.errors import MailfilterError

# An escape, or a bracket expression: within one, a backslash and a first `]` are plain characters.
_PIECE = re.compile(r"\\.|\[(\^?+)(\]?+(?:\[([:=.]).+?\3\]|[^\]])*+)\]", re.DOTALL)
_MEMBER = re.compile(r"\[:([^\]]*):\]|\[[=.](.)[=.]\]|([\\\[\]])")
_GNU_ESCAPES = {r"\<": r"\m", r"\>": r"\M", r"\`": r"\A", r"\'": r"\Z"}
_CLASSES = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit"


def _member(found: re.Match[str]) -> str:
    if found[1] is None:
        return re.escape(found[2] or found[3])
    if found[1] not in _CLASSES.split():
        raise regex.error(f"there is no class {found[0]}")
    return found[0]


def _piece(found: re.Match[str]) -> str:
    if found[2] is None:
        return _GNU_ESCAPES.get(found[0], found[0])
    return f"[{found[1]}{_MEMBER.sub(_member, found[2])}]"


def compiled(pattern: str, ignore_case: bool = False) -> "regex.Pattern[str]":
    """Of several matches at one place, the result finds the longest."""
    flags = regex.IGNORECASE if ignore_case else 0
    # Trying every way to match is slow. Greed finds the longest unless there is a real choice,
    # which the idiom "at the start, or after a separator" is not.
    if re.search(r"\||\)[?*+{]", _PIECE.sub("x", pattern).removeprefix("(^|")):
        flags |= regex.POSIX
    try:
        return regex.compile(_PIECE.sub(_piece, pattern), flags)
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        cause = getattr(error, "msg", error)
        raise MailfilterError(f"'{pattern}' is not a regular expression: {cause}") from error
