"""Our headers in and out of a message, with every other byte left as it was.

Nothing here fails on any input, and `strip_ours(splice(raw, ours)) == strip_ours(raw)`.
`raw` may be just the start of a message, as long as it holds the whole header block.
"""

import re
from binascii import b2a_base64
from collections.abc import Sequence

PREFIX = b"x-mailfilter-"
"""In lower case, how the name of each of our headers starts."""

_BOM = b"\xef\xbb\xbf"
_LONGEST_PLAIN = 900  # With its name, a value stays within RFC 5322's 998 bytes a line.
_WORD_BYTES = 39  # With its name, an encoded word stays near RFC 2047's 76 characters a line.

_REST_OF_FIELD = rb"[^\n]*+(?:\n[ \t][^\n]*+)*+"
_BLANK_LINE = re.compile(rb"\n\r?\n")
_INDENTED_LINES = re.compile(rb"(?:[ \t][^\n]*+\n)*+")
# "From :" is the obsolete spelling of a header (RFC 5322, 4.5.2), not an mbox's separator.
_PREAMBLE = re.compile(rb"(?:%b)?(?:From (?![ \t]*:)[^\n]*\n)?" % _BOM)
_OURS = re.compile(rb"(?im)^(?:%b|\r)*+%b%b\n?" % (_BOM, PREFIX, _REST_OF_FIELD))
_CR_BEFORE_OURS = re.compile(rb"(?i)\r(?=%b)" % PREFIX)
_SUBJECT = re.compile(rb"(?im)^subject[ \t]*+:[ \t]*+(%b)" % _REST_OF_FIELD)


def header_end(raw: bytes) -> int:
    """Where the blank line after the headers starts, or the length if there is none."""
    if raw.startswith((b"\n", b"\r\n")):
        return 0
    blank = _BLANK_LINE.search(raw)
    return blank.start() + 1 if blank else len(raw)


def line_end(raw: bytes) -> bytes:
    """CRLF or LF, as on the first line."""
    return b"\r\n" if raw.endswith(b"\r", 0, max(raw.find(b"\n"), 0)) else b"\n"


def split_preamble(raw: bytes) -> tuple[bytes, bytes]:
    """What a file or a pipe puts first (a byte-order mark, a `From ` line), and the message."""
    end = _matched(_PREAMBLE, raw)
    return raw[:end], raw[end:]


def strip_ours(raw: bytes) -> bytes:
    """Remove every header of ours, in any letter case and folding."""
    end = header_end(raw)
    head = raw[:end]
    if PREFIX not in head.lower():
        return raw
    # Some readers end a line at a bare CR, and would find a header of ours behind one.
    clean = _CR_BEFORE_OURS.sub(b" ", _OURS.sub(b"", head)) + raw[end:]
    if raw.startswith(_BOM) and _OURS.match(head):
        return strip_ours(_BOM + clean)  # The mark stays, and may now hide the blank line.
    return clean


def encode_value(value: str, newline: bytes = b"\n") -> bytes:
    """A header's value: as it is if any reader would get it back so, or else by RFC 2047."""
    if (
        value.isascii()
        and value.isprintable()
        and "=?" not in value
        and value == value.strip()
        and len(value) <= _LONGEST_PLAIN
    ):
        return value.encode()
    words = [b""]
    for character in value:
        encoded = character.encode(errors="replace")
        if len(words[-1]) + len(encoded) > _WORD_BYTES:
            words.append(b"")
        words[-1] += encoded
    return (newline + b" ").join(b"=?utf-8?b?%b?=" % b2a_base64(w, newline=False) for w in words)


def header_lines(headers: Sequence[tuple[str, str]], newline: bytes) -> bytes:
    """Whole lines, ready for `prepend`."""
    return b"".join(
        [
            b"%b: %b%b" % (name.encode(), encode_value(value, newline), newline)
            for name, value in headers
        ]
    )


def prepend(message: bytes, lines: bytes) -> bytes:
    """Put header lines on top of a message that has no preamble."""
    if not message.startswith((b" ", b"\t")):
        return lines + message
    # Indented lines would continue our last header, and so let the sender write into it.
    start = _matched(_INDENTED_LINES, message)
    if message.startswith((b" ", b"\t"), start):
        return message  # It is nothing but indented text, so a header has no safe place.
    return message[:start] + lines + message[start:]


def splice(raw: bytes, headers: Sequence[tuple[str, str]]) -> bytes:
    """Add headers on top, below any preamble, with the message's own line ends."""
    preamble, message = split_preamble(raw)
    return preamble + prepend(message, header_lines(headers, line_end(message)))


def tagged_value(subject: bytes, tag: str, newline: bytes = b"\n") -> bytes:
    """A Subject's raw value with `tag` in front, unless it is there already."""
    encoded = encode_value(tag, newline)
    if encoded.startswith(b"=?") and subject.lstrip().startswith(b"=?"):
        encoded = encode_value(tag + " ", newline)  # Readers drop the space between encoded words.
    return subject if subject.lstrip().startswith(encoded) else encoded + b" " + subject


def tag_subject(raw: bytes, tag: str) -> bytes:
    """Put `tag` before the subject, or make it the subject of a message that has none."""
    preamble, message = split_preamble(raw)
    subject = _SUBJECT.search(message, 0, header_end(message))
    if subject is None:
        return splice(raw, [("Subject", tag)])
    value = tagged_value(subject[1], tag, line_end(message))
    return preamble + message[: subject.start(1)] + value + message[subject.end(1) :]


def _matched(pattern: re.Pattern[bytes], raw: bytes) -> int:
    match = pattern.match(raw)
    return match.end() if match else 0
