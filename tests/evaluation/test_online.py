import numpy as np
import pytest

from mailfilter.classifiers import classic, registry
from mailfilter.classifiers.recipe import Recipe
from mailfilter.evaluation import online
from mailfilter.learners.calibration import softmax
from tests.support.texts import examples_of, prose


@pytest.mark.parametrize("enough_words", [3, 5000])
@pytest.mark.parametrize("choices", [{}, {"weighting": "binary", "stop_words": "commona"}])
def test_learning_and_forgetting_equal_training_afresh(monkeypatch, enough_words, choices):
    for module in (classic, online):
        monkeypatch.setattr(module, "ENOUGH_WORDS", enough_words)
    recipe = Recipe("multinomial", **choices)
    labels = [number % 2 for number in range(30)]
    texts = [prose("xy"[label], number, 6) for number, label in enumerate(labels)]
    examples = examples_of(texts, labels, "abc")
    bayes = online.OnlineBayes(recipe, examples)
    for message in range(20):
        assert bayes.probabilities(message).any() == (message > 1)
        bayes.change(message, labels[message], 1)
    for message in range(5):
        bayes.change(message, labels[message], -1)
    expected = softmax(registry.fit(recipe, examples.take(np.arange(5, 20))).scores(examples.batch))
    np.testing.assert_allclose(list(map(bayes.probabilities, range(30))), expected, atol=1e-4)
