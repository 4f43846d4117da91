"""A maximum-entropy (minimum-divergence) language model over a digramic reference measure.

    P(word | history) = reference(word) * 2 ** (the weights of the features fired) / Z(history)

Of all models under which each feature's expected count equals its target, this is the one that
diverges least from the reference. A target is the observed count less a discount below one:
undiscounted, the seen words would take all the probability, and any other would be impossible.

The weights are found by iterative scaling. Features nest (a pair's event also fires its last
word's feature), so a feature's own share is its target less its children's, and each level can be
scaled against the contexts of the next alone. That converges in a few rounds.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.learners.maxent_counts import Events, Ids, Level, Tally, distinct, find, observed
from mailfilter.learners.maxent_digrams import Digrams, Indices, Reals, Words, log_probabilities

DISCOUNT = 0.75
"""Taken off a word's count. Longer features lose more, which leaves their parents a share."""

_TOLERANCE = 1e-6  # Of an expected count, relative to its target.
_MAX_ROUNDS = 100  # Reached only where a tiny text has targets that cannot all be met.
_LEAST = 1e-12  # Stands for a probability that rounding has taken to zero or below.


class Table(NamedTuple):
    """A number for each of some rising ids, and 0 for all others."""

    ids: Ids
    values: NDArray[np.float32]

    def of(self, ids: Ids) -> Reals:
        values = np.zeros(len(ids))
        hits, places = find(self.ids, ids)
        values[hits] = self.values[places]
        return values


def _table(ids: Ids, values: Reals) -> Table:
    order = ids.argsort()
    return Table(ids[order], values[order].astype(np.float32))


class Model(NamedTuple):
    """All logarithms have base 2."""

    digrams: Digrams
    log_z: float
    """For the empty history."""
    weights: Sequence[Table]
    """By feature, for each length of history from 0."""
    normalisers: Sequence[Table]
    """By context, for each length of history from 1: what it adds to the shorter one's log Z."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The model as named arrays."""
        arrays: dict[str, NDArray[Any]] = {"digrams": self.digrams, "z": np.array([self.log_z])}
        for kind, tables in ("weights", self.weights), ("normalisers", self.normalisers):
            for depth, table in enumerate(tables):
                arrays[f"{kind}{depth}.ids"], arrays[f"{kind}{depth}"] = table
        return arrays


def from_arrays(arrays: dict[str, NDArray[Any]]) -> Model:
    """Undo `Model.arrays`."""

    def tables(kind: str) -> list[Table]:
        names = [f"{kind}{depth}" for depth in range(len(arrays))]
        return [Table(arrays[f"{name}.ids"], arrays[name]) for name in names if name in arrays]

    return Model(arrays["digrams"], float(arrays["z"][0]), tables("weights"), tables("normalisers"))


def reference_only(digrams: Digrams) -> Model:
    """The model without features."""
    return Model(digrams, 0.0, [_table(np.zeros(0, np.uint64), np.zeros(0))], [])


def word_surprises(models: Sequence[Model], words: Words, ids: Ids) -> Reals:
    """[model, word]: -log2 P(word | empty history)."""
    references = log_probabilities([model.digrams for model in models], words)
    for model, row in zip(models, references, strict=True):
        row += model.weights[0].of(ids) - model.log_z
    return -references


def surprises(models: Sequence[Model], events: Events) -> Reals:
    """[model, event]: -log2 P(word | history), in bits."""
    own = events.ids[: events.size]
    chosen, which = distinct(own)
    bits = word_surprises(models, events.words.take(chosen), own[chosen]).take(which, axis=1)
    for depth, (reached, ids, _) in enumerate(events.steps()):
        chosen, which = distinct(ids)
        features = ids[chosen]
        contexts = features - own[reached[chosen]]
        for model, row in zip(models, bits, strict=True):
            if depth < len(model.normalisers):
                change = model.normalisers[depth].of(contexts) - model.weights[depth + 1].of(
                    features
                )
                row[reached] += change.take(which)
    return bits


def targets(counts: Reals, depth: int, discount: float = DISCOUNT) -> Reals:
    """The expected counts that the fit aims at, for features with `depth` steps of history."""
    return counts - discount * (1 + (1 - discount) * depth / (depth + 1)) * np.minimum(counts, 1)


class _Layer(NamedTuple):
    """The features of one length that the model keeps, and their contexts."""

    ids: Ids
    targets: Reals
    parents: Indices
    """[feature]: its parent's place in the layer before."""
    contexts: Indices
    """[feature]: its place in the three arrays below."""
    context_ids: Ids
    context_parents: Indices
    spare: Reals
    """[context]: how many of its events are expected to fire none of its features."""


