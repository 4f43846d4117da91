"""From scores to probabilities that can be believed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

IMPOSSIBLE = -1e4
"""A logit that gives a probability of zero."""
_KNEE = 4.0  # Log odds grow ever more slowly beyond this.
_YOUNG = 5  # Examples.


def softmax(logits: NDArray[Any]) -> Doubles:
    """Each row's probabilities."""
    shares: Doubles = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def sigmoid(logits: NDArray[Any]) -> Doubles:
    """The probability that has these log odds."""
    result: Doubles = 1 / (1 + np.exp(np.minimum(-logits, 700), dtype=np.float64))
    return result


def fit_mix(
    views: NDArray[Any],
    labels: NDArray[np.intp],
    prior: Doubles,
    spread: Doubles,
    offsets: NDArray[Any] | float = 0.0,
) -> Doubles:
    """The likeliest `mix` when probabilities are `softmax(views @ mix + offsets)`.

    `views` is [example, class, view]. A normal prior keeps the mix sensible with few examples,
    with none, with one class and with no errors.
    """
    examples, precision = np.arange(len(labels)), 1 / spread**2
    flat = views.reshape(-1, len(prior))

    def assess(mix: Doubles) -> tuple[float, Doubles]:
        shares = softmax(views @ mix + offsets)
        surprise = -np.log(shares[examples, labels] + 1e-300).sum()
        return surprise + precision @ (mix - prior) ** 2 / 2, shares

    mix = prior
    loss, shares = assess(mix)
    for _ in range(30):  # Newton's method, halving any step that overshoots.
        means = np.einsum("ec,ecv->ev", shares, views)
        slope = (means - views[examples, labels]).sum(axis=0) + precision * (mix - prior)
        curve = (flat * shares.reshape(-1, 1)).T @ flat - means.T @ means + np.diag(precision)
        step = np.linalg.solve(curve, slope)
        if step @ slope < 1e-3:
            break
        while (trial := assess(mix - step))[0] > loss + 1e-9:
            step /= 2
        mix, (loss, shares) = mix - step, trial
    return mix


def fit_logistic(
    views: NDArray[Any], truths: NDArray[np.bool_], prior: Doubles, spread: Doubles
) -> Doubles:
    """The same when the probability of truth is `sigmoid(views @ mix)`, for [example, view]."""
    pairs = np.stack((np.zeros_like(views), views), axis=1)
    return fit_mix(pairs, truths.astype(np.intp), prior, spread)


def _lead(shares: Doubles) -> tuple[NDArray[np.intp], Doubles, Doubles]:
    """Each row's likeliest class, its probability, and its log odds with large ones shrunk."""
    top = shares.max(axis=1)
    odds = np.log(top / np.maximum(1 - top, 1e-12))
    return shares.argmax(axis=1), top, _KNEE * np.log1p(np.maximum(odds, 0) / _KNEE)


def fit_sharpness(shares: Doubles, labels: NDArray[np.intp], sizes: NDArray[Any]) -> Doubles:
    """For each class, the factor that makes its log odds honest when it leads.

    People sometimes file against all evidence, which a softmax cannot express, and the fewer
    examples a class has (`sizes`), the less is known of what else it resembles.
    """
    best, _, odds = _lead(shares)
    maturity = (sizes + 1) / (sizes + 1 + _YOUNG)
    views, right = (odds * maturity[best])[odds > 0, None], (best == labels)[odds > 0]
    mix = fit_logistic(views, right, np.array([1.1]), np.array([0.2]))
    sharpness: Doubles = np.clip(mix[0], 0.2, 2) * maturity
    return sharpness


def blunted(shares: Doubles, sharpness: Doubles) -> Doubles:
    """Apply `fit_sharpness`. The order of the classes stays, and so does a sum of one."""
    best, top, odds = _lead(shares)
    leading = (odds > 0) & (top < 1 - 1e-12)
    wanted = np.where(leading, sigmoid(odds * sharpness[best]), top)
    result: Doubles = shares * np.where(leading, (1 - wanted) / (1 - top + 1e-300), 1)[:, None]
    result[np.arange(len(top)), best] = wanted
    return result
