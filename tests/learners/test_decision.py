from decimal import Decimal

import numpy as np
import pytest

from mailfilter.learners.decision import expected_losses


def test_a_costly_mistake_outweighs_a_likelier_class():
    losses = expected_losses(np.array([[0.2, 0.8], [0.05, 0.95]]), np.array([[0, 9], [1, 0]]))
    assert losses == pytest.approx(np.array([[0.8, 1.8], [0.95, 0.45]]))


def test_an_infinite_loss_counts_only_where_its_class_is_possible():
    losses = expected_losses(np.array([[0, 1], [1e-9, 1]]), np.array([[0, np.inf], [1, 0]]))
    assert losses.tolist() == [[1, 0], [1, np.inf]]


def test_decimals_go_beyond_floats():
    probabilities = np.array([[Decimal("1e-900"), Decimal(1)]])
    loss = np.array([[Decimal(0), Decimal("1e901")], [Decimal("inf"), Decimal(0)]])
    assert expected_losses(probabilities, loss).tolist() == [[Decimal("inf"), 10]]
