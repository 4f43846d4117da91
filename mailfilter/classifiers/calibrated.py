"""A scorer whose scores become probabilities, in two stages: spam or not, and then which folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mailfilter.classifiers.scorer import Batch, Scorer
from mailfilter.features.weighting import Floats
from mailfilter.learners.calibration import IMPOSSIBLE, Doubles, blunted, sigmoid, softmax


class Forecast(NamedTuple):
    """What is believed of several messages."""

    spam_odds: Doubles
    """[message]: the log odds that it is spam."""
    shares: Doubles
    """[message, class]: the probabilities if it is not spam."""
    familiarity: Doubles
    """[message]: the score of its likeliest folder, which is low for mail unlike any known."""

    def probabilities(self, spam: int | None) -> Doubles:
        """[message, class], where `spam` is the class of spam."""
        if spam is None:
            return self.shares
        result: Doubles = self.shares * sigmoid(-self.spam_odds)[:, None]
        result[:, spam] = sigmoid(self.spam_odds)
        return result


def margins(scores: Floats, spam: int | None) -> Doubles:
    """Each folder's score against the best folder's, and spam's too, with large gaps shrunk.

    Naive Bayes, say, gives a long message gaps in the thousands, and is no surer for it.
    """
    folders = scores if spam is None else np.delete(scores, spam, axis=1)
    result: Doubles = np.arcsinh(scores - folders.max(axis=1, keepdims=True), dtype=np.float64)
    return result


@dataclass(frozen=True)
class Calibration:
    """How to read a scorer's scores."""

    spam: int | None
    sharpness: Sequence[float] = ()
    """For each class, once it is known."""
    slopes: tuple[float, float, float] | None = None
    """For a scorer that gives no logits itself: the factor for folders' `margins`, then the factor
    and the offset for that of spam."""
    spam_trust: float = 1.0
    """The factor for log odds that favour spam."""

    def forecast(self, scores: Floats) -> Forecast:
        logits = scores.astype(np.float64)
        if self.slopes:
            logits = margins(scores, self.spam)
        if self.spam is None:
            spam_odds = np.full(len(scores), IMPOSSIBLE)
        else:
            spam_odds = logits[:, self.spam].copy()
            logits[:, self.spam] = -np.inf
        if self.slopes:
            logits *= self.slopes[0]
            if self.spam is not None:
                spam_odds = spam_odds * self.slopes[1] + self.slopes[2]
        if self.spam_trust < 1:
            spam_odds = np.minimum(spam_odds, spam_odds * self.spam_trust)
        shares = softmax(logits)
        if self.sharpness and shares.shape[1] > 1 + (self.spam is not None):
            shares = blunted(shares, np.array(self.sharpness))
        return Forecast(spam_odds, shares, logits.max(axis=1))


@dataclass(frozen=True)
class Calibrated:
    """A scorer with its calibration."""

    scorer: Scorer
    calibration: Calibration

    def forecast(self, batch: Batch) -> Forecast:
        return self.calibration.forecast(self.scorer.scores(batch))
