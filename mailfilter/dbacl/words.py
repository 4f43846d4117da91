"""The built-in features: words of a class of characters (-e), and runs of them (-w)."""

import string
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mailfilter.classifiers.maxent_words import Cut, histories, lay_out, single_words
from mailfilter.dbacl.settings import Features
from mailfilter.features.tokens import PADDING, alphabet, fold, words
from mailfilter.learners.maxent_digrams import Indices, Words
from mailfilter.message.charsets import to_utf8

JOINER = b"\x01"
"""Stands between the strings of a feature that is predicted as one."""

_GRAPH = string.digits + string.punctuation
_BESIDES_LETTERS = {"alpha": "", "alnum": string.digits, "cef": string.digits + "$'.-!"}


@cache
def _table(features: Features) -> bytes:
    table = alphabet(_BESIDES_LETTERS.get(features.letters, _GRAPH))
    return bytes(kept and byte for byte, kept in enumerate(table)) if features.keep_case else table


def ascii_letters(features: Features) -> bytes:
    """What a purely random word is spelled with."""
    return bytes(sorted(set(_table(features)[:128]) - {0}))


def _with_foreign_lines(text: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """Apply `change` to the lines that are not ASCII, all at once: they are usually few."""
    if text.isascii():
        return text
    buffer = np.frombuffer(text, np.uint8)
    edges = np.concatenate(([-1], (buffer == ord("\n")).nonzero()[0], [len(text)]))
    foreign = np.bincount(edges.searchsorted((buffer > 127).nonzero()[0])).nonzero()[0]
    starts, ends = (edges[foreign - 1] + 1).tolist(), edges[foreign].tolist()
    lines = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    changed = change(b"\n".join(lines)).split(b"\n")
    if len(changed) != len(lines):  # Noise that was taken for a wide encoding.
        changed = [line.decode(errors="replace").encode() for line in lines]
    pieces = [b""] * (2 * len(lines) + 1)
    pieces[::2] = [text[a:b] for a, b in zip([0, *ends], [*starts, len(text)], strict=True)]
    pieces[1::2] = changed
    return b"".join(pieces)


def _fold_keeping_case(text: bytes) -> bytes:
    import unicodedata

    import regex

    plain = unicodedata.normalize("NFKC", text.decode(errors="ignore"))
    return regex.sub(r"[^\x00-\x7f\p{L}\p{M}\p{N}]", " ", plain).encode()


def _label(features: Features) -> str | None:
    if not features.international:
        return None
    import locale

    return locale.getencoding().lower()


def _prepared(text: bytes, features: Features) -> bytes:
    """As UTF-8 with the same lines, and folded unless regular expressions are to see it."""

    def change(lines: bytes) -> bytes:
        lines = to_utf8(lines, _label(features))
        if features.regexes:
            return lines
        return _fold_keeping_case(lines) if features.keep_case else fold(lines)

    return _with_foreign_lines(text, change)


def _among(buffer: NDArray[np.uint8], characters: str) -> NDArray[np.bool_]:
    table = np.zeros(256, bool)
    table[list(characters.encode())] = True
    return table[buffer]


def _find(text: bytes, features: Features) -> Words:
    has_breaks = features.letters in ("char", "adp")
    buffer, starts, ends = words(text.translate(_table(features)), split_unspaced=not has_breaks)
    if features.letters == "cef":  # A full stop ends a sentence, not a word.
        ends = ends - (_among(buffer[ends - 1], ".") & (ends - starts > 1))
    elif has_breaks:
        inside = buffer != 0
        if features.letters == "char":
            may_start = (buffer & 0xC0) != 0x80
        else:  # A word takes the punctuation that follows it.
            marks = _among(buffer, string.punctuation)
            may_start = np.roll(marks, 1) & ~marks
        breaks = (inside & np.roll(inside, 1) & may_start).nonzero()[0]
        starts, ends = np.sort(np.append(starts, breaks)), np.sort(np.append(ends, breaks))
    return Words(buffer, starts, ends)


def _runs(found: Words, before: Sequence[Indices]) -> tuple[Words, Indices]:
    """Each word and each run of words as a word of its own, and where each word's first is."""
    packed = found.packed()
    buffer = np.frombuffer(packed.buffer.tobytes().replace(b"\0", JOINER) + PADDING, np.uint8)
    firsts = np.stack([np.arange(len(found.starts)), *before], axis=1)
    lasts, lengths = (firsts >= 0).nonzero()
    runs = Words(buffer, packed.starts[firsts[lasts, lengths]], packed.ends[lasts])
    return runs, lasts.searchsorted(np.arange(len(found.starts) + 1))


def cut(texts: Sequence[bytes], features: Features, by_line: bool = False) -> Cut:
    """The events in some texts, in any charset, bounded by text or by line."""
    texts = [text if text.isascii() else _prepared(text, features) for text in texts]
    if features.regexes:
        from mailfilter.dbacl.matches import cut_matches

        return cut_matches(texts, features, by_line)
    laid = lay_out(texts)
    found = _find(laid.text, features)
    bounds = found.starts.searchsorted(laid.lines() if by_line else laid.starts)
    if features.order == 1:
        return Cut(single_words(found), bounds)
    stops = bounds if by_line or features.straddle else found.starts.searchsorted(laid.lines())
    before = histories(stops, features.order - 1)
    if features.multinomial:
        runs, places = _runs(found, before)
        return Cut(single_words(runs), places[bounds])
    return Cut(single_words(found)._replace(histories=before), bounds)
