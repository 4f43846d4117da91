"""Finding the passages of one text that were copied from another.

The source is cut into overlapping snippets, and each is a class. One more class stands for text
that was not copied. Each variant of naive Bayes classifies each snippet of the suspect, by its
pairs of neighbouring words. Snippets that are found copied are then trimmed and joined.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mailfilter.features.segmentation import UNSPACED
from mailfilter.features.tokens import fold
from mailfilter.features.weighting import rarity

VARIANTS = ("bernoulli", "multinomial", "tfidf")
SNIPPET_WORDS = 12

_KEPT = 0.7  # The share of a copy's pairs that survive its editing.
_POSSIBLE_PAIRS = 50_000  # Added to the source's length, so that a short one's pairs are rare too.
_MOST_PLACES = 16  # A pair leads to only this many snippets, so the search takes linear time.
_AT_ONCE = 4096  # Snippets, which bounds the memory.
_SHORTEST = 8  # Words. Anyone may write a shorter run independently.
_DRIFT = 6  # Words put in or left out, or changed in a row, within one passage.
_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[\xad\u0300-\u036f\u200b-\u200d])+")

Numbers = NDArray[np.intp]


class Text:
    """A text and where its words are. In Chinese, each character is a word."""

    def __init__(self, text: str) -> None:
        self.text = unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text))
        self.words = _WORD.findall(self.text)
        spans = (end for word in _WORD.finditer(self.text) for end in word.span())
        self._spans = np.fromiter(spans, np.intp).reshape(-1, 2)
        self._line_ends = np.array([end.start() for end in re.finditer("\n", self.text)], np.intp)

    def quote(self, words: range) -> str:
        """These words as they were written, on one line."""
        return " ".join(self.text[self._spans[words[0], 0] : self._spans[words[-1], 1]].split())

    def line(self, word: int) -> int:
        """The number of the line that a word is on."""
        return int(self._line_ends.searchsorted(self._spans[word, 0])) + 1


@dataclass(frozen=True)
class Passage:
    """Ranges count words."""

    suspect: range
    source: range
    similarity: float
    """The share of its words that stand in pairs taken from there."""
    log_odds: dict[str, float]
    """By variant, for its most telling snippet. Above 0 means copied."""


class _Snippets(NamedTuple):
    pairs: Numbers
    """The whole text's."""
    starts: Numbers
    size: int
    matrix: Any
    """[snippet, pair]: counts."""
    frequencies: Numbers
    """[pair], in the whole text."""

    def of(self, snippet: int) -> Iterator[tuple[int, int]]:
        """Each of its pairs, after its place in the text."""
        start = int(self.starts[snippet])
        return enumerate(self.pairs[start : start + self.size].tolist(), start)


def _pairs(source: Text, suspect: Text) -> tuple[Numbers, Numbers, int]:
    """A number for each pair of neighbours in each text, and how many numbers there are."""
    words = source.words + suspect.words
    folded: dict[bytes, int] = {}
    numbers = {
        word: folded.setdefault(fold(word.encode()), len(folded)) for word in dict.fromkeys(words)
    }
    run = np.fromiter(map(numbers.__getitem__, words), np.int64)
    kinds, pairs = np.unique(run[:-1] * len(folded) + run[1:], return_inverse=True)
    return pairs[: len(source.words) - 1], pairs[len(source.words) :], len(kinds)


