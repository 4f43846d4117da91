"""The user's latest moves, each of which decides near-identical mail from the same sender.

One correction cannot outweigh many older examples in a linear model, and users expect it to.
"""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.features.counts import Counts, Field

MOST = 500
_SKETCH = 48  # Ids are hashes, so a text's smallest ones are a random sample of its words.
_NONE = np.iinfo(np.int32).max
_PARTS = ((Field.LEAD, Field.TEXT), (Field.SUBJECT,))
_PART_WEIGHTS = (0.7, 0.3)
# Under the same subject a third of the words must be shared, and under another nearly all.
_NEAR = 0.53
_RIVALS = 30
_SUPERSEDED_SECONDS = 30 * 86_400


def sketch(counts: Counts) -> NDArray[np.int32]:
    """[part, sample] for one message."""
    starts, ids = [0, *accumulate(counts.sizes[0].tolist())], counts.ids.tolist()
    result = np.full((len(_PARTS), _SKETCH), _NONE, np.int32)
    for row, part in zip(result, _PARTS, strict=True):
        smallest = sorted(set(ids[starts[part[0]] : starts[part[-1] + 1]]))[:_SKETCH]
        row[: len(smallest)] = smallest
    return result


def _is_near(sketches: NDArray[np.int32], other: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Compares each of several sketches with one, by the share of words in common."""
    both = np.concatenate((sketches, np.broadcast_to(other, sketches.shape)), axis=2)
    both.sort(axis=2)
    sampled = (both <= np.minimum(sketches[:, :, -1:], other[:, -1:])) & (both != _NONE)
    shared = ((both[:, :, 1:] == both[:, :, :-1]) & sampled[:, :, 1:]).sum(axis=2)
    union = sampled.sum(axis=2) - shared
    weights = (union > 0) * np.array(_PART_WEIGHTS)  # A part that both lack says nothing.
    likeness = (shared / np.maximum(union, 1) * weights).sum(axis=1)
    near: NDArray[np.bool_] = likeness > _NEAR * weights.sum(axis=1)
    return near


@dataclass(frozen=True)
class Precedents:
    """Oldest first."""

    senders: NDArray[np.uint64]
    labels: NDArray[np.int32]
    sketches: NDArray[np.int32]

    def find(self, sender: int, counts: Counts, message: int) -> int | None:
        """The class of the latest precedent for one of the messages in `counts`, if any."""
        same = np.flatnonzero(self.senders == np.uint64(sender))
        if not len(same):
            return None
        near = same[_is_near(self.sketches[same], sketch(counts.take([message])))]
        return int(self.labels[near[-1]]) if len(near) else None


def gather(
    counts: Counts,
    senders: NDArray[np.uint64],
    labels: NDArray[Any],
    times: NDArray[np.float64],
    corrected: NDArray[np.bool_],
    moved: NDArray[np.bool_],
    settled: NDArray[np.bool_],
    inbox: int | None,
) -> Precedents:
    """From examples, oldest first.

    A move counts unless mail just like it has `settled` elsewhere, for then the user has no single
    place for it. Older mail that was merely left in the `inbox` class is no such rival. A
    correction yields only to much later mail, as when last year's is swept into its own folder.
    """
    bounds = counts.bounds()

    @cache
    def sketch_of(row: int) -> NDArray[np.int32]:
        words = slice(bounds[row], bounds[row + 1])
        return sketch(Counts(counts.sizes[row : row + 1], counts.ids[words], counts.times[words]))

    def is_contested(row: int) -> bool:
        rivals = np.flatnonzero((senders == senders[row]) & settled & (labels != labels[row]))
        if corrected[row]:
            rivals = rivals[(times[rivals] > times[row] + _SUPERSEDED_SECONDS) & (times[row] > 0)]
        else:
            rivals = rivals[(labels[rivals] != inbox) | (rivals > row)]
        found = [sketch_of(rival) for rival in rivals[-_RIVALS:]]
        return bool(found) and bool(_is_near(np.array(found), sketch_of(row)).any())

    kinds = (np.flatnonzero(moved & (senders != 0) & kind) for kind in (corrected, ~corrected))
    rows = sorted(row for kind in kinds for row in kind[-MOST:] if not is_contested(row))
    sketches = np.array(list(map(sketch_of, rows)), np.int32).reshape(-1, len(_PARTS), _SKETCH)
    return Precedents(senders[rows], labels[rows].astype(np.int32), sketches)
