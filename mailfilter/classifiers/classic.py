"""Naive Bayes, the perceptron and the plain SVM, over one bag of words for each message."""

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
from mailfilter.learners import bayes, perceptron, svm
from mailfilter.learners.calibration import IMPOSSIBLE

ENOUGH_WORDS = 5000
"""Once this many words have been seen in two messages, Bayes leaves out those seen in only one.
They are most of the vocabulary, and the smoothing that each one gets swamps small classes."""

# That of 100 words counted once each. At 1, smoothing or a threshold would outweigh the words.
_TFIDF_LENGTH = 10.0
_SVM_COST = 4.0
_OWN_WEIGHTING = {"bernoulli": "binary", "multinomial": "counts", "poisson": "counts"}
_BAYES = {
    "bernoulli": bayes.bernoulli,
    "multinomial": bayes.multinomial,
    "tfidf-bayes": bayes.multinomial,
    "poisson": bayes.poisson,
}

_Solution = tuple[NDArray[Any], NDArray[Any]]  # [word, class] weights, and each class's bias.


@dataclass(frozen=True)
class ClassicScorer:
    """Bayes scores by log probability, and the others by net input less threshold."""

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
        return {"bag": meta, "taught": self.taught.tolist()}, arrays


def weighting_of(recipe: Recipe) -> tuple[Weighting, bool]:
    """How the recipe weighs a bag of words, and whether their rarity counts."""
    if recipe.learner == "svm":
        return recipe.weighted(Weighting("root", normalised=True))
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


def _signs(labels: NDArray[np.intp]) -> Floats:
    """[example, class]: each class against the rest."""
    return np.where(labels[:, None] == np.arange(labels.max() + 1), 1, -1).astype(np.float32)


def _bayes(name: str, matrix: Any, labels: NDArray[np.intp], worth: Floats) -> _Solution:
    sizes = np.bincount(labels, worth).astype(np.float32)
    weights, bias = _BAYES[name](class_totals(matrix, labels, worth, len(sizes)), sizes)
    # Only differences between classes matter. These are precise, and mean something to people.
    return weights - weights.mean(axis=1, keepdims=True), bias - bias.mean()


def _perceptron(name: str, matrix: Any, labels: NDArray[np.intp], worth: Floats) -> _Solution:
    # Mail comes in runs of one folder, and the last run would have the last word.
    order = np.random.default_rng(0).permutation(len(labels))
    averaged = name == "averaged-perceptron"
    signs = _signs(labels[order])
    weights, thresholds = perceptron.train(matrix[order], signs, worth[order], averaged)
    return weights, -thresholds


def _svm(name: str, matrix: Any, labels: NDArray[np.intp], worth: Floats) -> _Solution:
    columns = [svm.solve(matrix, signs, worth * _SVM_COST)[0] for signs in _signs(labels).T]
    return np.stack(columns, axis=1), np.zeros(len(columns))


def fit(recipe: Recipe, examples: Examples) -> ClassicScorer:
    """Learn from the examples."""
    if not examples.weights.all():
        examples = examples.take(np.flatnonzero(examples.weights))
    matrix, ids, rarities = _vectors(recipe, bagged(examples.batch.counts))
    classes, labels = np.unique(examples.labels, return_inverse=True)
    learn = _bayes if recipe.learner in _BAYES else _svm if recipe.learner == "svm" else _perceptron
    weights, bias = learn(recipe.learner, matrix, labels, examples.weights)
    return ClassicScorer(
        linear.linear_scorer(weighting_of(recipe)[0], ids, weights, bias, rarities, compact=True),
        np.isin(np.arange(len(examples.classes)), classes),
    )


def restore(meta: Any, arrays: Arrays) -> ClassicScorer:
    """Undo `stored`."""
    words = linear.restore(meta["bag"], arrays)
    return ClassicScorer(words, np.array(meta["taught"]))
