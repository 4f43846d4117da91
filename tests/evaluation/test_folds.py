import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.evaluation.folds import interleaved, stratified


@given(st.lists(st.integers(0, 4), min_size=10, max_size=60).map(np.array), st.integers(2, 10))
def test_each_example_is_tested_once_in_even_folds(labels, folds):
    splits = stratified(labels, folds, np.random.default_rng(0))
    everything = list(range(len(labels)))
    assert sorted(np.concatenate([split.test for split in splits])) == everything
    assert all(sorted([*train, *test]) == everything for train, test in splits)
    sizes = np.array([np.bincount(labels[split.test], minlength=5) for split in splits])
    assert np.ptp(sizes, axis=0).max() <= 1
    assert np.ptp(sizes.sum(axis=1)) <= 1


def test_every_start_of_a_training_part_keeps_the_proportions():
    labels = np.repeat([0, 1], [30, 10])
    order = interleaved(np.arange(40), labels, np.random.default_rng(0))
    assert labels[order].cumsum()[3::4].tolist() == list(range(1, 11))
