"""k nearest neighbours and a small neural network, from scikit-learn, for comparison only."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from mailfilter.classifiers import narrowing
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Examples
from mailfilter.features.bags import bagged, vocabulary
from mailfilter.features.weighting import Floats, Weighting, document_frequencies, rarity

NEIGHBOURS = 5
HIDDEN_UNITS = 64
EPOCHS = 20
_LEAST_STEPS = 200  # A small training set needs more epochs for as many updates.
_STEP_EXAMPLES = 200


@dataclass(frozen=True)
class _Vectoriser:
    weighting: Weighting
    ids: NDArray[np.intp]
    rarities: Floats | None
    """[id]"""

    def __call__(self, batch: Batch) -> Any:
        counts = bagged(batch.counts)
        rarities = None if self.rarities is None else self.rarities[counts.ids]
        return counts.matrix(self.weighting.values(counts, rarities))[:, self.ids]


def _estimator(name: str, examples: int, seed: int) -> Any:
    if name == "knn":
        return KNeighborsClassifier(min(NEIGHBOURS, examples), weights="distance", metric="cosine")
    step = min(_STEP_EXAMPLES, examples)
    epochs = max(EPOCHS, _LEAST_STEPS * step // examples)
    return MLPClassifier((HIDDEN_UNITS,), batch_size=step, max_iter=epochs, random_state=seed)


def fit(recipe: Recipe, examples: Examples, seed: int) -> Callable[[Batch], NDArray[np.intp]]:
    """A function from messages to their labels."""
    if recipe.learner == "neural" and not recipe.selection:
        # Each step updates every weight, which a whole vocabulary makes far too slow.
        recipe = replace(recipe, selection="chi-square")
    sieve = narrowing.choose(recipe, examples, text=False)
    batch = sieve(examples.batch)
    counts = bagged(batch.counts)
    weighting, rare = recipe.weighted(Weighting("log", normalised=True))
    rarities = rarity(document_frequencies(counts), len(counts)) if rare else None
    # With no words at all, scikit-learn still wants a column.
    vectors = _Vectoriser(weighting, np.union1d(vocabulary(counts)[0], [0]), rarities)
    estimator = _estimator(recipe.learner, len(counts), seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(vectors(batch), examples.labels)
    return lambda messages: np.asarray(estimator.predict(vectors(sieve(messages))))
