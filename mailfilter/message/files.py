"""Reading a file that may be a message, plain text or a web page."""

import re

from mailfilter.message.charsets import to_utf8
from mailfilter.message.document import Document
from mailfilter.message.headers import cut
from mailfilter.message.reading import read_message

_MAIL_HEADER = re.compile(
    rb"(?i)\n(from|to|subject|date|message-id|received|return-path|newsgroups|content-type):"
)
_TEXT_FILES = (".txt", ".TXT", ".html", ".htm", ".HTM", ".xhtml")
_PAGE = re.compile(rb"(?is)\s*(<\?xml|<!doctype|<!--|<(html|head|body|title|meta|p|div)[\s>])")


def is_mail(name: str, data: bytes) -> bool:
    """By its name, or by two of mail's own headers. Any text can start with `Note:`."""
    return name.lower().endswith(".eml") or len(set(_MAIL_HEADER.findall(cut(data)[0]))) > 1


def read_stored(name: str, data: bytes) -> Document:
    """Whatever lies in a mailbox: a message, unless it is named as a text or a page."""
    return read_file(name, data) if name.endswith(_TEXT_FILES) else read_message(data)


def read_file(name: str, data: bytes) -> Document:
    """A message as delivery would read it; anything else as a body with no headers."""
    if is_mail(name, data):
        return read_message(data)
    if name.lower().endswith((".html", ".htm", ".xhtml")) or _PAGE.match(data):
        from mailfilter.message.markup import document_text  # Plain mail starts sooner.

        return Document(document_text(data).encode(errors="replace"))
    return Document(to_utf8(data))
