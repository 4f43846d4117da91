from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from mailfilter.features.bags import bagged, filtered
from mailfilter.features.counts import count, spellings
from mailfilter.message.document import Document

TEXTS = st.lists(st.sampled_from([b"a", b"b", b"c"]), max_size=120).map(b" ".join)
DOCUMENTS = st.lists(st.builds(Document, TEXTS, TEXTS), max_size=4)


@given(DOCUMENTS)
def test_a_bag_has_each_word_once_with_all_its_occurrences(documents):
    bags = bagged(count(documents))
    for place, document in enumerate(documents):
        bag = bags.take([place])
        expected = Counter(word for word, _, _ in spellings(document))
        assert sorted(zip(bag.ids, bag.times, strict=True)) == sorted(expected.items())


def test_filtering_keeps_each_word_in_its_field():
    counts = count([Document(b"a b", b"c"), Document(), Document(b"b", b"d")])
    kept = filtered(counts, counts.ids != count([Document(b"b")]).ids[0])
    expected = count([Document(b"a", b"c"), Document(), Document(b"", b"d")])
    assert (kept.sizes.tolist(), list(kept.ids)) == (expected.sizes.tolist(), list(expected.ids))
