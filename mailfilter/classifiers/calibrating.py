"""Fitting a classifier together with its calibration.

The newest mail is held out in a few blocks, each scored by what the mail before it teaches, as it
would have been on arrival. Those scores fix the calibration and show how well we can expect to do.
"""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.classifiers import default, registry
from mailfilter.classifiers.calibrated import Calibrated, Calibration, Forecast, margins
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Examples
from mailfilter.features.weighting import Floats
from mailfilter.learners.calibration import (
    IMPOSSIBLE,
    Doubles,
    fit_logistic,
    fit_mix,
    fit_sharpness,
)

_HELD_OUT_SHARE = 0.3
_MOST_HELD_OUT = 2000
# A block is at most this share of all, since its last message is judged without the rest of it.
_BLOCK_SHARE = 0.1
_ENOUGH_GOOD_MAIL = 170


class HeldOut(NamedTuple):
    """The last `len(known)` examples, as they were forecast."""

    forecast: Forecast
    known: NDArray[np.bool_]
    """Whether its class had any example at the time."""


class _Blocks:
    def __init__(self, examples: Examples, spam: int | None, spam_weights: Floats) -> None:
        total, classes = len(examples.labels), len(examples.classes)
        held = min(int(total * _HELD_OUT_SHARE), _MOST_HELD_OUT)
        blocks = int(np.ceil(held / (total * _BLOCK_SHARE) - 1e-6))
        self.first = total - held
        self.bounds = list(pairwise(np.linspace(self.first, total, blocks + 1).astype(int)))
        self.labels = examples.labels[self.first :]
        counted = np.where(examples.labels == spam, spam_weights, examples.weights) > 0
        # [held-out example, class]: whether the class could have been chosen.
        self.open = np.zeros((held, classes), bool)
        for start, end in self.bounds:
            earlier = examples.labels[:start][counted[:start]]
            self.open[start - self.first : end - self.first, earlier] = True
        self.known = self.open[np.arange(held), self.labels]
        self.is_spam = self.labels == spam
        self.for_folders = self.known & ~self.is_spam & counted[self.first :]
        self.for_spam = spam_weights[self.first :] > 0
        if spam is not None:
            self.for_spam &= self.open[:, spam] & (self.open.sum(axis=1) > 1)
        self.closed = np.where(self.open & (np.arange(classes) != spam), 0, IMPOSSIBLE)

    def mix(self, views: Floats, prior: Doubles, spread: Doubles) -> Doubles:
        used = self.for_folders
        return fit_mix(views[used], self.labels[used], prior, spread, self.closed[used])

    def spam_mix(self, scores: Floats, prior: Doubles, spread: Doubles) -> Doubles:
        views = np.stack((scores, np.ones_like(scores)), axis=1)[self.for_spam]
        return fit_logistic(views, self.is_spam[self.for_spam], prior, spread)


def fit(
    recipe: Recipe, examples: Examples, spam: int | None, spam_weights: Floats, breadth: float = 1
) -> tuple[Calibrated, HeldOut]:
    """`examples.weights` count in the choice of a folder, and `spam_weights` in spam or not.

    A `breadth` below 1 says that the good examples show only a part of what good mail is like.
    """
    blocks = _Blocks(examples, spam, spam_weights)
    fitter = _fit_default if registry.is_default(recipe, examples) else _fit_any
    fitted, scores = fitter(recipe, examples, spam, spam_weights, blocks)
    shares = fitted.calibration.forecast(scores).shares
    sizes = np.bincount(examples.labels[examples.weights > 0], minlength=len(examples.classes))
    used = blocks.for_folders & ((blocks.closed == 0).sum(axis=1) > 1)
    sharpness = fit_sharpness(shares[used], blocks.labels[used], sizes)
    calibration = replace(
        fitted.calibration,
        sharpness=sharpness.tolist(),
        spam_trust=min(_spam_trust(examples.labels == spam, spam_weights), breadth),
    )
    held_out = HeldOut(calibration.forecast(scores), blocks.known)
    return Calibrated(fitted.scorer, calibration), held_out


def _spam_trust(is_spam: NDArray[np.bool_], weights: Floats) -> float:
    """With much spam and little good mail, any new kind of good mail looks like spam.

    Held-out mail cannot show that, since it is of the kinds that are known.
    """
    worth = np.minimum(weights * 10, 1)
    spam, good = float(worth[is_spam].sum()), float(worth[~is_spam].sum()) + 1
    excess = math.log(max(spam / good / 2, 1))
    return max(1 / (1 + excess * (_ENOUGH_GOOD_MAIL / good) ** 2), 0.25)


def _fit_default(
    recipe: Recipe, examples: Examples, spam: int | None, spam_weights: Floats, blocks: _Blocks
) -> tuple[Calibrated, Floats]:
    fitting = default.Fitting(recipe, examples, spam, spam_weights)
    views = np.zeros((*blocks.open.shape, len(default.MIX)), np.float32)
    spam_scores = np.zeros(len(views), np.float32)
    for start, end in blocks.bounds:
        block = slice(start - blocks.first, end - blocks.first)
        views[block] = fitting.folder_views(start, end)
        if spam is not None:
            spam_scores[block] = fitting.spam_scores(start, end)
    mix = blocks.mix(views, default.MIX, default.MIX_SPREAD)
    spam_mix = blocks.spam_mix(spam_scores, default.SPAM_MIX, default.SPAM_SPREAD)
    scores = (views @ mix + blocks.closed).astype(np.float32)
    if spam is not None:
        odds = spam_scores * spam_mix[0] + spam_mix[1]
        scores[:, spam] = np.where(blocks.open[:, spam], odds, IMPOSSIBLE)
    return Calibrated(fitting.scorer(mix, spam_mix), Calibration(spam)), scores


def _fit_any(
    recipe: Recipe, examples: Examples, spam: int | None, spam_weights: Floats, blocks: _Blocks
) -> tuple[Calibrated, Floats]:
    # With one stage, an example teaches both things or neither. Trash must not become good mail.
    good_weights = (
        examples.weights if spam is None else np.minimum(examples.weights, spam_weights * 10)
    )
    weights = np.where(examples.labels == spam, spam_weights, good_weights)
    examples = replace(examples, weights=weights)
    counted = np.flatnonzero(weights)
    scores = np.zeros(blocks.open.shape, np.float32)
    for start, end in blocks.bounds:
        if len(earlier := counted[counted < start]):
            scorer = registry.fit(recipe, examples.take(earlier))
            block = examples.batch.take(np.arange(start, end))
            scores[start - blocks.first : end - blocks.first] = scorer.scores(block)
    gaps = margins(scores, spam).astype(np.float32)
    # Nothing is known of this learner's scale, so with no evidence it stays unsure.
    slope = blocks.mix(gaps[:, :, None], np.zeros(1), np.full(1, 2.0))[0]
    spam_gaps = gaps[:, spam or 0]
    spam_slope, offset = blocks.spam_mix(spam_gaps, np.zeros(2), np.array([2.0, 0.5])).tolist()
    slopes = (max(float(slope), 1e-3), max(spam_slope, 1e-3), offset)
    scorer = registry.fit(recipe, examples.take(counted))
    return Calibrated(scorer, Calibration(spam, slopes=slopes)), scores
