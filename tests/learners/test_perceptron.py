import numpy as np
import pytest
from scipy.sparse import csr_array

from mailfilter.learners import perceptron


def plain_rule(rows, signs, rates):
    """Every state that the textbook's loop goes through, with the threshold as the last weight."""
    inputs = np.column_stack((rows, -np.ones(len(rows))))
    weights, states = np.zeros((inputs.shape[1], signs.shape[1])), []
    for _ in range(100):
        mistakes = 0
        for row, wanted, rate in zip(inputs, signs, rates, strict=True):
            wrong = row @ weights * wanted <= 0
            mistakes += wrong.sum()
            states.append(weights := weights + np.outer(row, wanted * wrong * rate))
        if not mistakes:
            break
    return states


@pytest.mark.parametrize("words", [8, 600], ids=["inseparable", "separable"])
@pytest.mark.parametrize("averaged", [False, True])
def test_blocks_give_what_the_plain_rule_gives(words, averaged):
    random = np.random.default_rng(2)
    rows = random.poisson(0.3, (200, words)).astype(np.float32)
    signs = (2 * np.eye(3) - 1)[random.integers(3, size=200)].astype(np.float32)
    rates = random.integers(1, 3, 200).astype(np.float32)
    states = plain_rule(rows, signs, rates)
    assert (len(states) == 100 * 200) == (words == 8)
    found = np.vstack(perceptron.train(csr_array(rows), signs, rates, averaged))
    np.testing.assert_allclose(found, np.mean(states, 0) if averaged else states[-1], atol=0.01)


def test_learns_and():
    rows = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)
    signs = np.array([[-1], [-1], [-1], [1]], np.float32)
    weights, threshold = perceptron.train(csr_array(rows), signs, np.ones(4, np.float32), False)
    assert (weights.ravel().tolist(), threshold.tolist()) == ([3, 2], [4])
