"""Getting the text out of a MIME body, broken or not.

The strict, fast parser reads nearly all mail. What it refuses or finds empty goes to the tolerant
one, and what that finds empty is read as plain text. Attachments are named, never decoded.
"""

import binascii
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

from fast_mail_parser import DecodeError, ParseError, PyLazyMimePart, parse_email_tree

from mailfilter.message.charsets import to_utf8
from mailfilter.message.headers import charset_of, from_base64, header_text

if TYPE_CHECKING:
    from email.message import Message

MAX_TEXT_BYTES = 256 << 10
MAX_PARTS = 1000
MAX_TEXT_PARTS = 50
_MAX_ENCODED_WORDS = 1000  # The fast parser is quadratic in these.
_TOLERANT_BYTES = 64 << 10  # The tolerant parser is slow.

_HOST = re.compile(rb"://([\w.-]{1,100})")
_BASE64_LINES = re.compile(rb"\s*(?:[A-Za-z0-9+/]++={0,2}[ \t\r]*+(?:\n++|\Z))*+")
_BOUNDARY = re.compile(rb'boundary\s*=\s*(?:"([^"]+)"|([^\s;"]+))', re.IGNORECASE)
_HTML_START = re.compile(rb"\s*<(?:html|!doctype html|body)", re.IGNORECASE)
_TEXT_TYPES = ("text/plain", "text/html", "text/enriched", "text/richtext", "text")


@dataclass(slots=True)
class Body:
    """The texts found so far, and words for the links and parts."""

    texts: list[bytes] = field(default_factory=list)
    structure: list[bytes] = field(default_factory=list)
    room: int = MAX_TEXT_BYTES

    def has_room(self) -> bool:
        return self.room > 0 and len(self.texts) < MAX_TEXT_PARTS

    def add_text(self, kind: str, content_type: bytes, data: bytes) -> None:
        text = to_utf8(data, charset_of(content_type))
        text = (text.replace(b"\r\n", b"\n") if b"\r" in text else text)[: self.room]
        self.room -= len(text)
        if b"://" in text:
            self.structure += _HOST.findall(text)
        if kind == "text/html" or _HTML_START.match(text):
            from mailfilter.message.markup import visible_text  # Plain mail starts sooner.

            self.structure.append(b"html")
            text = visible_text(text).encode(errors="replace")
        if text and not text.isspace():
            self.texts.append(text)

    def add_attachment(self, kind: str, filename: str) -> None:
        extension = filename.rpartition(".")[2][:10] if "." in filename else ""
        self.structure.append(f"{kind} {extension}".encode(errors="replace"))


def _unpack(encoding: bytes, data: bytes) -> bytes:
    encoding = encoding.strip().lower()
    if encoding == b"quoted-printable":
        return binascii.a2b_qp(data)
    if encoding != b"base64":
        return data
    # What is not base64 is text: a mailing list's footer, or a body that was labelled wrongly.
    lines = _BASE64_LINES.match(data)
    end = lines.end() if lines else 0
    if end < len(data) and end < 16:
        return data
    return from_base64(data[:end]) + (b"\n" + data[end:] if end < len(data) else b"")


def _header(part: PyLazyMimePart, wanted: str) -> bytes:
    for name, values in part.headers.items():
        if name.lower() == wanted:
            return values[0].encode(errors="replace")
    return b""


def _walk(part: PyLazyMimePart, body: Body) -> None:
    kind, children = part.content_type, part.children
    if kind == "multipart/alternative" and children:
        # A person sees the last version only. Spammers fill the others with innocent text.
        body.structure.append(b"alternative")
        found = len(body.texts)
        for child in reversed(children):
            _walk(child, body)
            if len(body.texts) > found:
                break
    elif children:
        if part.is_message:
            body.structure.append(b"forwarded")
        for child in children[:MAX_PARTS]:
            _walk(child, body)
    elif kind.startswith("multipart/"):
        raise ParseError("a multipart without parts")
    elif kind not in _TEXT_TYPES or part.disposition == "attachment":
        body.add_attachment(kind, part.filename)
    elif body.has_room():
        body.add_text(kind, _header(part, "content-type"), part.content or b"")


def _leaves(part: "Message") -> "Iterator[Message]":
    payload = part.get_payload()
    if not isinstance(payload, list):
        yield part
        return
    for child in payload[-1:] if part.get_content_subtype() == "alternative" else payload:
        yield from _leaves(cast("Message", child))


def _read_tolerantly(entity: bytes, body: Body) -> None:
    import logging

    import mailparser

    logging.getLogger("mailparser").setLevel(logging.CRITICAL + 1)  # It would log bits of mail.
    # It garbles some charsets, so only its structure and bytes are used.
    for part in _leaves(mailparser.parse_from_bytes(entity[:_TOLERANT_BYTES]).message):
        kind = part.get_content_type()
        is_text = kind in _TEXT_TYPES or kind.startswith("multipart/")
        if not is_text or part.get_content_disposition() == "attachment":
            body.add_attachment(kind, part.get_filename(""))
        elif body.has_room():
            encoding = str(part.get("content-transfer-encoding", "")).encode(errors="replace")
            del part["content-transfer-encoding"]
            data = part.get_payload(decode=True)
            content_type = str(part.get("content-type", "")).encode(errors="replace")
            body.add_text(
                kind, content_type, _unpack(encoding, data if type(data) is bytes else b"")
            )


def _lacks_parts(kind: str, content_type: bytes, data: bytes) -> bool:
    """Whether it claims to be a multipart, but no line has its boundary."""
    if not kind.startswith("multipart/"):
        return False
    boundary = _BOUNDARY.search(content_type)
    return b"--" + (boundary[1] or boundary[2] if boundary else b"") not in data


def read_body(content_type: bytes, encoding: bytes, data: bytes) -> Body:
    """The body `data` of a message with this Content-Type and Content-Transfer-Encoding."""
    body = Body()
    kind = content_type.partition(b";")[0].strip().lower().decode("latin-1")
    if "/" not in kind or kind.startswith("text") or _lacks_parts(kind, content_type, data):
        body.add_text(kind, content_type, _unpack(encoding, data) if encoding else data)
        return body
    if data.count(b"=?", 0, data.rfind(b"?") + 1) > _MAX_ENCODED_WORDS:
        data = b"=?".join(data.split(b"=?", _MAX_ENCODED_WORDS)[:-1])
    head = b"Content-Type: %b\nContent-Transfer-Encoding: %b\n\n"
    entity = head % (header_text(content_type[:2000]), encoding[:40] or b"7bit") + data
    try:
        _walk(parse_email_tree(entity, mode="lazy"), body)
    except (ParseError, DecodeError):
        body = Body()
        try:
            _read_tolerantly(entity, body)
        except Exception:  # It raises whatever its own parts do, RecursionError included.
            body = Body()
            body.add_text("", content_type, data)
    return body
