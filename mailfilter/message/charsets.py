"""Bytes to text, whatever the label says."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bs4.dammit import UnicodeDammit

# In these, bytes that pass for ASCII or UTF-8 mean something else.
_DISGUISED = ("iso-2022", "csiso2022", "hz", "utf-7", "unicode", "utf-16", "utf-32")
# Detection takes time for each byte, and learns nothing from the ASCII that comes first.
_TELLING = re.compile(rb"[\x80-\xff].{0,400}", re.DOTALL)


@lru_cache(maxsize=256)
def _codec(label: str) -> str:
    import webencodings

    known = webencodings.lookup(label)
    if known is None or known.name == "replacement":
        return label  # Python may know it: mail uses some that the web has banned.
    return "gb18030" if known.name == "gbk" else str(known.codec_info.name)


@cache
def _decoder() -> "type[UnicodeDammit]":
    import logging  # Slow imports, which most mail never needs.

    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").disabled = True  # It warns of each undecodable message.
    return UnicodeDammit


def _guesses(data: bytes) -> Iterator[str]:
    yield "utf-8"
    import chardet

    # Leaving out the charsets of DOS and mainframes is three times faster, and more often right.
    era, telling = chardet.EncodingEra.MODERN_WEB, _TELLING.search(data)
    yield chardet.detect(telling[0] if telling else data, encoding_era=era)["encoding"] or "cp1252"


def decode(data: bytes, label: str | None = None) -> str:
    """The text of `data`: by its label if that fits, else as UTF-8, else by detection."""
    if label:
        with suppress(LookupError, ValueError):
            return data.decode(_codec(label)).removeprefix("\ufeff")
    return _decoder()(data, user_encodings=_guesses(data)).unicode_markup or ""


def to_utf8(data: bytes, label: str | None = None) -> bytes:
    """`data` as UTF-8. What is UTF-8 already stays as it is, since labels are often wrong."""
    if not (label and label.startswith(_DISGUISED)):
        try:
            if data.isascii() or data.decode():
                return data
        except UnicodeDecodeError:
            pass
    return decode(data, None if label in ("us-ascii", "ascii") else label).encode(errors="replace")
