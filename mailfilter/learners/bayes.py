"""Naive Bayes with Laplace smoothing. In log space each variant is linear in a document's values.

Each function takes `totals[word, class]`, the sum of a word's values over a class's documents, and
`sizes[class]`, the number of those documents. It gives `weights[word, class]` and `bias[class]`
such that values · weights + bias is log P(class) + log P(document | class), up to a term that
all classes share. Every class needs a document.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.floating[Any]]

SMOOTHING = 1.0
"""Laplace's: every word has been seen once more in every class."""


def _priors(sizes: Table) -> Table:
    priors: Table = np.log(sizes / sizes.sum())
    return priors


def _sums(table: Table) -> Table:
    """For each class. Single precision would drift over a million words."""
    sums: Table = np.einsum("wc->c", table, dtype=np.float64)
    return sums


def bernoulli(totals: Table, sizes: Table) -> tuple[Table, Table]:
    """Each word is present or absent, and both are evidence. Values are 0 or 1."""
    present = (totals + SMOOTHING) / (sizes + 2 * SMOOTHING)
    absent = np.log1p(-present)
    # The bias is the score of an empty document. A word that is present takes its absence back.
    return np.log(present) - absent, _priors(sizes) + _sums(absent)


def log_shares(totals: Table, lengths: Table, vocabulary: int) -> Table:
    """log P(word | class) for some of the `vocabulary`'s words, in classes of these `lengths`."""
    wholes = (lengths + SMOOTHING * vocabulary).astype(totals.dtype)
    shares: Table = np.log((totals + SMOOTHING) / wholes)
    return shares


def multinomial(totals: Table, sizes: Table) -> tuple[Table, Table]:
    """A document is a run of words drawn one by one. Values are counts, or TF-IDF weights."""
    return log_shares(totals, _sums(totals), len(totals)), _priors(sizes)


def poisson(totals: Table, sizes: Table) -> tuple[Table, Table]:
    """Each word occurs at its own rate per document, so a document's length is evidence too."""
    rates = (totals + SMOOTHING) / (sizes + SMOOTHING)
    return np.log(rates), _priors(sizes) - _sums(rates)
