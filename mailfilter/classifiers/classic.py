"""Naive Bayes and the perceptron, over one bag of words for each message."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.arrayfile import Arrays
from mailfilter.classifiers import linear
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Evidence, Examples
from mailfilter.features.bags import bagged, class_totals, narrow_matrix, vocabulary
from mailfilter.features.counts import Counts, Field
from mailfilter.features.weighting import Floats, Weighting, rarity
from mailfilter.learners import bayes, perceptron

TFIDF = Weighting("log", normalised=True), True
_COUNTS = Weighting("count"), False
_WEIGHTINGS = {"bernoulli": (Weighting("binary"), False), "tfidf-bayes": TFIDF}
_BAYES = {
    "bernoulli": bayes.bernoulli,
    "multinomial": bayes.multinomial,
    "tfidf-bayes": bayes.multinomial,
    "poisson": bayes.poisson,
}


@dataclass(frozen=True)
class ClassicScorer:
    """A perceptron's score is its unit's net input less its threshold.

    For Bayes it is the inverse hyperbolic sine of the log odds: the same order, on a scale where a
    few long messages, with log odds in the thousands, can't upset calibration.
    """

    words: linear.LinearScorer
    """It has a column for each class that had examples."""
    taught: NDArray[np.bool_]
    """[class]: whether it had."""
    is_bayes: bool

    def _widened(self, scores: Floats, others: Floats | float) -> Floats:
        wide = np.empty((*scores.shape[:-1], len(self.taught)), np.float32)
        wide[:] = others
        wide[..., self.taught] = scores
        return wide

    def scores(self, batch: Batch) -> Floats:
        scores = self.words.scores(Batch(bagged(batch.counts)))
        if self.is_bayes:
            scores = np.arcsinh(bayes.log_odds(scores), dtype=np.float32)
        return self._widened(scores, scores.min(axis=1, keepdims=True, initial=0) - 1)

    def evidence(self, batch: Batch, words: dict[int, tuple[Field, str]]) -> list[Evidence]:
        found = self.words.evidence(Batch(bagged(batch.counts)), words)
        return [word._replace(scores=self._widened(word.scores, 0)) for word in found]

    def stored(self) -> tuple[Any, Arrays]:
        meta, arrays = self.words.stored()
        return {"words": meta, "taught": self.taught.tolist(), "bayes": self.is_bayes}, arrays


class Vectors(NamedTuple):
    """Training documents as a CSR matrix with a column for each word that they hold."""

    matrix: Any
    ids: NDArray[np.intp]
    rarities: Floats | None


def vectors(counts: Counts, weighting: Weighting, rare: bool) -> Vectors:
    """Weigh the documents' words, by their rarity among these documents if `rare`."""
    counts = bagged(counts)
    ids, places = vocabulary(counts)
    rarities = rarity(np.bincount(places), len(counts)) if rare else None
    values = weighting.values(counts, None if rarities is None else rarities.take(places))
    return Vectors(narrow_matrix(counts, places, values), ids, rarities)


def fit(recipe: Recipe, examples: Examples) -> ClassicScorer:
    """Learn from the examples."""
    if not examples.weights.all():
        examples = examples.take(np.flatnonzero(examples.weights))
    weighting, rare = recipe.weighted(*_WEIGHTINGS.get(recipe.learner, _COUNTS))
    matrix, ids, rarities = vectors(examples.batch.counts, weighting, rare)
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
        linear.linear_scorer(weighting, ids, weights, bias, rarities, compact=True),
        np.isin(np.arange(len(examples.classes)), classes),
        recipe.learner in _BAYES,
    )


def restore(meta: Any, arrays: Arrays) -> ClassicScorer:
    """Undo `stored`."""
    words = linear.restore(meta["words"], arrays)
    return ClassicScorer(words, np.array(meta["taught"]), meta["bayes"])
