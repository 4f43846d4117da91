from math import log

import numpy as np
import pytest
from sklearn.feature_selection import chi2
from sklearn.metrics import mutual_info_score

from mailfilter.features import selection
from tests.support.texts import batch_of

RANDOM = np.random.default_rng(3)
PRESENT = (RANDOM.random((80, 30)) < 0.3).astype(float)
LABELS = RANDOM.integers(4, size=80)
TABLE = PRESENT.T @ np.eye(4)[LABELS], np.bincount(LABELS).astype(float)


def test_chi_square_agrees_with_scikit_learn():
    np.testing.assert_allclose(selection.chi_square(*TABLE), chi2(PRESENT, LABELS)[0])


def test_information_gain_agrees_with_scikit_learn():
    expected = [mutual_info_score(LABELS, word) for word in PRESENT.T]
    np.testing.assert_allclose(selection.information_gain(*TABLE), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("mutual-information", log((3 + 1) / (4 / 4 + 1))),
        ("odds-ratio", log((3.25 / 1.25) / (1.75 / 11.75))),
        ("cross-entropy", 4 / 16 * (3 / 4 * log(3) + 1 / 4 * log(1 / 3))),
        ("between-class", 5 / 12 * (0.9 * log(0.9 / 0.5) + 0.1 * log(0.1 / 0.5))),
    ],
)
def test_a_word_in_3_of_4_and_in_1_of_12(measure, expected):
    found = selection.MEASURES[measure](np.array([[3.0, 1.0]]), np.array([4.0, 12.0]))
    assert found == pytest.approx([expected])


@pytest.mark.parametrize("measure", selection.MEASURES)
def test_the_telling_words_are_kept(measure):
    texts = [f"the {'goal' if n % 2 else 'vote'} once{n} third{n % 3}" for n in range(12)]
    kept = selection.select(batch_of(texts).counts, np.arange(12) % 2 * 5, measure, 2)
    assert sorted(kept) == sorted(batch_of(["goal vote"]).counts.ids)


@pytest.mark.parametrize("measure", selection.MEASURES)
@pytest.mark.filterwarnings("error")
def test_one_class_is_no_trouble(measure):
    assert len(selection.select(batch_of(["a b", "b c"]).counts, np.zeros(2, int), measure, 2)) == 2
