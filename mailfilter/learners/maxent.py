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

_TOLERANCE = 1e-5  # Of an expected count, relative to its target.
_MAX_ROUNDS = 100
_CROWDED = 0.8  # The most that a feature may need of the events open to it. Near 1, scaling crawls.
_LEAST = 1e-12  # Stands for a probability that rounding has taken to zero or below.

_Mask = NDArray[np.bool_]


class Table(NamedTuple):
    """A number for each of some rising ids, and 0 for all others."""

    ids: Ids
    values: NDArray[np.float32]

    def of(self, ids: Ids) -> Reals:
        values = np.zeros(len(ids))
        hits, places = find(self.ids, ids)
        values[hits] = self.values[places]
        return values


def _table(ids: Ids, values: Reals, used: _Mask) -> Table:
    ids, values = ids[used], values[used]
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
    return Model(digrams, 0.0, [Table(np.zeros(0, np.uint64), np.zeros(0, np.float32))], [])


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


def _targets(counts: Reals, depth: int, discount: float) -> Reals:
    """The expected counts that the fit aims at, for features with `depth` steps of history."""
    return counts - discount * (1 + (1 - discount) * depth / (depth + 1)) * np.minimum(counts, 1)


class _Layer(NamedTuple):
    """The features of one length, and their contexts."""

    ids: Ids
    targets: Reals
    """[feature]: 0 if it is left out of the model."""
    parents: Indices
    """[feature]: its parent's place in the layer before."""
    contexts: Indices
    """[feature]: its place in the arrays below."""
    context_ids: Ids
    context_parents: Indices
    events: Reals

    def by_context(self, values: Reals) -> Reals:
        return _sums(self.contexts, values, len(self.events))

    def spare(self) -> Reals:
        """[context]: how many of its events are expected to fire none of its features."""
        return self.events - self.by_context(self.targets)


def _sums(places: Indices, values: Reals, size: int) -> Reals:
    return np.bincount(places, values, size).astype(np.float64, copy=False)


def _kept(counted: Tally, limit: int | None, above: float) -> list[_Mask]:
    """By level, the most frequent features. A child is never kept without its parent."""
    levels: list[Tally | Level] = [counted, *counted.levels]
    ids = np.concatenate([level.ids for level in levels])
    counts = np.concatenate([level.counts[0] for level in levels])
    sizes = [len(level.ids) for level in levels]
    kept = counts > above
    if limit is not None and limit < kept.sum():
        kept[np.lexsort((ids, np.repeat(range(len(sizes)), sizes), -counts))[limit:]] = False
    return np.split(kept, np.cumsum(sizes[:-1], dtype=np.intp))


def _next_layer(layer: _Layer, level: Level, kept: _Mask, depth: int, discount: float) -> _Layer:
    order = layer.ids.argsort()
    hits, places = find(layer.ids[order], level.parents)
    parents = np.empty(len(level.ids), np.intp)
    parents[hits] = order[places]
    context_parents = layer.contexts[parents]
    context_ids = layer.context_ids[context_parents] + (level.ids - level.parents)
    chosen, contexts = distinct(context_ids)
    counts = observed(level.counts)
    aims = _targets(counts, depth, discount) * (kept & (layer.targets[parents] > 0))
    events = _sums(contexts, counts, len(chosen))
    return _Layer(
        level.ids, aims, parents, contexts, context_ids[chosen], context_parents[chosen], events
    )


class _Scaling:
    """A layer's constraints, given that those of the next are met.

    A context sees its own events, and the spare ones of each longer context that ends in it. Those
    of a longer context are barred from the words that have a feature there.
    """

    def __init__(self, layer: _Layer, longer: _Layer) -> None:
        self._layer, self._longer = layer, longer
        kept = longer.targets.nonzero()[0]
        self._bars = longer.contexts[kept], longer.parents[kept]
        self._spare = longer.spare()
        self._shares = layer.targets - _sums(longer.parents, longer.targets, len(layer.ids))
        ended = _sums(longer.context_parents, longer.events, len(layer.events))
        self._own = (layer.events - ended).clip(0)

    def _open(self, draws: Reals) -> tuple[Reals, Reals]:
        """The own events and the longer contexts' draws: by context, and open to each feature."""
        contexts, parents = self._bars
        everywhere = self._own + _sums(self._longer.context_parents, draws, len(self._own))
        barred = _sums(parents, draws[contexts], len(self._shares))
        return everywhere, everywhere[self._layer.contexts] - barred

    def crowded(self) -> _Mask:
        """[feature]: whether too few events are open to it for its share."""
        return self._shares > _CROWDED * self._open(self._spare)[1]

    def solve(self) -> tuple[Reals, _Mask]:
        """Each feature's probability in its context, and whether its context failed to settle."""
        layer, (contexts, parents), spare = self._layer, self._bars, self._layer.spare()
        inside = self._shares / (layer.by_context(self._shares) + spare)[layer.contexts]
        for _ in range(_MAX_ROUNDS):
            free = 1 - _sums(contexts, inside[parents], len(self._spare))
            everywhere, available = self._open(self._spare / free.clip(_LEAST))
            scaled = self._shares / available.clip(_LEAST)
            errors = np.abs(scaled - inside) > _TOLERANCE * inside
            inside = scaled / (layer.by_context(scaled) + spare / everywhere)[layer.contexts]
            if not errors.any():
                break
        return inside, (layer.by_context(errors.astype(np.float64)) > 0)[layer.contexts]


def _scale(layer: _Layer, longer: _Layer) -> tuple[Reals, _Layer]:
    """The layer's probabilities, and the next layer less the features that contradict it.

    If "states" follows every "... united", the discounts of all those triples would have to come
    back to the pair from nowhere. The triples then say nothing that the pair doesn't, and go.
    """

    def without_children(parents: _Mask) -> _Layer:
        return longer._replace(targets=longer.targets * ~parents[longer.parents])

    longer = without_children(_Scaling(layer, longer).crowded())
    inside, unsettled = _Scaling(layer, longer).solve()
    if unsettled.any():  # A context with no longer features at all is solved exactly.
        longer = without_children(unsettled)
        inside = np.where(unsettled, layer.targets / layer.events[layer.contexts], inside)
    return inside, longer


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
    counts, root = observed(counted.counts), np.zeros(len(counted.ids), np.intp)
    aims, events = _targets(counts, 0, discount) * kept[0], counts.sum(keepdims=True)
    layer = _Layer(counted.ids, aims, root, root, np.zeros(1, np.uint64), root[:1], events)
    # The logarithm of the probability of each feature's word, given one step less of history.
    shorter = log_probabilities([digrams], counted.words)[0]
    weights, normalisers = [], []
    for depth, level in enumerate([*counted.levels, None], 1):
        if level is None:
            inside, longer = layer.targets / layer.events[layer.contexts], layer
        else:
            inside, longer = _scale(layer, _next_layer(layer, level, kept[depth], depth, discount))
        used = layer.targets > 0
        claimed = layer.by_context(np.exp2(shorter) * used)
        log_z = np.log2((1 - claimed).clip(_LEAST) / (1 - layer.by_context(inside)).clip(_LEAST))
        fitted = np.log2(inside, out=np.zeros(len(inside)), where=used)
        weights.append(_table(layer.ids, fitted - shorter + log_z[layer.contexts], used))
        normalisers.append(_table(layer.context_ids, log_z, log_z != 0))
        layer, shorter = longer, fitted[longer.parents] if level else shorter
    return Model(digrams, float(normalisers[0].values.sum()), weights, normalisers[1:])
