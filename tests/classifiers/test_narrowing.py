import numpy as np
import pytest

from mailfilter.classifiers import registry
from mailfilter.classifiers.recipe import Recipe
from mailfilter.config.sorting import Training
from tests.support.texts import batch_of, examples_of

LABELS = [0, 1] * 4


def scores(recipe, texts, probes):
    """By way of the stored form. With a subject, the documents pass for mail."""
    fitted = registry.fit(recipe, examples_of(texts, LABELS, "ab", recipe, b"hello"))
    return registry.restore(recipe, *fitted.stored()).scores(batch_of(probes, recipe, b"hello"))


@pytest.mark.parametrize("learner", registry.LEARNERS)
def test_stop_words_count_for_nothing(learner):
    recipe = Training(learner, stop_words=("english", "chinese")).recipe()
    found = scores(recipe, ["the goal 的", "our vote"] * 4, ["goal", "Our goal 的", "vote"])
    np.testing.assert_allclose(found[0], found[1])
    assert found.argmax(axis=1).tolist() == [0, 0, 1]


@pytest.mark.parametrize("learner", registry.LEARNERS)
def test_only_selected_words_count(learner):
    recipe = Recipe(learner, selection="chi-square", features=2)
    texts = ["goal", "vote"] * 3 + ["goal kick", "vote poll"]
    found = scores(recipe, texts, ["goal", "goal poll unheard", "vote"])
    np.testing.assert_allclose(found[0], found[1])
    assert found.argmax(axis=1).tolist() == [0, 0, 1]


@pytest.mark.parametrize("learner", registry.LEARNERS)
def test_every_learner_sees_the_segmented_words(learner):
    recipe = Recipe(learner, segmentation="forward", word_list="牛奶\n奶牛")
    found = scores(recipe, ["喝牛奶吧", "养奶牛吧"] * 4, ["买牛奶", "买奶牛"])
    assert found.argmax(axis=1).tolist() == [0, 1]
