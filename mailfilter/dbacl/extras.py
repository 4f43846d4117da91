"""What the sub-options of -T add to the visible text: markup, and attachments' strings."""

import email
import re
from collections.abc import Collection
from contextlib import suppress
from html.parser import HTMLParser

from mailfilter.message.body import MAX_TEXT_BYTES
from mailfilter.message.charsets import to_utf8
from mailfilter.message.markup import document_text, visible_text

_ATTRIBUTES = {
    "href": "links",
    "src": "links",
    "action": "links",
    "alt": "alt",
    "title": "alt",
    "value": "forms",
    "style": "styles",
}
_ELEMENTS = {"script": "scripts", "style": "styles"}
_OF_MARKUP = frozenset((*_ATTRIBUTES.values(), *_ELEMENTS.values(), "comments"))
_STRINGS = re.compile(rb"[ -~]{4,}")


class _Unseen(HTMLParser):
    """Collects the wanted kinds of text that a browser doesn't show."""

    def __init__(self, extras: Collection[str]) -> None:
        super().__init__()
        self.found: list[str] = []
        self._extras = extras
        self._inside: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._inside = _ELEMENTS.get(tag)
        self.found += [
            text for name, text in attrs if text and _ATTRIBUTES.get(name) in self._extras
        ]

    def handle_endtag(self, tag: str) -> None:
        self._inside = None

    def handle_data(self, data: str) -> None:
        if self._inside in self._extras:
            self.found.append(data)

    def handle_comment(self, data: str) -> None:
        if "comments" in self._extras:
            self.found.append(data)


def _unseen(html: bytes, extras: Collection[str]) -> list[bytes]:
    if _OF_MARKUP.isdisjoint(extras):
        return []
    parser = _Unseen(extras)
    with suppress(AssertionError):  # How it gives up on a malformed declaration.
        parser.feed(html.decode(errors="replace"))
    return [text.encode(errors="replace") for text in parser.found]


def read_markup(data: bytes, extras: Collection[str]) -> bytes:
    """The text of an XML or HTML file."""
    text = document_text(data).encode(errors="replace")
    return b"\n".join([text, *_unseen(to_utf8(data), extras)]) if extras else text


def with_extras(texts: list[bytes], raw: bytes, extras: Collection[str]) -> list[bytes]:
    """The `texts` that a person sees of the message `raw`, changed as `extras` ask."""
    if "noplain" in extras:
        texts = [visible_text(text).encode(errors="replace") for text in texts]
    if "atts" not in extras and b"text/html" not in raw.lower():
        return texts
    try:
        parts = list(email.message_from_bytes(raw).walk())
    except RecursionError:
        return texts
    sources, added = [], []
    for part in parts:
        data = part.get_payload(decode=True)
        if not isinstance(data, bytes):
            continue
        if part.get_content_maintype() == "text" and part.get_content_disposition() != "attachment":
            sources.append(to_utf8(data[:MAX_TEXT_BYTES], part.get_content_charset()))
            if part.get_content_subtype() == "html":
                added += _unseen(sources[-1], extras)
        elif "atts" in extras:
            added += _STRINGS.findall(data)
    return (sources if "plain" in extras else texts) + added
