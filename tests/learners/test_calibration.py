import numpy as np
import pytest

from mailfilter.learners.calibration import blunted, fit_logistic, fit_mix, fit_sharpness, softmax


def drawn(random, probabilities):
    return (probabilities.cumsum(axis=1) < random.random((len(probabilities), 1))).sum(axis=1)


def test_the_true_mix_is_found():
    random = np.random.default_rng(1)
    views, true = random.normal(size=(5000, 4, 2)), np.array([2.0, -0.5])
    labels = drawn(random, softmax(views @ true))
    assert fit_mix(views, labels, np.zeros(2), np.full(2, 9.0)) == pytest.approx(true, abs=0.1)


@pytest.mark.parametrize("scores", [[], [1.0] * 200, [1.0, -1.0] * 100])
def test_no_examples_one_class_or_no_errors_stay_near_the_prior(scores):
    scores = np.array(scores)
    (slope,) = fit_logistic(scores[:, None], scores > 0, np.array([5.0]), np.ones(1))
    assert 5 <= slope < 6


def test_blunting_makes_overconfident_probabilities_honest():
    random = np.random.default_rng(2)
    shares = softmax(random.normal(size=(8000, 5)) * 5)
    labels = drawn(random, 0.9 * shares + 0.1 / 5)  # A tenth is filed at random.
    honest = blunted(shares, fit_sharpness(shares, labels, np.bincount(labels)))
    sure = honest.max(axis=1) > 0.85
    right = honest.argmax(axis=1) == labels
    assert right[sure].mean() == pytest.approx(honest.max(axis=1)[sure].mean(), abs=0.03)
    assert right[sure].mean() < shares.max(axis=1)[sure].mean() - 0.05
    assert (honest.argmax(axis=1) == shares.argmax(axis=1)).all()
    assert honest.sum(axis=1) == pytest.approx(1)
