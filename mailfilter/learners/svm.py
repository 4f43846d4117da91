"""A linear support vector machine with squared hinge loss and a cost for each example.

The examples inside the margin determine the solution, and for those it is a linear system. So each
round takes a few conjugate-gradient steps on that system, and then looks again at which examples
are inside. Most mail is far outside and costs one product a round. The result is deterministic.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_ROUNDS = 60
_STEPS = 10
_FIRST_ROUND = 300  # Examples from each side. The others join when they are found inside.
_JOINING = 1000


def solve(
    matrix: Any,
    signs: Floats,
    costs: Floats,
    *,
    freedom: Floats | None = None,
    start: Floats | None = None,
    tolerance: float = 0.05,
) -> tuple[Floats, Floats, Floats]:
    """Minimise Σ w²/freedom/2 + Σ cost·max(0, 1 - sign·w·x)² over the rows x of a CSR matrix.

    An example of no cost is scored but not learned from. Returns w, each row's score, and each
    row's share in w, which can be the `start` of a similar problem. `tolerance` bounds the root
    mean square error in the margins.
    """
    used = costs > 0
    slack = np.divide(0.5, costs, out=np.zeros_like(costs), where=used)
    if start is None or not start.any():
        shares = np.zeros_like(costs)
        sides = (np.flatnonzero(used & (signs == sign)) for sign in (-1, 1))
        inside = np.concatenate([side[:: -(len(side) // _FIRST_ROUND + 1)] for side in sides])
    else:
        shares = np.where(used, start, 0)
        inside = np.flatnonzero(shares)
    for _ in range(_ROUNDS):
        rows = matrix[inside]
        part, weights = _descend(rows, freedom, signs[inside], slack[inside], shares[inside])
        scores = matrix @ weights
        shares = np.zeros_like(costs)
        shares[inside] = part
        # At the optimum, slack times share is what each example's margin lacks.
        lack = np.maximum(1 - signs * scores, 0) * used
        # Very many examples lie just inside the margin, and would hardly move it.
        lack[(shares == 0) & (lack < 2 * tolerance)] = 0
        error = lack - slack * shares * signs
        if error @ error <= tolerance**2 * len(inside):
            break
        shares[shares * signs < 0] = 0
        # An early solution is rough, and most of the examples that it fails won't matter later.
        kept, joining = np.flatnonzero(shares), np.flatnonzero((lack > 0) & (shares == 0))
        room = max(len(kept) // 2, _JOINING)
        inside = np.sort(np.append(kept, joining[:: len(joining) // room + 1]))
    return weights, scores, shares


def _descend(
    rows: Any, freedom: Floats | None, signs: Floats, slack: Floats, shares: Floats
) -> tuple[Floats, Floats]:
    """Conjugate gradients on rows·w + slack·shares = signs. Gives the shares and w."""
    columns = rows.T

    def weights_of(shares: Floats) -> Floats:
        weights: Floats = columns @ shares
        return weights if freedom is None else np.multiply(weights, freedom, out=weights)

    weights = weights_of(shares)
    residual = signs - slack * shares - rows @ weights
    lengths: Floats | float = 1.0  # About that of a row.
    if freedom is not None:
        lengths = type(rows)((rows.data**2, rows.indices, rows.indptr), rows.shape) @ freedom
    scale = 1 / (lengths + slack)
    direction = residual * scale
    size = residual @ direction
    for _ in range(_STEPS):
        if size < 1e-10:
            break
        change = rows @ weights_of(direction) + slack * direction
        step = size / (direction @ change)
        shares += step * direction
        residual -= step * change
        size, last = residual @ (residual * scale), size
        direction = residual * scale + size / last * direction
    return shares, weights_of(shares)
