"""A message, reduced to what a classifier may look at."""

from collections.abc import Mapping
from typing import NamedTuple

ANALYSED_BYTES = 1 << 20
"""Only this much of a message is analysed. Text comes before attachments in real mail."""


class Document(NamedTuple):
    """Every field is UTF-8 text. Header text and body text never share a field."""

    text: bytes = b""
    """What a person sees of the body: no markup, no attachments."""
    subject: bytes = b""
    sender: bytes = b""
    recipients: bytes = b""
    thread: bytes = b""
    """Its own Message-ID and those that it refers to."""
    headers: bytes = b""
    """The other headers, less those that are added at or after delivery."""
    structure: bytes = b""
    """Links, MIME types and attachments' extensions."""
    named: Mapping[bytes, bytes] = {}
    """Not a field: the undecoded headers that `headers.split` knows, by lower-case name."""
