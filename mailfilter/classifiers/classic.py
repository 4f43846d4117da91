"""Naive Bayes and the perceptron, over one bag of words for each message."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.arrayfile import Arrays
from mailfilter.classifiers import linear
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Evidence, Examples
from mailfilter.features.bags import bagged, class_totals, filtered, narrow_matrix, vocabulary
from mailfilter.features.counts import FIELDS, Counts, Field
from mailfilter.features.weighting import Floats, Weighting, rarity
from mailfilter.learners import bayes, perceptron
from mailfilter.learners.calibration import IMPOSSIBLE

ENOUGH_WORDS = 5000
"""Once this many words have been seen in two messages, Bayes leaves out those seen in only one.
They are most of the vocabulary, and the smoothing that each one gets swamps small classes."""

_TFIDF_LENGTH = 10.0  # That of 100 words counted once each. At 1, smoothing outweighs the data.
_OWN_WEIGHTING = {"bernoulli": "binary", "multinomial": "counts", "poisson": "counts"}
_BAYES = {
    "bernoulli": bayes.bernoulli,
    "multinomial": bayes.multinomial,
    "tfidf-bayes": bayes.multinomial,
    "poisson": bayes.poisson,
}


@dataclass(frozen=True)
class ClassicScorer:
    """Bayes scores by log probability; a perceptron's unit by net input less threshold."""

    words: linear.LinearScorer
    """It has a column for each class that had examples."""
    taught: NDArray[np.bool_]
    """[class]: whether it had."""

    def _widened(self, scores: Floats, others: Floats | float) -> Floats:
        wide = np.empty((*scores.shape[:-1], len(self.taught)), np.float32)
        wide[:] = others
        wide[..., self.taught] = scores
        return wide

    def scores(self, batch: Batch) -> Floats:
        scores = self.words.scores(Batch(bagged(batch.counts)))
        return self._widened(scores, scores.min(axis=1, keepdims=True, initial=0) + IMPOSSIBLE)

    def evidence(self, batch: Batch, words: dict[int, tuple[Field, str]]) -> list[Evidence]:
        found = self.words.evidence(Batch(bagged(batch.counts)), words)
        return [word._replace(scores=self._widened(word.scores, 0)) for word in found]

    def stored(self) -> tuple[Any, Arrays]:
        meta, arrays = self.words.stored()
        return {"words": meta, "taught": self.taught.tolist()}, arrays


def weighting_of(recipe: Recipe) -> tuple[Weighting, bool]:
    """How the recipe weighs a bag of words, and whether their rarity counts."""
    name = recipe.weighting or _OWN_WEIGHTING.get(recipe.learner, "tfidf")
    length = _TFIDF_LENGTH if name == "tfidf" else 1.0
    return replace(recipe, weighting=name).weighted(Weighting(fields=(length,) * FIELDS))


def _vectors(recipe: Recipe, counts: Counts) -> tuple[Any, NDArray[np.intp], Floats | None]:
    """A CSR matrix with a column for each word that is learned, their ids and their rarities."""
    ids, places = vocabulary(counts)
    frequencies = np.bincount(places)
    repeated = frequencies > 1
    if recipe.learner in _BAYES and not recipe.selection and repeated.sum() >= ENOUGH_WORDS:
        counts, frequencies = filtered(counts, repeated.take(places)), frequencies[repeated]
        ids, places = vocabulary(counts)
    weighting, rare = weighting_of(recipe)
    rarities = rarity(frequencies, len(counts)) if rare else None
    values = weighting.values(counts, None if rarities is None else rarities.take(places))
    return narrow_matrix(counts, places, values), ids, rarities


def fit(recipe: Recipe, examples: Examples) -> ClassicScorer:
    """Learn from the examples."""
    if not examples.weights.all():
        examples = examples.take(np.flatnonzero(examples.weights))
    matrix, ids, rarities = _vectors(recipe, bagged(examples.batch.counts))
    classes, labels = np.unique(examples.labels, return_inverse=True)
    if recipe.learner in _BAYES:
        totals = class_totals(matrix, labels, examples.weights, len(classes))
        sizes = np.bincount(labels, examples.weights).astype(np.float32)
        weights, bias = _BAYES[recipe.learner](totals, sizes)
        # Only differences between classes matter. These are precise, and mean something to people.
        weights -= weights.mean(axis=1, keepdims=True)
        bias = bias - bias.mean()
    else:
        # Mail comes in runs of one folder, and the last run would have the last word.
        order = np.random.default_rng(0).permutation(len(labels))
        signs = np.where(labels[order, None] == np.arange(len(classes)), 1, -1).astype(np.float32)
        averaged = recipe.learner == "averaged-perceptron"
        weights, bias = perceptron.train(matrix[order], signs, examples.weights[order], averaged)
        bias = -bias
    return ClassicScorer(
        linear.linear_scorer(weighting_of(recipe)[0], ids, weights, bias, rarities, compact=True),
        np.isin(np.arange(len(examples.classes)), classes),
    )


def restore(meta: Any, arrays: Arrays) -> ClassicScorer:
    """Undo `stored`."""
    words = linear.restore(meta["words"], arrays)
    return ClassicScorer(words, np.array(meta["taught"]))
