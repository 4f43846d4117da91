import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.classifiers.recipe import Recipe
from mailfilter.features.segmentation import cutter
from mailfilter.message.document import Document

WORDS = "研究\n研究生\n生命\n起源\n我们\n在野\n生动\n野生\n动物\n野生动物园\n中华\n华人\n人民"


@pytest.mark.parametrize(
    ("method", "text", "expected"),
    [
        ("forward", "研究生命起源", "研究生 命 起源"),
        ("backward", "研究生命起源", "研究 生命 起源"),
        ("bidirectional", "研究生命起源", "研究 生命 起源"),  # Fewer single characters.
        ("forward", "我们在野生动物园玩", "我们 在野 生动 物 园 玩"),
        ("bidirectional", "我们在野生动物园玩", "我们 在 野生动物园 玩"),  # Fewer words.
        ("jieba", "我们研究生命起源", "我们 研究 生命 起源"),
        ("ngrams", "起源", "起 起源 源"),
        ("forward", "ＤＮＡ的起源，Life起源2", "dna 的 起源 life 起源 2"),
    ],
)
def test_worked_examples(method, text, expected):
    words = Recipe(segmentation=method, word_list=WORDS).spellings(Document(text.encode()))
    assert " ".join(word for _, _, word in words) == expected


def test_bidirectional_takes_forward_when_that_has_fewer_words():
    assert cutter("bidirectional", "甲乙丙\n丙丁")("甲乙丙丁") == ["甲乙丙", "丁"]


@given(st.text("甲乙丙", min_size=1), st.lists(st.text("甲乙丙", min_size=2, max_size=5)))
def test_forward_takes_the_longest_word_each_time(text, words):
    for word in cutter("forward", "\n".join(words))(text):
        assert word == max([text[0], *filter(text.startswith, words)], key=len)
        text = text[len(word) :]
    assert not text
