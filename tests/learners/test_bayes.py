import numpy as np
import pytest
from scipy.stats import poisson
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from mailfilter.learners import bayes
from mailfilter.learners.calibration import softmax

RANDOM = np.random.default_rng(1)
COUNTS = RANDOM.poisson(0.6, (60, 25)).astype(float)
LABELS = RANDOM.integers(3, size=60)


def scores(variant, matrix):
    totals = matrix.T @ np.eye(3)[LABELS]
    weights, bias = variant(totals, np.bincount(LABELS).astype(float))
    return matrix @ weights + bias


@pytest.mark.parametrize(
    ("variant", "oracle", "matrix"),
    [
        (bayes.bernoulli, BernoulliNB, np.sign(COUNTS)),
        (bayes.multinomial, MultinomialNB, COUNTS),
        (bayes.multinomial, MultinomialNB, COUNTS * RANDOM.random(25)),
    ],
)
def test_agrees_with_scikit_learn(variant, oracle, matrix):
    expected = oracle().fit(matrix, LABELS).predict_joint_log_proba(matrix)
    np.testing.assert_allclose(scores(variant, matrix), expected)


def test_poisson_is_a_product_of_poisson_distributions():
    logs = []
    for label in range(3):
        own = COUNTS[label == LABELS]
        rates = (own.sum(axis=0) + 1) / (len(own) + 1)
        logs.append(poisson.logpmf(COUNTS, rates).sum(axis=1) + np.log(len(own) / 60))
    np.testing.assert_allclose(softmax(scores(bayes.poisson, COUNTS)), softmax(np.transpose(logs)))
