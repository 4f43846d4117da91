"""Decisions of least expected loss."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def expected_losses(probabilities: NDArray[Any], loss: NDArray[Any]) -> NDArray[Any]:
    """[n, choice], from [n, true class] probabilities and a [true class, choice] matrix.

    The best choice has the least. An infinite loss costs nothing where its class is impossible.
    Arrays of `Decimal` work too, for numbers beyond the range of a float.
    """
    infinite = loss == np.inf
    losses: NDArray[Any] = probabilities @ np.where(infinite, 0, loss)
    if infinite.any():
        losses = np.where((probabilities > 0) @ infinite, loss[infinite][0], losses)
    return losses
