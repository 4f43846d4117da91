import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.classifiers.linear import linear_scorer
from mailfilter.classifiers.scorer import Batch
from mailfilter.features.counts import BATCH, BODY, FIELDS, LEAD_WORDS, Field, count, spellings
from mailfilter.features.weighting import Weighting
from mailfilter.message.document import Document

texts = st.text("ab cA1.\n", max_size=300).map(str.encode)
documents = st.lists(st.tuples(texts, texts).map(lambda pair: Document(*pair)), max_size=5)


def rows(counts):
    fields = np.tile(np.arange(FIELDS), len(counts)).repeat(counts.sizes.ravel())
    owners = np.arange(len(counts)).repeat(counts.sizes.sum(axis=1))
    return dict(zip(zip(owners, fields, counts.ids, strict=True), counts.times, strict=True))


@given(documents)
def test_counts_agree_with_a_plain_loop(documents):
    expected = Counter()
    for number, document in enumerate(documents):
        found = list(spellings(document))
        words = re.findall(r"\w+", (document.text + b" " + document.subject).decode().lower())
        assert [word for _, _, word in found] == words
        expected.update((number, field, feature) for feature, field, _ in found)
    assert rows(count(documents)) == expected


def test_ids_are_stable():
    """Stored models hold these. If they must change, so must `counts.VERSION`."""
    document = Document(b"word " + b"long" * 9, subject=b"word")
    assert [feature for feature, _, _ in spellings(document)] == [825594, 1071582, 264920]


def test_the_lead_shares_ids_with_the_text_and_headers_do_not():
    found = list(spellings(Document(b"word " * (LEAD_WORDS + 1), subject=b"word")))
    (lead, first, _), (text, second, _), (subject, _, _) = found[-3:]
    assert (first, second) == (Field.LEAD, Field.TEXT)
    assert lead == text != subject


def test_batches_slices_and_fields():
    many = [Document(b"n%d x" % n, subject=b"s%d" % n) for n in range(BATCH + 9)]
    chosen = [BATCH + 3, 0, 1, 2, BATCH - 1, BATCH]
    assert rows(count(many).take(chosen)) == rows(count([many[n] for n in chosen]))
    assert rows(count(many).only(BODY)) == rows(count([Document(d.text) for d in many]))


@given(documents, st.booleans())
def test_the_stored_scorer_is_the_matrix_product(documents, compact):
    counts = count(documents)
    known = np.unique(counts.ids)[::2]
    weights = np.random.default_rng(0).normal(size=(len(known), 3))
    scorer = linear_scorer(Weighting("count"), known, weights, np.ones(3), compact=compact)
    expected = counts.matrix()[:, known] @ weights + 1
    assert scorer.scores(Batch(counts)) == pytest.approx(expected, abs=0.01)
