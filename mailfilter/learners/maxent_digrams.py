"""The reference measure of the maximum-entropy model: words spelled by a chain of letter pairs.

A letter is a byte, and 0 is the edge of a word. `table[a, b]` is the logarithm (base 2, as
everywhere in this model) of the probability that b follows a. Every row sums to one and no word
is empty, so the probabilities of all possible words sum to one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Reals = NDArray[np.float64]
Digrams = NDArray[np.float32]

MEASURES = ("dirichlet", "maxent", "uniform")

_UNIFORM_END = 1 / 4  # The chance that a uniform word ends after each letter.
_UNIFORM_OTHERS = (
    1 / 16
)  # The share left to bytes outside its alphabet, so that none is impossible.
_PRIOR_STRENGTH = 20.0  # In letter pairs: a letter seen this often is trusted as much as the prior.
_DISCOUNT = 0.5


class Words(NamedTuple):
    """Non-empty stretches of a buffer, none with a zero byte in it or at the buffer's very end."""

    buffer: NDArray[np.uint8]
    starts: Indices
    ends: Indices

    def take(self, chosen: Indices | slice) -> "Words":
        return Words(self.buffer, self.starts[chosen], self.ends[chosen])

    def packed(self) -> "Words":
        """The same words in a buffer of their own, with one zero before, between and after them."""
        sizes = self.ends - self.starts + 1
        ends = sizes.cumsum()
        starts = ends - sizes + 1
        sources = np.repeat(self.starts - starts, sizes)
        sources += np.arange(1, len(sources) + 1)
        buffer = np.zeros(len(sources) + 1, np.uint8)
        self.buffer.take(sources, out=buffer[1:], mode="clip")
        buffer[ends] = 0
        return Words(buffer, starts, ends)

    def spelled(self) -> list[bytes]:
        return self.packed().buffer.tobytes().split(b"\0")[1:-1]


def joined(parts: Sequence[Words]) -> Words:
    """The words of all the parts, in order."""
    shifts = np.cumsum([0, *(len(part.buffer) for part in parts[:-1])])
    moved = list(zip(parts, shifts, strict=True))
    return Words(
        np.concatenate([part.buffer for part in parts]),
        np.concatenate([part.starts + shift for part, shift in moved]),
        np.concatenate([part.ends + shift for part, shift in moved]),
    )


def pairs(packed: Words) -> Indices:
    """Each letter pair of packed words, as an index into a flattened table."""
    letters = packed.buffer.astype(np.intp)
    return letters[:-1] << 8 | letters[1:]


def log_probabilities(tables: Sequence[Digrams], words: Words) -> Reals:
    """[table, word]: the logarithm of the word's probability."""
    sums = np.zeros((len(tables), len(words.starts)))
    if sums.size:
        packed = words.packed()
        letter_pairs, firsts = pairs(packed), packed.starts - 1
        for table, row in zip(tables, sums, strict=True):
            np.add.reduceat(table.take(letter_pairs).astype(np.float64), firsts, out=row)
    return sums


def _normalised(weights: Reals) -> Digrams:
    weights[0, 0] = 0
    with np.errstate(divide="ignore"):
        table: Digrams = np.log2(weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return table


def _uniform_row(alphabet: bytes) -> Reals:
    row = np.full(256, _UNIFORM_OTHERS / 255)
    row[list(alphabet)] += (1 - _UNIFORM_OTHERS) / len(alphabet)
    row *= 1 - _UNIFORM_END
    row[0] = _UNIFORM_END
    return row


def uniform(alphabet: bytes) -> Digrams:
    """Purely random words: every letter of the alphabet is as likely as any other."""
    return _normalised(np.tile(_uniform_row(alphabet), (256, 1)))


def estimate(words: Words, alphabet: bytes, measure: str, weights: Reals | None = None) -> Digrams:
    """The chain that `words` suggest, each counted once or by its weight."""
    if measure == "uniform":
        return uniform(alphabet)
    packed = words.packed()
    if weights is not None:
        weights = np.repeat(weights, packed.ends - packed.starts + 1)
    seen = np.bincount(pairs(packed), weights, 1 << 16).reshape(256, 256).astype(np.float64)
    letters = seen.sum(axis=0) + _PRIOR_STRENGTH * _uniform_row(alphabet)
    letters /= letters.sum()
    if measure == "dirichlet":
        return _normalised(seen + _PRIOR_STRENGTH * letters)
    # As near to the letters' frequencies as can be, with each seen pair at its discounted count.
    kept = seen - _DISCOUNT * np.minimum(seen, 1)
    spare = np.maximum((seen - kept).sum(axis=1, keepdims=True), _DISCOUNT)
    unseen = letters * (seen == 0)
    unseen[0, 0] = 0
    return _normalised(kept + spare * unseen / unseen.sum(axis=1, keepdims=True).clip(1e-300))
