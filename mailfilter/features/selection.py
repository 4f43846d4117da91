"""Measures of how well a word tells classes apart. The larger, the better.

Each takes `having[word, class]`, the number of a class's documents that hold the word, and
`sizes[class]`, the number of all its documents. Every class needs a document.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.features.bags import bagged, class_totals, narrow_matrix, vocabulary
from mailfilter.features.counts import Counts

Table = NDArray[np.float64]

_WORDS_AT_ONCE = 4096  # Bounds the temporary tables, however many classes there are.


def _divergence(mass: Table, expected: Table) -> Table:
    """For each word, Σ mass · log(its share of the word's mass / the expected share)."""
    shares = mass / np.maximum(mass.sum(axis=1, keepdims=True), 1e-300)
    result: Table = (mass * np.log(np.where(mass > 0, shares / expected, 1))).sum(axis=1)
    return result


def chi_square(having: Table, sizes: Table) -> Table:
    """How far the word's documents are from being spread over the classes as all documents are."""
    expected = having.sum(axis=1, keepdims=True) * (sizes / sizes.sum())
    result: Table = ((having - expected) ** 2 / expected).sum(axis=1)
    return result


def cross_entropy(having: Table, sizes: Table) -> Table:
    """P(word) · Σ P(class | word) · log(P(class | word) / P(class))."""
    return _divergence(having / sizes.sum(), sizes / sizes.sum())


def information_gain(having: Table, sizes: Table) -> Table:
    """How much the entropy of the class falls on learning whether the word is present."""
    return cross_entropy(having, sizes) + cross_entropy(sizes - having, sizes)


def between_class(having: Table, sizes: Table) -> Table:
    """The cross-entropy if all classes were equally likely, so that small ones get their words."""
    return cross_entropy(having / sizes, np.ones_like(sizes))


def mutual_information(having: Table, sizes: Table) -> Table:
    """log(P(word | class) / P(word)) for the best class.

    That is the number of the class's documents with the word over the number to be expected. Both
    gain one, or a word seen once would rank with the best.
    """
    expected = having.sum(axis=1, keepdims=True) * (sizes / sizes.sum())
    result: Table = np.log((having + 1) / (expected + 1)).max(axis=1)
    return result


def odds_ratio(having: Table, sizes: Table) -> Table:
    """The log of the word's odds in a class over its odds elsewhere, for the best class."""
    elsewhere = having.sum(axis=1, keepdims=True) - having
    # Each cell gains one document, shared out as the classes are, to keep the odds finite.
    inside = sizes / sizes.sum()
    outside = np.maximum(1 - inside, 1e-9)
    odds = (having + inside) / (sizes - having + inside)
    other_odds = (elsewhere + outside) / (sizes.sum() - sizes - elsewhere + outside)
    result: Table = np.log(odds / other_odds).max(axis=1)
    return result


MEASURES: dict[str, Callable[[Table, Table], Table]] = {
    "chi-square": chi_square,
    "information-gain": information_gain,
    "mutual-information": mutual_information,
    "odds-ratio": odds_ratio,
    "cross-entropy": cross_entropy,
    "between-class": between_class,
}


def select(counts: Counts, labels: NDArray[np.intp], measure: str, size: int) -> NDArray[Any]:
    """The ids of the `size` best words of these documents. Of equals, the commoner come first."""
    counts = bagged(counts)
    ids, places = vocabulary(counts)
    if len(ids) <= size:
        return ids
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    matrix = narrow_matrix(counts, places, np.ones(len(places), np.float32))
    having = class_totals(matrix, labels, np.ones(len(labels)), len(sizes))
    pieces = np.split(having, range(_WORDS_AT_ONCE, len(ids), _WORDS_AT_ONCE))
    merits = [MEASURES[measure](piece.astype(float), sizes.astype(float)) for piece in pieces]
    return ids[np.lexsort((-having.sum(axis=1), -np.concatenate(merits)))[:size]]
