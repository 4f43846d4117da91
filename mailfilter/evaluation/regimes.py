"""Training regimes: what a classifier is taught about each message that it has just judged.

They apply to any number of folders. A guess is a class, or `UNSURE`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mailfilter.classifiers import calibrating
from mailfilter.classifiers.calibrated import Calibrated
from mailfilter.classifiers.recipe import Recipe
from mailfilter.config.sorting import Sorting
from mailfilter.evaluation.folds import Indices
from mailfilter.evaluation.online import OnlineBayes, is_online
from mailfilter.evaluation.schedule import Schedule
from mailfilter.learners.calibration import Doubles
from mailfilter.sorting.fitting import LEAST_EXAMPLES
from mailfilter.sorting.judging import choices, costs

UNSURE = UNTAUGHT = -1
EXPIRY_DAYS = 120
_EDGE = 0.995  # A probability that rounds to 1.00.
_MOST_IMBALANCE = 2


class Day(NamedTuple):
    """How one group of messages went."""

    guesses: Indices
    trained: int
    """How many messages the classifier held at the end of it."""


class _Seen(NamedTuple):
    truth: int
    guess: int
    probability: float
    """That of the truth."""
    spam: int | None


class Regime(NamedTuple):
    """`lesson` gives the class that a message is taught as at once, if any."""

    lesson: Callable[[_Seen], int]
    mends: bool = False
    """At the day's end, each message is taught as what it really is."""
    balanced: bool = False
    expires: bool = False


def _truth_if(condition: Callable[[_Seen], bool]) -> Callable[[_Seen], int]:
    return lambda seen: seen.truth if condition(seen) else UNTAUGHT


REGIMES = {
    "perfect": Regime(lambda seen: seen.truth),
    "corrected": Regime(lambda seen: seen.guess, mends=True),
    "balanced-corrected": Regime(lambda seen: seen.guess, mends=True, balanced=True),
    "errors-and-unsures": Regime(_truth_if(lambda seen: seen.guess != seen.truth)),
    "missed-spam-and-unsures": Regime(_truth_if(lambda s: s.guess not in (s.truth, s.spam))),
    "non-edge": Regime(_truth_if(lambda s: s.guess != s.truth or s.probability < _EDGE)),
    "expiry": Regime(lambda seen: seen.truth, expires=True),
}


class _Student:
    """Multinomial Bayes learns at once. Any other learner is fitted afresh each morning."""

    def __init__(self, recipe: Recipe, plan: Schedule, balanced: bool) -> None:
        self._recipe, self._corpus, self._balanced = recipe, plan.corpus, balanced
        examples = plan.corpus.examples
        self._online = OnlineBayes(recipe, examples) if is_online(recipe) else None
        self._fitted: Calibrated | None = None
        self._is_stale = False
        self.taught = np.full(len(examples.labels), UNTAUGHT)
        self.sizes = np.zeros(len(examples.classes), np.intp)

    def _change(self, message: int, label: int, sign: int) -> None:
        self.taught[message] = label if sign > 0 else UNTAUGHT
        self.sizes[label] += sign
        self._is_stale = True
        if self._online:
            self._online.change(message, label, sign)

    def _has_room(self, label: int) -> bool:
        others = np.delete(self.sizes, label)
        usual = others[others > 0].mean() if others.any() else 1
        return not self._balanced or bool(self.sizes[label] + 1 <= _MOST_IMBALANCE * usual)

    def teach(self, message: int, label: int) -> None:
        """In place of whatever was taught about it before."""
        if (before := self.taught[message]) != label:
            if before != UNTAUGHT:
                self._change(message, before, -1)
            if label != UNTAUGHT and self._has_room(label):
                self._change(message, label, 1)

    def forecasts(self, day: Indices) -> Iterable[Doubles]:
        """Each message's probabilities, worked out as late as the learner allows."""
        if self._online:
            return map(self._online.probabilities, day.tolist())
        if np.count_nonzero(self.sizes) < 2:
            return np.zeros((len(day), len(self.sizes)))
        examples, spam = self._corpus.examples, self._corpus.spam
        if self._is_stale or not self._fitted:
            known = np.flatnonzero(self.taught != UNTAUGHT)
            taught = examples.take(known)
            taught.labels[:] = self.taught[known]
            self._fitted = calibrating.fit(self._recipe, taught, spam, taught.weights)[0]
            self._is_stale = False
        return self._fitted.forecast(examples.batch.take(day)).probabilities(spam)


def follow(
    regime: Regime, recipe: Recipe, sorting: Sorting, plan: Schedule, days: Sequence[Indices]
) -> Iterator[Day]:
    """Start from nothing, and judge each message before learning from it."""
    examples, spam = plan.corpus.examples, plan.corpus.spam
    truths = examples.labels.tolist()
    penalties = costs(sorting, examples.classes, "" if spam is None else examples.classes[spam])
    student = _Student(recipe, plan, regime.balanced)
    for day in days:
        if regime.expires:
            old = plan.groups < plan.groups[day[0]] - EXPIRY_DAYS
            for message in np.flatnonzero(old & (student.taught != UNTAUGHT)).tolist():
                student.teach(message, UNTAUGHT)
        guesses = []
        for message, forecast in zip(day.tolist(), student.forecasts(day), strict=True):
            # As at delivery, nothing is sure until there are enough examples to compare.
            is_ready = np.count_nonzero(student.sizes >= LEAST_EXAMPLES) > 1
            guesses.append(guess := choices(forecast[None], penalties)[0] if is_ready else UNSURE)
            seen = _Seen(truths[message], guess, forecast[truths[message]], spam)
            student.teach(message, regime.lesson(seen))
        for message in day.tolist() if regime.mends else ():
            student.teach(message, truths[message])
        yield Day(np.array(guesses), int(student.sizes.sum()))
