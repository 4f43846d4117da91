"""The perceptron: a unit for each class, which should fire for that class's examples alone.

The result is that of the plain rule, applied to one example after another. But examples are scored
a block at a time, and a mistake's effect on the rest of its block comes from their dot products,
so the interpreter works once per mistake and not once per example.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

MAX_EPOCHS = 100
_BLOCK = 96  # Dot products grow with its square, and the overhead of scoring with its inverse.


def train(matrix: Any, signs: Floats, rates: Floats, averaged: bool) -> tuple[Floats, Floats]:
    """The [word, unit] weights and each unit's threshold, from the rows of a CSR matrix in order.

    `signs[example, unit]` is 1 where the unit should fire and -1 where not. `rates` are the
    examples' learning rates. Training ends after an epoch without a mistake, or `MAX_EPOCHS`.
    With `averaged`, the result is the mean over the weights that followed each example.
    """
    size, units = signs.shape
    weights = np.zeros((matrix.shape[1], units), np.float32)
    thresholds = np.zeros(units, np.float32)
    # For each example, the sum of its corrections, each times the number of steps that lacked it.
    lateness = np.zeros_like(signs)
    corrections = signs * rates[:, None]
    blocks = [(start, matrix[start : start + _BLOCK]) for start in range(0, size, _BLOCK)]
    # A threshold is a weight on a constant input of -1.
    products = [(block @ block.T).toarray() + 1 for _, block in blocks]
    bounds, words, values = matrix.indptr.tolist(), matrix.indices.astype(np.intp), matrix.data
    steps = 0
    for _ in range(MAX_EPOCHS):
        settled = True
        for (start, block), dots in zip(blocks, products, strict=True):
            wanted = signs[start : start + _BLOCK]
            margins = (block @ weights - thresholds) * wanted
            row = 0
            while row < len(margins):
                wrong = margins[row:] <= 0
                skipped, unit = divmod(int(wrong.argmax()), units)
                if not wrong[skipped, unit]:
                    break
                settled = False
                row += skipped
                example = start + row
                entries = slice(bounds[example], bounds[example + 1])
                for unit in wrong[skipped].nonzero()[0].tolist():
                    change = corrections[example, unit]
                    weights[:, unit][words[entries]] += change * values[entries]
                    thresholds[unit] -= change
                    margins[:, unit] += change * dots[row] * wanted[:, unit]
                    lateness[example, unit] += change * (steps + example)
                row += 1
        steps += size
        if settled:
            break
    if averaged:
        weights -= matrix.T @ (lateness / steps)
        thresholds += lateness.sum(axis=0) / steps
    return weights, thresholds
