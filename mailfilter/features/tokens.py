"""Words and their hashes, found by NumPy over a whole buffer at once.

A word is a run of letters and digits, whatever its case or normal form. Scripts that are written
without spaces give each character and each pair of neighbours, which needs no dictionary.
"""

import re
import string
import unicodedata

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Offsets = NDArray[np.intp]

PADDING = bytes(8)
"""A buffer starts with one zero byte and ends with these, as words are read 8 bytes at a time."""

# Odd 64-bit multipliers. Changing one changes every stored feature.
_FIRST, _LAST = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_MIDDLE_STEPS = np.arange(8, 56, 8)
_MIDDLE = (np.arange(3, 15, 2, dtype=np.uint64) * _LAST) ^ np.uint64(0x5851F42D4C957F2C)
_KEPT_BYTES = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)


def alphabet(extra: str = string.digits) -> bytes:
    """A `bytes.translate` table that keeps letters, in lower case, and `extra`. The rest is 0."""
    kept = (string.ascii_letters + extra).encode()
    return bytes(byte if byte in kept or byte > 127 else 0 for byte in range(256)).lower()


class _Folding(dict[int, str]):
    """A `str.translate` table that is filled as characters turn up."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        kind = unicodedata.category(character)
        if kind == "Cf" or code == 0x34F or 0xFE00 <= code <= 0xFE0F:
            folded = ""  # It is invisible, so it parts no words.
        elif code < 128 or kind[0] in "LMN":
            folded = unicodedata.normalize("NFKC", character).casefold()
        else:
            folded = " "
        if len(self) < 1 << 16:
            self[code] = folded
        return folded


_FOLDING = _Folding()
_BEYOND_ASCII = re.compile(rb"[\x80-\xff][\x80-\xff]*")


def _fold_all(text: bytes) -> bytes:
    return unicodedata.normalize("NFC", text.decode(errors="ignore").translate(_FOLDING)).encode()


def fold(text: bytes) -> bytes:
    """UTF-8 text in one case and normal form, with spaces for the punctuation beyond ASCII."""
    sparse = len(text) - len(text.decode(errors="ignore")) < len(text) // 16
    if sparse and b"\xcc" not in text:  # No combining accent belongs with an ASCII letter.
        return _BEYOND_ASCII.sub(lambda run: _fold_all(run[0]), text).lower()
    return _fold_all(text)


def spans(buffer: NDArray[np.uint8]) -> tuple[Offsets, Offsets]:
    """Where each run of non-zero bytes starts and ends."""
    inside = buffer != 0
    edges = (inside[1:] != inside[:-1]).nonzero()[0]
    edges += 1
    return edges[::2], edges[1::2]


def hashes(buffer: NDArray[np.uint8], starts: Offsets, ends: Offsets) -> Hashes:
    """A hash of each span's length, first 56 bytes and last 8. Its high bits are the good ones."""
    eights = np.ndarray(len(buffer) - 7, "<u8", buffer, strides=1)  # The 8 bytes from each offset.
    lengths = ends - starts
    result: Hashes = eights[starts]
    result &= _KEPT_BYTES.take(lengths, mode="clip")
    result *= _FIRST
    long = (lengths > 8).nonzero()[0]
    if len(long):
        last, length = ends[long] - 8, lengths[long]
        rest = (eights[last] + length.view(np.uint64)) * _LAST
        longer = (length > 16).nonzero()[0]
        if len(longer):
            middle = np.minimum(starts[long[longer], None] + _MIDDLE_STEPS, last[longer, None])
            rest[longer] += (eights[middle] * _MIDDLE).sum(axis=1)
        result[long] += rest ^ (rest >> np.uint64(29))
    result ^= result >> np.uint64(32)
    result *= _LAST
    return result


def _unspaced(buffer: NDArray[np.uint8]) -> Offsets:
    """Where the characters of Chinese, Japanese, Korean, Thai and Lao start. Each has 3 bytes."""
    starts = (buffer >= 0xE0).nonzero()[0]
    first, second = buffer[starts], buffer[starts + 1]
    thai = (first == 0xE0) & (second >= 0xB8) & (second <= 0xBB)
    found: Offsets = starts[((first >= 0xE3) & (first <= 0xED)) | thai]
    return found


def words(text: bytes, split_unspaced: bool = True) -> tuple[NDArray[np.uint8], Offsets, Offsets]:
    """A translated and padded buffer as an array, with the start and end of each word, in order."""
    buffer = np.frombuffer(text, np.uint8)
    if not split_unspaced or text.isascii() or not len(characters := _unspaced(buffer)):
        return buffer, *spans(buffer)
    rest = buffer.copy()
    rest[characters] = rest[characters + 1] = rest[characters + 2] = 0
    starts, ends = spans(rest)
    pairs = characters[:-1][np.diff(characters) == 3]
    starts = np.concatenate((starts, characters, pairs))
    order = starts.argsort(kind="stable")
    return buffer, starts[order], np.concatenate((ends, characters + 3, pairs + 6))[order]
