"""Putting spaces between the words of Chinese, by a word list or by statistics."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from mailfilter.errors import import_extra
from mailfilter.features.tokens import fold
from mailfilter.message.document import Document

Cutter = Callable[[str], list[str]]

UNSPACED = "\u0e00-\u0eff\u3005-\u3007\u3040-\u30fa\u30fc-\ud7ff\U00020000-\U0003ffff"
"""The characters of Chinese, Japanese, Korean, Thai and Lao, for a regular expression's class."""

_RUN = re.compile(f"[{UNSPACED}]+")


def listed_words(text: str) -> list[str]:
    """The words of a word list that matching can use. Frequencies and tags are passed over."""
    return sorted({word for word in _RUN.findall(fold(text.encode()).decode()) if len(word) > 1})


def _forward(words: Iterable[str]) -> Cutter:
    """Take the longest listed word at each place, or else one character."""
    by_length = sorted(words, key=len)
    known = set(by_length)
    longest = {word[:2]: len(word) for word in by_length}

    def cut(run: str) -> list[str]:
        found, start = [], 0
        while start < len(run):
            length = longest.get(run[start : start + 2], 1)
            while (word := run[start : start + length]) not in known and length > 1:
                length -= 1
            found.append(word)
            start += len(word)
        return found

    return cut


def _backward(word_list: str) -> Cutter:
    mirrored = _forward(word_list[::-1].split())
    return lambda run: [word[::-1] for word in reversed(mirrored(run[::-1]))]


def _awkwardness(words: list[str]) -> tuple[int, int]:
    return len(words), sum(len(word) == 1 for word in words)


@lru_cache(maxsize=2)
def cutter(method: str, word_list: str) -> Cutter:
    """A function from a run of characters to its words."""
    if method == "jieba":
        cut: Cutter = import_extra("rjieba", "jieba").cut
        return cut
    if method == "forward":
        return _forward(word_list.split())
    if method == "backward":
        return _backward(word_list)
    # Fewer words win, then fewer single characters, then backward, which errs less in Chinese.
    backward, forward = _backward(word_list), _forward(word_list.split())
    return lambda run: min(backward(run), forward(run), key=_awkwardness)


def segmented(document: Document, method: str, word_list: str) -> Document:
    """The document with spaces between all its words. Other scripts never load the word list."""

    def spaced(run: re.Match[str]) -> str:
        return f" {' '.join(cutter(method, word_list)(run[0]))} "

    changed: dict[str, Any] = {
        name: _RUN.sub(spaced, fold(value).decode()).encode()
        for name, value in document._asdict().items()
        if isinstance(value, bytes) and not value.isascii()
    }
    return document._replace(**changed)
