"""The stored form of every linear classifier: score = values · weights + bias. NumPy alone."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.arrayfile import Arrays
from mailfilter.classifiers.scorer import Batch, Evidence
from mailfilter.features.counts import ID_BITS, Counts, Field, offsets
from mailfilter.features.weighting import Floats, Weighting


@dataclass(frozen=True)
class LinearScorer:
    """Known words have a row each, in order of id. Row 0 stands for all other words."""

    weighting: Weighting
    known: NDArray[np.uint32]
    """A bit for each id."""
    ranks: NDArray[np.int32]
    """For each 32 bits of `known`, the number of ones before them."""
    rarities: NDArray[Any]
    """[row]"""
    weights: NDArray[Any]
    """[row, class], in units of `scale`."""
    scale: Floats
    """[class]"""
    bias: Floats
    """[class]"""

    def _rows(self, counts: Counts) -> tuple[NDArray[np.int32], Floats]:
        """The row and the value of each of `counts.ids`."""
        groups = (counts.ids >> 5).astype(np.intp)
        # An id's own bit is moved to the top, which leaves those of the lower ids below it.
        bits = self.known.take(groups) << (~counts.ids & 31).view(np.uint32)
        rows = self.ranks.take(groups) + np.bitwise_count(bits)
        rows &= bits.view(np.int32) >> 31
        return rows, self.weighting.values(counts, self.rarities.take(rows))

    def scores(self, batch: Batch) -> Floats:
        rows, values = self._rows(batch.counts)
        sums = np.empty((len(batch), self.weights.shape[1]), np.float32)
        for message, (start, end) in enumerate(pairwise(batch.counts.bounds().tolist())):
            sums[message] = values[start:end].dot(self.weights.take(rows[start:end], axis=0))
        return sums * self.scale + self.bias

    def evidence(self, batch: Batch, words: dict[int, tuple[Field, str]]) -> list[Evidence]:
        rows, values = self._rows(batch.counts)
        ids, places = np.unique(batch.counts.ids, return_inverse=True)
        sums = np.zeros((len(ids), self.weights.shape[1]), np.float32)
        np.add.at(sums, places, self.weights[rows] * self.scale * values[:, None])
        found = zip(ids.tolist(), sums, strict=True)
        return [Evidence(*words[word], scores) for word, scores in found if word in words]

    def stored(self) -> tuple[Any, Arrays]:
        arrays = {name: value for name, value in vars(self).items() if name != "weighting"}
        return asdict(self.weighting), arrays


def linear_scorer(
    weighting: Weighting,
    ids: NDArray[Any],
    weights: NDArray[Any],
    bias: NDArray[Any],
    rarities: NDArray[Any] | None = None,
    unknown_rarity: float = 0.0,
    compact: bool = False,
) -> LinearScorer:
    """From rising `ids`, their [id, class] `weights` and their `rarities`.

    Other words add nothing to a score; with an `unknown_rarity` they add to their field's length.
    `compact` rounds the weights and rarities to 16 bits.
    """
    bits = np.zeros(1 << ID_BITS, bool)
    bits[ids] = True
    known = np.packbits(bits, bitorder="little").view("<u4")
    scale = np.ones(weights.shape[1], np.float32)
    table = np.zeros((len(ids) + 1, weights.shape[1]), np.int16 if compact else np.float32)
    if compact:
        largest = np.maximum(weights.max(axis=0, initial=1e-9), -weights.min(axis=0, initial=0))
        scale *= largest / 32767
        np.rint(weights / scale, out=table[1:], casting="unsafe")
    else:
        table[1:] = weights
    return LinearScorer(
        weighting,
        known,
        offsets(np.bitwise_count(known))[:-1].astype(np.int32),
        np.append(unknown_rarity, np.ones(len(ids)) if rarities is None else rarities).astype(
            "f2" if compact else "f4"
        ),
        table,
        scale,
        bias.astype(np.float32),
    )


def restore(meta: Any, arrays: Arrays) -> LinearScorer:
    """Undo `stored`."""
    return LinearScorer(Weighting(**meta | {"fields": tuple(meta["fields"])}), **arrays)
