"""From counts to the values that a learner sees."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mailfilter.features.counts import FIELDS, ID_BITS, Counts, offsets

Floats = NDArray[np.float32]

_TIMES = np.arange(256, dtype=np.float32)
_FREQUENCIES = {
    "binary": np.minimum(_TIMES, 1),
    "count": _TIMES,
    "root": np.sqrt(_TIMES),
    "log": 1 + np.log(np.maximum(_TIMES, 1)),
    "damped": 1 + np.log(np.maximum(_TIMES, 1)) / 4,
}


@dataclass(frozen=True)
class Weighting:
    """A word's value is its frequency, times its rarity, times its field's weight."""

    frequency: Literal["binary", "count", "root", "log", "damped"] = "log"
    fields: tuple[float, ...] = (1.0,) * FIELDS
    normalised: bool = False
    """Whether each field is scaled so that its Euclidean length is its weight."""

    def values(self, counts: Counts, rarities: Floats | None = None) -> Floats:
        """One for each of `counts.ids`, as `rarities` has."""
        values: Floats = _FREQUENCIES[self.frequency].take(counts.times)
        if rarities is not None:
            values *= rarities
        sizes = counts.sizes.ravel()
        filled = sizes.nonzero()[0]
        sizes = sizes[filled]
        scales = np.array(self.fields, np.float32)[filled % FIELDS]
        if self.normalised and len(values):
            squares = np.add.reduceat(values * values, offsets(sizes)[:-1])
            scales /= np.sqrt(squares + np.float32(1e-12))
        values *= scales.repeat(sizes)
        return values


def document_frequencies(counts: Counts) -> NDArray[np.intp]:
    """For every possible id, how many fields of the documents hold it."""
    return np.bincount(counts.ids, minlength=1 << ID_BITS)


def rarity(frequencies: NDArray[np.intp] | int, documents: int) -> Floats:
    """Smoothed inverse document frequency."""
    ratio = np.float32(documents + 1) / (np.asarray(frequencies, np.float32) + 1)
    result: Floats = np.log(np.maximum(ratio, 1)) + 1
    return result
