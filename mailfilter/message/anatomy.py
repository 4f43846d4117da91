"""How a message is built and how it travelled, as the tolerant parser sees it."""

from dataclasses import dataclass, field

import mailparser

from mailfilter.message.headers import cut

MAX_BYTES = 32 << 20
"""Attachments beyond this are not listed."""


@dataclass(frozen=True)
class Hop:
    """One Received header."""

    source: str
    by: str
    protocol: str
    time: str | None
    """In UTC, as ISO 8601."""
    delay: float
    """Seconds since the hop before."""


@dataclass(frozen=True)
class Attachment:
    name: str
    type: str
    size: int | None
    """In bytes, decoded."""


@dataclass(frozen=True)
class Anatomy:
    """Hops start at the sender."""

    hops: list[Hop] = field(default_factory=list)
    defects: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)


def anatomy(raw: bytes) -> Anatomy:
    """It raises nothing, but the parser may hang on hostile input."""
    block, body = cut(raw[:MAX_BYTES])
    try:
        mail = mailparser.parse_from_bytes(block[1:] + b"\n\n" + body)
        hops = [
            Hop(
                hop.get("from", hop.get("raw", "")),
                hop.get("by", ""),
                hop.get("with", ""),
                hop.get("date_utc"),
                float(hop.get("delay") or 0),
            )
            for hop in mail.received or ()
        ]
        defects = [
            f"{part}: {text}"
            for found in mail.defects
            for part, texts in found.items()
            for text in texts
        ]
        attachments = [
            Attachment(part["filename"] or "", part["content_type"], part["size"])
            for part in mail.mime_tree
            if part["attachment"] is not None
        ]
    except Exception as error:  # It raises whatever its own parts do, RecursionError included.
        return Anatomy(defects=[f"its structure could not be read ({type(error).__name__})"])
    return Anatomy(hops, defects, attachments)