def _cut(pairs: Numbers, size: int, kinds: int) -> _Snippets:
    starts = np.append(np.arange(0, len(pairs) - size, max(size // 3, 1)), len(pairs) - size)
    columns = pairs[starts[:, None] + np.arange(size)].ravel()
    bounds = np.arange(len(starts) + 1) * size
    matrix = csr_array((np.ones(len(columns)), columns, bounds), (len(starts), kinds))
    matrix.sum_duplicates()
    return _Snippets(pairs, starts, size, matrix, np.bincount(pairs, minlength=kinds))


def _candidates(source: _Snippets, suspect: _Snippets) -> Iterator[tuple[Numbers, Numbers]]:
    """Some of the suspect's snippets at a time, with those of the source that share most pairs."""
    places = source.matrix.T.tocsr()
    ranks = np.arange(places.nnz) - places.indptr[:-1].repeat(np.diff(places.indptr))
    places.data = (ranks < _MOST_PLACES).astype(np.float32)
    places.eliminate_zeros()
    for start in range(0, len(suspect.starts), _AT_ONCE):
        shared = (suspect.matrix[start : start + _AT_ONCE].sign() @ places).tocoo()
        most = np.zeros(_AT_ONCE)
        np.maximum.at(most, shared.row, shared.data)
        likely = shared.data >= np.maximum(most * _KEPT, min(2, source.size))[shared.row]
        if likely.any():
            yield shared.row[likely] + start, shared.col[likely]


def _by_rarity(rows: Any, source: _Snippets) -> Any:
    """Counts times their rarity in the source. Each row keeps its sum."""
    rows = rows.copy()
    rows.data *= rarity(source.frequencies[rows.indices], len(source.pairs))
    rows.data *= (source.size / rows.sum(axis=1)).repeat(np.diff(rows.indptr))
    return rows


def _log_odds(variant: str, copies: Any, originals: Any, source: _Snippets) -> NDArray[np.float64]:
    """For each row: that the snippet in `copies` is the one in `originals`, and not new text.

    New text draws each pair by chance. A copy draws it from its snippet, or else by chance.
    """
    if variant == "bernoulli":
        copies, originals = copies.sign(), originals.sign()
    elif variant == "tfidf":
        copies, originals = _by_rarity(copies, source), _by_rarity(originals, source)
    chance = (source.frequencies[originals.indices] + 1) / (len(source.pairs) + _POSSIBLE_PAIRS)
    edited = np.log(1 - _KEPT)
    gains = originals.copy()
    gains.data = np.log1p(_KEPT / (1 - _KEPT) * gains.data / source.size / chance)
    odds = copies.multiply(gains).sum(axis=1) + edited * copies.sum(axis=1)
    if variant == "bernoulli":  # The snippet's pairs that are absent count against it too.
        odds += edited * (originals.sum(axis=1) - copies.multiply(originals).sum(axis=1))
    result: NDArray[np.float64] = odds - np.log(len(source.starts))  # The classes' priors.
    return result


@dataclass
class _Run:
    """A passage as it grows."""

    matches: dict[int, int]
    """From the places of pairs in the suspect to their places in the source."""
    log_odds: NDArray[np.float64]
    first: int
    last: int

    def leads_to(self, here: int, there: int) -> bool:
        shift = self.matches[self.last] - self.last
        return here - self.last <= _DRIFT + 2 and abs(there - here - shift) <= _DRIFT


def _aligned(
    copy: Iterator[tuple[int, int]], original: Iterator[tuple[int, int]]
) -> dict[int, int]:
    """The places of the pairs that two snippets share in about the same order."""
    places: dict[int, list[int]] = {}
    for there, pair in original:
        places.setdefault(pair, []).append(there)
    found = [(here, there) for here, pair in copy for there in places.get(pair, ())]
    usual = sorted(there - here for here, there in found)[len(found) // 2]
    found.sort(key=lambda match: -abs(match[1] - match[0] - usual))  # The nearest comes last.
    return {here: there for here, there in found if abs(there - here - usual) <= _DRIFT}


def _copied(
    source: _Snippets, suspect: _Snippets, variants: Sequence[str]
) -> Iterator[tuple[int, Numbers, NDArray[np.float64]]]:
    """Each snippet that is found copied, its possible originals, best first, and their log odds."""
    for copies, originals in _candidates(source, suspect):
        rows = suspect.matrix[copies], source.matrix[originals]
        odds = np.stack([_log_odds(variant, *rows, source) for variant in variants], axis=1)
        verdicts = np.median(odds, axis=1)  # Of three, the majority's.
        order = np.lexsort((originals, -verdicts, copies))
        order = order[verdicts[order] > 0]
        for choices in np.split(order, np.flatnonzero(np.diff(copies[order], prepend=-1)))[1:]:
            yield copies[choices[0]], originals[choices], odds[choices]


def _runs(source: _Snippets, suspect: _Snippets, variants: Sequence[str]) -> list[_Run]:
    runs: list[_Run] = []
    for copy, originals, odds in _copied(source, suspect, variants):
        run, chosen = runs[-1] if runs else None, 0
        if run:  # Where the source repeats itself, stay with the place that we have come from.
            expected = suspect.starts[copy] + run.matches[run.last] - run.last
            chosen = int((abs(source.starts[originals] - expected) <= source.size // 2).argmax())
        matches = _aligned(suspect.of(copy), source.of(originals[chosen]))
        if run and run.leads_to(*min(matches.items())):
            run.matches |= {here: at for here, at in matches.items() if here >= run.first}
            run.log_odds, run.last = np.maximum(run.log_odds, odds[chosen]), max(run.last, *matches)
        elif fresh := {here: at for here, at in matches.items() if not run or here > run.last + 1}:
            runs.append(_Run(fresh, odds[chosen], min(fresh), max(fresh)))
    return runs


def find(
    source: Text, suspect: Text, variants: Sequence[str] = VARIANTS, words: int = SNIPPET_WORDS
) -> list[Passage]:
    """The copied passages, in the suspect's order. Each text needs two words."""
    source_pairs, suspect_pairs, kinds = _pairs(source, suspect)
    size = min(words - 1, len(source_pairs), len(suspect_pairs))
    passages = []
    for run in _runs(_cut(source_pairs, size, kinds), _cut(suspect_pairs, size, kinds), variants):
        here = range(run.first, run.last + 2)
        there = range(min(run.matches.values()), max(run.matches.values()) + 2)
        copied = {*run.matches, *(place + 1 for place in run.matches)}
        # A Chinese word has about two characters.
        length = sum(0.5 if suspect.words[place] >= "\u3005" else 1 for place in copied)
        if length >= _SHORTEST or len(copied) >= _KEPT * min(len(source.words), len(suspect.words)):
            odds = dict(zip(variants, run.log_odds.tolist(), strict=True))
            passages.append(Passage(here, there, len(copied) / len(here), odds))
    return passages
