"""Reading a file that may be a message, plain text or a web page."""

import re

from mailfilter.message.charsets import to_utf8
from mailfilter.message.document import Document
from mailfilter.message.headers import cut
from mailfilter.message.markup import document_text
from mailfilter.message.reading import read_message

_MAIL_HEADER = re.compile(
    rb"(?i)\n(from|to|subject|date|message-id|received|return-path|newsgroups|content-type):"
)
_PAGE = re.compile(rb"(?is)\s*(<\?xml|<!doctype|<!--|<(html|head|body|title|meta|p|div)[\s>])")


def is_mail(name: str, data: bytes) -> bool:
    """By its name, or by two of mail's own headers. Any text can start with `Note:`."""
    return name.lower().endswith(".eml") or len(set(_MAIL_HEADER.findall(cut(data)[0]))) > 1


def read_file(name: str, data: bytes) -> Document:
    """A message as delivery would read it; anything else as a body with no headers."""
    if is_mail(name, data):
        return read_message(data)
    if name.lower().endswith((".html", ".htm", ".xhtml")) or _PAGE.match(data):
        return Document(document_text(data).encode(errors="replace"))
    return Document(to_utf8(data))
