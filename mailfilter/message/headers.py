"""Reading a header block: where it ends, which headers count, and their text.

Features must be the same at delivery and in the folder, so whatever a delivery agent, a mail
client or another filter adds is dropped here.
"""

import binascii
import re
from itertools import groupby

from mailfilter.message.charsets import to_utf8

MAX_HEADER_BYTES = 64 << 10
_MAX_ENCODED_WORDS = 1000

_NAMED = re.compile(
    rb"from|to|cc|subject|date|message-id|in-reply-to|references|reply-to|sender|precedence"
    rb"|list-id|list-unsubscribe|content-type|content-transfer-encoding|x-mailfilter-[a-z]+"
)
_DROPPED = re.compile(
    rb"return-path|delivered-to|delivery-date|envelope-to|status|content-length|lines|bcc"
    rb"|x-(?:original-to|envelope-to|status|keywords|uidl?|imap(?:base)?|label|bogosity|sieve"
    rb"|folder|account-key|gmail-labels|gm-thrid"
    rb"|(?:mailfilter|mozilla|evolution|kmail|getmail|r?spam|virus|dspam|crm114|amavis).*)"
)
# The hops on this host. The first of them is added after a milter or proxy has run.
_LOCAL_HOP = re.compile(
    rb"\s*(?:by |\(|from localhost\b|from \S+ \(\S* ?\[(?:127\.|(?i:ipv6:)?::1\]))"
)
_OTHER, _RECEIVED, _NOTHING = b"other", b"received", b""
_HEADER_LINES = re.compile(rb"(?:\n(?:[!-9;-~]+[ \t]*:|[ \t]).*)*+")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_FIRST_HEADER = re.compile(rb"[!-9;-~]+[ \t]*:")
_ENCODED_WORD = re.compile(
    rb"=\?([\w.:-]+)(?:\*[\w-]+)?\?([bq])\?([^?\n]*)\?=(?:\s+(?==\?))?", re.I
)
_CHARSET = re.compile(rb"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.IGNORECASE)


def cut(raw: bytes) -> tuple[bytes, bytes]:
    """The header block, with an LF before each line and no CRLF, and the body."""
    raw = raw.removeprefix(b"\xef\xbb\xbf")
    if raw.startswith((b"From ", b">From ")) and not _FIRST_HEADER.match(raw):
        raw = raw.partition(b"\n")[2]
    if not _FIRST_HEADER.match(raw):
        return b"", raw
    if blank := _BLANK_LINE.search(raw):
        block, body = b"\n" + raw[: min(blank.start(), MAX_HEADER_BYTES)], raw[blank.end() :]
    else:
        lines = _HEADER_LINES.match(b"\n" + raw[:MAX_HEADER_BYTES])
        block = lines[0] if lines else b""
        body = raw[len(block) :]
    return block.replace(b"\r", b""), body


class _Kinds(dict[bytes, bytes]):
    """For a header's name: that in lower case if we know it, or else what to do with the header."""

    def __missing__(self, written: bytes) -> bytes:
        name = written.rstrip().lower()
        kind = name if _NAMED.fullmatch(name) else _NOTHING if _DROPPED.fullmatch(name) else _OTHER
        if name == _RECEIVED:
            kind = _RECEIVED
        if len(self) < 4096 and len(written) < 80:
            self[written] = kind
        return kind


_KINDS = _Kinds()


def split(block: bytes) -> tuple[dict[bytes, bytes], bytes]:
    """The first value of each header that we know by name, and the other headers that count."""
    named: dict[bytes, bytes] = {}
    others = []
    for line in block.replace(b"\n\t", b" ").replace(b"\n ", b" ").split(b"\n"):
        name, _, value = line.partition(b":")
        kind = _KINDS[name]
        if kind is _OTHER:
            others.append(line)
        elif kind is _RECEIVED:
            if not _LOCAL_HOP.match(value) and value.find(b"with LMTP") < 0:
                others.append(line)
        elif kind and kind not in named:
            named[kind] = value.strip()
    return named, b"\n".join(others)


def charset_of(content_type: bytes) -> str | None:
    """The charset that a Content-Type value declares."""
    found = _CHARSET.search(content_type)
    return found[1].decode().lower() if found else None


def from_base64(data: bytes) -> bytes:
    """Decode as much as there is, whatever is wrong with the padding."""
    try:
        return binascii.a2b_base64(data + b"==")
    except binascii.Error:  # One character is left over, which holds no whole byte.
        return binascii.a2b_base64(data + b"A==")[:-1]


def header_text(value: bytes, charset: str | None = None) -> bytes:
    """A header's value as UTF-8. Raw 8-bit bytes are tried in the body's `charset`."""
    if not value.isascii() or b"\x1b" in value:
        value = to_utf8(value, charset)
    if b"=?" not in value:
        return value
    pieces = _ENCODED_WORD.split(value, _MAX_ENCODED_WORDS)
    runs = [("", pieces[0])]
    for at in range(1, len(pieces), 4):
        label, kind, data, after = pieces[at : at + 4]
        data = from_base64(data) if kind in b"bB" else binascii.a2b_qp(data, header=True)
        runs.append((label.decode().lower(), data))
        if after:
            runs.append(("", after))
    # Mailers cut characters in two between words, so neighbours are joined before decoding.
    joined = (
        (label, b"".join(data for _, data in run))
        for label, run in groupby(runs, key=lambda run: run[0])
    )
    return b"".join(to_utf8(data, label) if label else data for label, data in joined)


def addresses(value: bytes) -> list[str]:
    """The addresses in an undecoded header, in lower case. Names and comments are passed over."""
    text = value.decode(errors="replace").lower()
    if '"' in text or "(" in text:
        text = re.sub(r'"(?:[^"\\]|\\.)*+"(?!@)|\([^()]*\)', " ", text)
    found = []
    for mailbox in text.split(","):
        words = mailbox.rpartition("<")[2].partition(">")[0].rpartition(":")[2].split()
        found += [word.strip(";") for word in words if "@" in word][-1:]
    return found
