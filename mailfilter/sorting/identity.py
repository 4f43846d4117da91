"""64-bit digests that stand for messages, people and names, so that no state holds their text."""

import re
from hashlib import blake2b
from unicodedata import normalize
from zlib import crc32

from mailfilter.message.document import Document
from mailfilter.message.headers import addresses

_MESSAGE_ID = re.compile(rb"<[^<>\s]+>")
_IDENTIFYING = (b"message-id", b"date", b"from", b"subject")


def digest(data: bytes) -> int:
    """0 stands for nothing."""
    return int.from_bytes(blake2b(data, digest_size=8).digest()) if data else 0


def name_key(name: str) -> int:
    """For an address or a folder's name."""
    return digest(normalize("NFC", name).encode(errors="replace"))


def content_key(document: Document) -> int:
    """The same for a message in any folder and format, whatever headers were added on the way."""
    # A subject tag is added too, but a message that has a Message-ID needs no subject here.
    names = _IDENTIFYING[:3] if b"message-id" in document.named else _IDENTIFYING
    headers = b"\n".join([document.named.get(name, b"") for name in names])
    return digest(b"%b\n%d" % (headers, crc32(document.text.strip())))


def sender_of(document: Document) -> str:
    """The address in From, in lower case, or nothing."""
    found = addresses(document.named.get(b"from", b""))
    return found[0] if len(found) == 1 else ""


def message_ids(document: Document, *headers: bytes) -> list[int]:
    """The keys of the message identifiers in the given headers."""
    values = b" ".join([document.named.get(name, b"") for name in headers])
    return [digest(identifier) for identifier in _MESSAGE_ID.findall(values)[-100:]]
