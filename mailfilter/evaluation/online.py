"""Multinomial Bayes that learns and forgets one message at a time.

At every moment it gives the probabilities that `classic.fit` would, from the messages that it has.
"""

import numpy as np

from mailfilter.classifiers import narrowing
from mailfilter.classifiers.classic import ENOUGH_WORDS, weighting_of
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Examples
from mailfilter.features.bags import bagged, vocabulary
from mailfilter.learners.bayes import log_shares
from mailfilter.learners.calibration import Doubles, softmax


def is_online(recipe: Recipe) -> bool:
    """Rarities and selections depend on all the examples at once."""
    return recipe.learner == "multinomial" and not (recipe.selection or weighting_of(recipe)[1])


class OnlineBayes:
    """Messages are named by their places among `examples`, whose labels it never sees."""

    def __init__(self, recipe: Recipe, examples: Examples) -> None:
        counts = bagged(narrowing.choose(recipe, examples, text=False)(examples.batch).counts)
        ids, self._words = vocabulary(counts)
        self._values = weighting_of(recipe)[0].values(counts)
        self._bounds = counts.bounds().tolist()
        classes = len(examples.classes)
        self._totals = np.zeros((len(ids), classes), np.float32)
        self._frequencies = np.zeros(len(ids), np.int32)
        self._sizes = np.zeros(classes)
        # For the words that are in one message or more, and then for those in two or more:
        self._vocabularies = np.zeros(2, np.intp)
        self._lengths = np.zeros((2, classes))

    def _message(self, message: int) -> tuple[np.ndarray, np.ndarray]:
        entries = slice(self._bounds[message], self._bounds[message + 1])
        return self._words[entries].astype(np.intp), self._values[entries]

    def _tally(self, words: np.ndarray, sign: int) -> None:
        counted = self._frequencies[words] > np.arange(2)[:, None]
        self._vocabularies += sign * counted.sum(axis=1)
        self._lengths += sign * (counted.astype(float) @ self._totals.take(words, axis=0))

    def change(self, message: int, label: int, sign: int) -> None:
        """Learn a message as of this class, or with a `sign` of -1, take that back."""
        words, values = self._message(message)
        self._tally(words, -1)
        self._totals[:, label][words] += sign * values
        self._frequencies[words] += sign
        self._sizes[label] += sign
        self._tally(words, 1)

    def probabilities(self, message: int) -> Doubles:
        """[class]. All are 0 until there are two classes to choose between."""
        result = np.zeros(len(self._sizes))
        if len(taught := self._sizes.nonzero()[0]) > 1:
            words, values = self._message(message)
            tier = int(self._vocabularies[1] >= ENOUGH_WORDS)
            known = self._frequencies[words] > tier
            totals = self._totals.take(words[known], axis=0)[:, taught].astype(float)
            shares = log_shares(totals, self._lengths[tier, taught], self._vocabularies[tier])
            result[taught] = softmax((values[known] @ shares + np.log(self._sizes[taught]))[None])
        return result
