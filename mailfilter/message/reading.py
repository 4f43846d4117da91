"""From a message's bytes to a `Document`.

Any bytes give a document: bad mail raises nothing. A parser library may still hang or abort on
hostile input, so callers that must go on run this in a process that can be killed.
"""

from mailfilter.message.body import read_body
from mailfilter.message.document import ANALYSED_BYTES, Document
from mailfilter.message.headers import charset_of, cut, header_text, split

ANALYSED_TEXT = 32 << 10
"""More text than this says no more about where a message belongs."""

_ALSO_FEATURES = (b"list-id", b"list-unsubscribe", b"precedence", b"date")


def read_message(raw: bytes) -> Document:
    """Read the first `ANALYSED_BYTES` of a message."""
    raw = raw[:ANALYSED_BYTES]
    block, data = cut(raw if b"\n" in raw else raw.replace(b"\r", b"\n"))
    named, others = split(block)
    get = named.get
    content_type = get(b"content-type", b"")
    body = read_body(content_type, get(b"content-transfer-encoding", b""), data)
    fields = [
        get(b"subject", b""),
        b" ".join((get(b"from", b""), get(b"reply-to", b""), get(b"sender", b""))),
        b" ".join((get(b"to", b""), get(b"cc", b""))),
        b" ".join((get(b"message-id", b""), get(b"in-reply-to", b""), get(b"references", b""))),
        b" ".join([others, *[get(name, b"") for name in _ALSO_FEATURES]]),
    ]
    if not block.isascii() or b"=?" in block or b"\x1b" in block:
        charset = charset_of(content_type) or charset_of(data[:4096])
        fields = [header_text(value, charset) for value in fields]
    subject, sender, recipients, thread, headers = fields
    text, structure = b"\n".join(body.texts)[:ANALYSED_TEXT], b" ".join(body.structure)
    return Document(text, subject, sender, recipients, thread, headers, structure, named)
