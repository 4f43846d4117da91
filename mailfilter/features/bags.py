"""Counts as the classic methods see them: one bag of words for each document."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.features.counts import FIELDS, ID_BITS, Counts, Field, offsets

_TIMES_BITS = 8


def bagged(counts: Counts) -> Counts:
    """Each document's words in one field, once each. Headers' words keep their own ids."""
    lengths = counts.sizes.sum(axis=1)
    if np.array_equal(lengths, counts.sizes[:, Field.TEXT]):
        return counts
    # A key holds the document, the id and the count, so one sort brings equal words together.
    firsts = np.arange(len(counts) + 1, dtype=np.int64) << ID_BITS
    keys = (firsts[:-1].repeat(lengths) | counts.ids) << _TIMES_BITS | counts.times
    keys.sort()
    words = keys >> _TIMES_BITS
    starts = np.flatnonzero(np.append(True, words[1:] != words[:-1]))
    times = np.add.reduceat(keys & (1 << _TIMES_BITS) - 1, starts)
    words = words[starts]
    sizes = np.zeros((len(counts), FIELDS), np.int32)
    sizes[:, Field.TEXT] = np.diff(words.searchsorted(firsts))
    ids = (words & (1 << ID_BITS) - 1).astype(np.int32)
    return Counts(sizes, ids, np.minimum(times, 255).astype(np.uint8))


def filtered(counts: Counts, kept: NDArray[np.bool_]) -> Counts:
    """Only those of `counts.ids` that are `kept`."""
    sizes = np.diff(offsets(kept)[offsets(counts.sizes.ravel())]).astype(np.int32)
    return Counts(sizes.reshape(-1, FIELDS), counts.ids[kept], counts.times[kept])


def vocabulary(counts: Counts) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """The ids that occur, rising, and the place of each of `counts.ids` among them."""
    seen = np.zeros(1 << ID_BITS, bool)
    seen[counts.ids] = True
    ids = np.flatnonzero(seen)
    places = np.empty(1 << ID_BITS, np.int32)
    places[ids] = np.arange(len(ids), dtype=np.int32)
    return ids, places.take(counts.ids)


def narrow_matrix(counts: Counts, places: NDArray[np.int32], values: NDArray[Any]) -> Any:
    """SciPy's CSR matrix of [document, place in the `vocabulary`]."""
    from scipy.sparse import csr_array  # Never needed to judge a message.

    shape = len(counts), places.max(initial=-1) + 1
    return csr_array((values, places, counts.bounds().astype(np.int32)), shape)


def class_totals(matrix: Any, labels: NDArray[np.intp], weights: NDArray[Any], classes: int) -> Any:
    """[word, class]: the weighted sum of the rows of each class."""
    memberships = np.zeros((len(labels), classes), matrix.dtype)
    memberships[np.arange(len(labels)), labels] = weights
    return matrix.T @ memberships
