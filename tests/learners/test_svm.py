import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.svm import LinearSVC

from mailfilter.learners.svm import solve


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_liblinear(seed):
    random = np.random.default_rng(seed)
    dense = random.random((1500, 200)) * (random.random((1500, 200)) < 0.08)
    dense /= np.linalg.norm(dense, axis=1, keepdims=True)
    signs = np.sign(dense @ random.normal(size=200) + random.normal(size=1500) / 5)
    costs = random.uniform(0.2, 4, 1500) * (np.arange(1500) < 1400)
    freedom = random.uniform(0.3, 3, 200)
    oracle = LinearSVC(fit_intercept=False, tol=1e-6, max_iter=10_000)
    oracle.fit(dense[:1400] * np.sqrt(freedom), signs[:1400], costs[:1400])
    expected = oracle.coef_[0] * np.sqrt(freedom)

    problem = csr_array(dense.astype("f4")), signs.astype("f4"), costs.astype("f4")
    _, _, rough = solve(*problem)
    for start in (None, rough):
        weights, scores, _ = solve(
            *problem, freedom=freedom.astype("f4"), start=start, tolerance=1e-4
        )
        assert weights == pytest.approx(expected, abs=0.02)
        assert scores == pytest.approx(dense @ expected, abs=0.02)
