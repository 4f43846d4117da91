"""What the maximum-entropy model observes: events, the features that they fire, and their counts.

An event is a word after a history of zero or more others. It fires one feature for the word alone,
and one more for each step back into its history. A feature's id is the word's hash plus a number
for each step, so the id less the word's hash is the id of the feature's context.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.learners.maxent_digrams import Indices, Reals, Words, joined

Ids = NDArray[np.uint64]

_STEP = 0xA0761D6478BD642F  # Any odd number. Changing it changes every stored feature.
_AGREEMENT = 1.5  # Less misfiles more among many folders, and more lets more spam through.
_MERGE_AT_LEAST = 1 << 20  # Rows. Merging more often costs time and saves little memory.


def step(words: Ids, depth: int) -> Ids:
    """What each word adds to an id when it stands `depth` steps back, counting from 0."""
    mixed = words ^ (words >> np.uint64(29)) ^ np.uint64(depth + 1)
    mixed *= np.uint64(pow(_STEP, depth + 1, 1 << 64))
    return mixed


class Events(NamedTuple):
    """The first `size` words are the events' own. Any others occur only in histories."""

    words: Words
    ids: Ids
    """A hash of each word, with good high bits."""
    size: int
    histories: Sequence[Indices] = ()
    """[steps back][event]: an index into `words`, or -1 where the history has ended."""

    def steps(self) -> Iterator[tuple[Indices, Ids, Ids]]:
        """For each step back: the events that go so far, their features' ids and the parents'."""
        features = self.ids[: self.size].copy()
        for depth, history in enumerate(self.histories):
            events = (history >= 0).nonzero()[0]
            parents = features[events]
            features[events] = ids = parents + step(self.ids[history[events]], depth)
            yield events, ids, parents


def distinct(ids: Ids) -> tuple[Indices, Indices]:
    """Where one copy of each id stands, and which of those each id is. Several times faster than
    sorting: ids are dropped into a hash table, and only those that collide go round again."""
    everyone = np.arange(len(ids))
    copies = everyone.copy()
    waiting, keys = everyone, ids
    while len(waiting):
        bits = len(waiting).bit_length() + 1
        slots = (keys >> np.uint64(64 - bits)).view(np.intp)
        table = np.empty(1 << bits, np.int32)
        table[slots] = waiting
        found = table.take(slots).astype(np.intp)
        if waiting is everyone:
            copies = found
        else:
            copies[waiting] = found
        collided = (ids.take(found) != ids.take(waiting)).nonzero()[0]
        waiting, keys = waiting[collided], keys[collided] * np.uint64(_STEP)
    chosen = (copies == everyone).nonzero()[0]
    everyone[chosen] = np.arange(len(chosen))
    return chosen, everyone.take(copies)


def find(known: Ids, ids: Ids) -> tuple[Indices, Indices]:
    """Which of `ids` are among the rising ids `known`, and where."""
    if not len(known):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    order = ids.argsort()  # Searching in order spares the processor's cache.
    ids = ids[order]
    places = known.searchsorted(ids)
    hits = (known.take(places, mode="clip") == ids).nonzero()[0]
    return order[hits], places[hits]


class Level(NamedTuple):
    """Distinct features with the same number of steps."""

    ids: Ids
    parents: Ids
    """The id of the feature that is one step shorter."""
    counts: Reals


class Tally(NamedTuple):
    """Distinct words, with a count of 0 for those seen only in histories, and longer features."""

    words: Words
    ids: Ids
    counts: Reals
    """[kind, feature]: its occurrences. For messages, two more kinds follow: the sum of its shares
    of each message, and the number of messages that have it."""
    levels: Sequence[Level]

    def rows(self) -> int:
        return len(self.ids) + sum(len(level.ids) for level in self.levels)


def observed(counts: Reals) -> Reals:
    """How much of each feature the model is to account for.

    Words come in bursts: one long message says less about a folder than many short ones. So each
    message weighs the same, and a feature weighs more the more messages have it.
    """
    amounts: Reals = counts[0] if len(counts) == 1 else counts[1] * counts[2] ** _AGREEMENT
    return amounts


class Messages(NamedTuple):
    """Which message each event is from, and its share of that message."""

    numbers: Indices
    shares: Reals


def messages(bounds: Indices, weights: Reals | float = 1.0) -> Messages:
    """From where each message's events start and the last one's end."""
    sizes = np.diff(bounds)
    return Messages(np.arange(len(sizes)).repeat(sizes), (weights / sizes.clip(1)).repeat(sizes))


def _counts(which: Indices, size: int, within: Messages | None, events: Indices | slice) -> Reals:
    kinds: list[NDArray[Any]] = [np.bincount(which, minlength=size)]
    if within is not None:
        pairs = within.numbers[events] << 32 | which
        pairs.sort()
        firsts = pairs[np.diff(pairs, prepend=-1).nonzero()[0]] & 0xFFFFFFFF
        kinds += np.bincount(which, within.shares[events], size), np.bincount(firsts, None, size)
    return np.array(kinds, np.float64)


def tally(events: Events, within: Messages | None = None) -> Tally:
    """Count the events' features."""
    levels = []
    for reached, ids, parents in events.steps():
        chosen, which = distinct(ids)
        counts = _counts(which, len(chosen), within, reached)
        levels.append(Level(ids[chosen], parents[chosen], counts))
    chosen, which = distinct(events.ids)
    counts = _counts(which[: events.size], len(chosen), within, slice(None))
    return Tally(events.words.take(chosen).packed(), events.ids[chosen], counts, levels)


def _summed(parts: Sequence[Tally] | Sequence[Level]) -> tuple[Indices, Ids, Reals]:
    ids = np.concatenate([part.ids for part in parts])
    chosen, which = distinct(ids)
    kinds = zip(*(part.counts for part in parts), strict=True)
    sums = [np.bincount(which, np.concatenate(kind), len(chosen)) for kind in kinds]
    return chosen, ids[chosen], np.array(sums, np.float64)


def _merged(tallies: Sequence[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    levels = []
    for depth in range(max(len(part.levels) for part in tallies)):
        parts = [part.levels[depth] for part in tallies if depth < len(part.levels)]
        chosen, ids, counts = _summed(parts)
        levels.append(Level(ids, np.concatenate([part.parents for part in parts])[chosen], counts))
    chosen, ids, counts = _summed(tallies)
    words = joined([part.words for part in tallies]).take(chosen).packed()
    return Tally(words, ids, counts, levels)


class Total:
    """A running sum of tallies, in memory that grows with the distinct features only."""

    def __init__(self) -> None:
        self._parts: list[Tally] = []
        self._unmerged = 0

    def add(self, part: Tally) -> None:
        if not len(part.ids):
            return
        self._parts.append(part)
        self._unmerged += part.rows()
        if self._unmerged > max(_MERGE_AT_LEAST, 2 * self._parts[0].rows()):
            self.sum()

    def sum(self) -> Tally:
        if not self._parts:
            none = np.zeros(0, np.intp)
            words = Words(np.zeros(1, np.uint8), none, none)
            return Tally(words, np.zeros(0, np.uint64), np.zeros((1, 0)), [])
        self._parts, self._unmerged = [_merged(self._parts)], 0
        return self._parts[0]
