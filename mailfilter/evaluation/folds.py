"""Dividing labelled examples so that every part has the classes in their proportions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]


class Split(NamedTuple):
    """Indices of examples. Every start of `train` is a stratified sample of it."""

    train: Indices
    test: Indices


def _by_class(labels: Indices, random: np.random.Generator) -> Indices:
    shuffled = random.permutation(len(labels))
    return shuffled[labels[shuffled].argsort(kind="stable")]


def ranks(labels: Indices, random: np.random.Generator) -> Indices:
    """Each example's place in a shuffle of its class."""
    order = _by_class(labels, random)
    result = np.empty_like(order)
    result[order] = np.arange(len(order)) - labels[order].searchsorted(labels[order])
    return result


def interleaved(chosen: Indices, labels: Indices, random: np.random.Generator) -> Indices:
    """The chosen examples, shuffled so that each class is spread evenly through them."""
    own = labels[chosen]
    return chosen[(ranks(own, random) / np.bincount(own)[own]).argsort(kind="stable")]


def stratified(labels: Indices, folds: int, random: np.random.Generator) -> list[Split]:
    """Each example is tested once. The folds' sizes differ by at most one, class by class too."""
    fold_of = np.empty(len(labels), np.intp)
    fold_of[_by_class(labels, random)] = np.arange(len(labels)) % folds
    return [
        Split(
            interleaved(np.flatnonzero(fold_of != fold), labels, random),
            np.flatnonzero(fold_of == fold),
        )
        for fold in range(folds)
    ]
