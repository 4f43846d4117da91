"""The syntax of SMTP and LMTP (RFC 5321, RFC 2033), with no I/O and no behaviour."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

MAIL_PARAMETERS = {
    "SIZE": "SIZE",
    "BODY": "8BITMIME",
    "SMTPUTF8": "SMTPUTF8",
    "RET": "DSN",
    "ENVID": "DSN",
    "AUTH": "AUTH",
}
"""The parameters that we take, each with the extension that a next hop needs for it."""
RCPT_PARAMETERS = {"NOTIFY": "DSN", "ORCPT": "DSN"}
XFORWARD_NAMES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")

_END = b"\r\n.\r\n"
_PATH = re.compile(r' *+(?:<((?:"(?:[^"\\]|\\.)*+"|[^">])*+)>|([^ <>"]++))((?: ++[^ ]++)*+) *+')
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_REPLY_LINE = re.compile(rb"([2-5]\d\d)(?:([ -])(.*?))?\r?\n", re.DOTALL)
_ENHANCED_CODE = re.compile(r"[245]\.\d{1,3}\.\d{1,3}(?: |\Z)")
_LONGEST_REPLY = 500  # RFC 5321, 4.5.3.1.5


class Refusal(Exception):
    """Its text is the reply to a command."""


class Path(NamedTuple):
    """The argument of MAIL or RCPT, exactly as it was sent."""

    address: str
    """Without the angle brackets, and so empty for the null sender."""
    parameters: Mapping[str, str]
    """Each whole parameter, by its name in upper case."""

    def value(self, name: str) -> str:
        """A parameter's value, or nothing."""
        return self.parameters.get(name, "").partition("=")[2]


def parse_path(argument: str | None, keyword: str, known: Mapping[str, str]) -> Path:
    """Read `FROM:<address> parameters` or its like. Raises `Refusal`."""
    match = None
    if argument and argument[: len(keyword)].upper() == keyword and not _CONTROL.search(argument):
        match = _PATH.fullmatch(argument, len(keyword))
    if match is None:
        raise Refusal(f"501 5.5.4 Syntax: {keyword}<address>")
    parameters = {word.partition("=")[0].upper(): word for word in match[3].split(" ") if word}
    if not parameters.keys() <= known.keys():
        raise Refusal("555 5.5.4 Unsupported parameter")
    return Path(match[1] or match[2] or "", parameters)


def parse_xforward(argument: str | None) -> dict[str, str]:
    """Read Postfix's `NAME=value ...`. Raises `Refusal`."""
    words = [word.partition("=") for word in (argument or "").split(" ") if word]
    known = all(name.upper() in XFORWARD_NAMES and equals for name, equals, _ in words)
    if not (argument and words and known) or _CONTROL.search(argument):
        raise Refusal("501 5.5.4 Syntax: XFORWARD attribute=value...")
    return {name.upper(): value for name, _, value in words}


def parse_reply_line(line: bytes) -> tuple[str, bool, str] | None:
    """The code, whether more lines follow, and the text. None if it is no reply."""
    match = _REPLY_LINE.fullmatch(line)
    if match is None:
        return None
    text = (match[3] or b"").decode("ascii", "replace").replace("\ufffd", "?")
    return match[1].decode(), match[2] == b"-", _CONTROL.sub(" ", text)


def relayed(code: str, texts: Sequence[str]) -> str:
    """A next hop's reply as one line of ours, with an enhanced status code."""
    status = "" if _ENHANCED_CODE.match(texts[0]) else f"{code[0]}.0.0 "
    return f"{code} {status}{' '.join(texts)}"[:_LONGEST_REPLY]


class DataDecoder:
    """Finds the end of DATA and undoes dot-stuffing, in bulk. Only CRLF ends a line."""

    def __init__(self) -> None:
        self._held = b"\r\n"  # What may be the start of the end. At first, DATA's own line end.
        self._skip = 2

    def feed(self, chunk: bytes) -> tuple[bytes, bytes | None]:
        """A piece of the message that splits no CRLF, and after the last, what followed it."""
        data, after = self._held + chunk, None
        has_dot = b"." in data  # By far the quickest search, and base64 has none.
        if has_dot and (end := data.find(_END)) >= 0:
            data, after = data[: end + 2], data[end + len(_END) :]
        else:
            held = next(n for n in range(4, -1, -1) if data.endswith(_END[:n]))
            data, self._held = data[: len(data) - held], _END[:held]
        if has_dot:
            data = data.replace(b"\r\n.", b"\r\n")
        if data and self._skip:
            data, self._skip = data[self._skip :], 0
        return data, after


def encode_data(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """A message as DATA, with its end. The pieces split no CRLF.

    A bare LF becomes CRLF. Servers disagree on whether one ends a line, and where one does, a dot
    after it could end the message and start a smuggled one.
    """
    at_line_start = True
    ready = b""
    for piece in filter(None, pieces):
        if ready:
            yield ready
        if piece.count(b"\n") != piece.count(b"\r\n"):
            piece = piece.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        ready = piece.replace(b"\n.", b"\n..") if b"." in piece else piece
        if at_line_start and piece.startswith(b"."):
            ready = b"." + ready
        at_line_start = piece.endswith(b"\n")
    yield ready + (_END[2:] if at_line_start else _END)
