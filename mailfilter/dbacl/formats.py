"""The text that -T leaves of a message or a marked-up document."""

import re
from collections.abc import Collection

from mailfilter.message.body import read_body
from mailfilter.message.headers import charset_of, cut, header_text, split

_MIME = re.compile(
    rb"\ncontent-(?:(type)|transfer-encoding)[ \t]*:[ \t]*+(.*+(?:\n[ \t].*+)*+)", re.IGNORECASE
)
_HEADER = re.compile(rb"\n(?:(x-)|(received))?[^\n:]*:(.*+(?:\n[ \t].*+)*+)", re.IGNORECASE)
_HEADER_EXTRAS = frozenset(("headers", "theaders", "xheaders", "noheaders"))
_MAIN_HEADERS = (b"subject", b"from", b"to", b"cc")
_OTHER_HEADERS = (b"reply-to", b"sender", b"message-id", b"in-reply-to", b"references", b"list-id")


def _headers(block: bytes, extras: Collection[str]) -> bytes:
    """The wanted values, of those headers that are the same at delivery and in the folder."""
    named, others = split(block)
    if "noheaders" in extras:
        return named.get(b"subject", b"")
    everything = "xheaders" in extras
    standard, trace = everything or "headers" in extras, everything or "theaders" in extras
    values = [named.get(name, b"") for name in _MAIN_HEADERS + _OTHER_HEADERS * standard]
    for is_extension, is_trace, value in _HEADER.findall(others):
        if everything if is_extension else trace if is_trace else standard:
            values.append(value)
    return b"\n".join(values)


def read_mail(raw: bytes, extras: Collection[str]) -> tuple[bytes, bytes]:
    """A message's text, and apart from it that of the headers which `extras` ask for."""
    block, data = cut(raw)
    content_type = encoding = headers = b""
    for is_type, value in reversed(_MIME.findall(block)):
        if is_type:
            content_type = value
        else:
            encoding = value
    texts = read_body(content_type, encoding, data).texts
    if extras:
        if not _HEADER_EXTRAS.isdisjoint(extras):
            headers = header_text(_headers(block, extras), charset_of(content_type))
        if not _HEADER_EXTRAS.issuperset(extras):
            from mailfilter.dbacl.extras import with_extras

            texts = with_extras(texts, block[1:] + b"\n\n" + data, extras)
    return b"\n".join(texts), headers