def _kept(counted: Tally, limit: int | None, above: float) -> list[NDArray[np.bool_]]:
    """By level, the most frequent features. A child is never kept without its parent."""
    levels: list[Tally | Level] = [counted, *counted.levels]
    ids = np.concatenate([level.ids for level in levels])
    counts = np.concatenate([level.counts[0] for level in levels])
    sizes = [len(level.ids) for level in levels]
    kept = counts > above
    if limit is not None and limit < kept.sum():
        kept[np.lexsort((ids, np.repeat(range(len(sizes)), sizes), -counts))[limit:]] = False
    return np.split(kept, np.cumsum(sizes[:-1], dtype=np.intp))


def _layers(counted: Tally, kept: list[NDArray[np.bool_]], discount: float) -> list[_Layer]:
    counts = observed(counted.counts)
    aims = targets(counts[kept[0]], 0, discount)
    root = np.zeros(len(aims), np.intp)
    spare = np.array([counts.sum() - aims.sum()])
    empty = np.zeros(1, np.uint64)
    layers = [_Layer(counted.ids[kept[0]], aims, root, root, empty, root[:1], spare)]
    # The context of every feature of the level before, kept or not, to total each context's events.
    before, before_contexts = counted.ids, np.zeros(len(counted.ids), np.uint64)
    for depth, (level, wanted) in enumerate(zip(counted.levels, kept[1:], strict=True), 1):
        if not wanted.any():
            break
        order = before.argsort()
        hits, places = find(before[order], level.parents)
        parents = np.empty(len(level.ids), np.intp)
        parents[hits] = order[places]
        context_ids = before_contexts[parents] + (level.ids - level.parents)
        chosen, contexts = distinct(context_ids)
        counts = observed(level.counts)
        events = np.bincount(contexts, counts)
        used = np.bincount(contexts[wanted], minlength=len(chosen)) > 0
        contexts = (used.cumsum() - 1)[contexts[wanted]]
        parents = (kept[depth - 1].cumsum() - 1)[parents[wanted]]
        context_parents = np.empty(used.sum(), np.intp)
        context_parents[contexts] = layers[-1].contexts[parents]
        aims = targets(counts[wanted], depth, discount)
        spare = (events[used] - np.bincount(contexts, aims)).astype(np.float64)
        named = context_ids[chosen[used]]
        layers.append(
            _Layer(level.ids[wanted], aims, parents, contexts, named, context_parents, spare)
        )
        before, before_contexts = level.ids, context_ids
    return layers


def _scale(layer: _Layer, longer: _Layer | None) -> tuple[Reals, Reals]:
    """Each feature's probability in its context, and what each context leaves to other words.

    A context sees its own events, and the spare ones of each longer context that ends in it. Those
    of a longer context cannot go to a word that has a feature there.
    """
    size, features = len(layer.spare), len(layer.ids)
    shares = layer.targets
    if longer is not None:
        shares = (shares - np.bincount(longer.parents, longer.targets, features)).clip(_LEAST)
    events = np.bincount(layer.contexts, shares, size) + layer.spare
    inside, outside = shares / events[layer.contexts], layer.spare / events
    if longer is None:
        return inside, outside
    own = (events - np.bincount(longer.context_parents, longer.spare, size)).clip(0)
    for _ in range(_MAX_ROUNDS):
        free = 1 - np.bincount(longer.contexts, inside[longer.parents])
        draws = longer.spare / free.clip(_LEAST)
        everywhere = own + np.bincount(longer.context_parents, draws, size)
        barred = np.bincount(longer.parents, draws[longer.contexts], features)
        scaled = shares / (everywhere[layer.contexts] - barred).clip(shares * 1e-3)
        outside = layer.spare / everywhere
        sums = np.bincount(layer.contexts, scaled, size) + outside
        error = np.abs(scaled / inside - 1).max()
        inside, outside = scaled / sums[layer.contexts], outside / sums
        if error < _TOLERANCE:
            break
    return inside, outside


def fit(
    counted: Tally,
    digrams: Digrams,
    limit: int | None = None,
    above: float = 0,
    discount: float = DISCOUNT,
) -> Model:
    """Fit the `limit` most frequent of the features that were seen more than `above` times."""
    kept = _kept(counted, limit, above)
    if not kept[0].any():
        return reference_only(digrams)
    layers = _layers(counted, kept, discount)
    # The logarithm of each feature's word's probability, given one step less of history.
    shorter = log_probabilities([digrams], counted.words.take(kept[0].nonzero()[0]))[0]
    weights, normalisers = [], []
    for layer, longer in zip(layers, [*layers[1:], None], strict=True):
        inside, outside = _scale(layer, longer)
        unclaimed = 1 - np.bincount(layer.contexts, np.exp2(shorter))
        log_z = np.log2(unclaimed.clip(_LEAST) / outside)
        fitted = np.log2(inside)
        weights.append(_table(layer.ids, fitted - shorter + log_z[layer.contexts]))
        normalisers.append(_table(layer.context_ids, log_z))
        if longer is not None:
            shorter = fitted[longer.parents]
    return Model(digrams, float(normalisers[0].values[0]), weights, normalisers[1:])
