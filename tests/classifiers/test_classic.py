import json
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from mailfilter.classifiers import classic, registry
from mailfilter.classifiers.choices import LearnerName
from mailfilter.classifiers.recipe import Recipe
from mailfilter.cli.main import run
from mailfilter.learners.calibration import softmax
from tests.support.texts import batch_of, examples_of, mail, prose, write

CLASSIC = [name for name in registry.LEARNERS if name != "maxent"]
TEXTS = [prose("xy"[n % 2], n, 70) for n in range(20)]
LABELS = [n % 2 for n in range(20)]


def test_every_learner_can_be_configured():
    assert set(get_args(LearnerName)) == set(registry.LEARNERS)


def test_a_worked_example():
    examples = examples_of(["tea tea cup", "tea pot", "pot hole"], [0, 0, 1])
    scores = registry.fit(Recipe("multinomial"), examples).scores(batch_of(["tea tea hole new"]))
    joint = np.array([2 / 3 * (4 / 9) ** 2 * 1 / 9, 1 / 3 * (1 / 6) ** 2 * 2 / 6])
    assert softmax(scores)[0] == pytest.approx(joint / joint.sum(), abs=1e-4)


@pytest.mark.parametrize(
    ("recipe", "vectoriser", "length", "oracle"),
    [
        (Recipe("bernoulli"), CountVectorizer(), 1, BernoulliNB),
        (Recipe("multinomial"), CountVectorizer(), 1, MultinomialNB),
        (Recipe("multinomial", weighting="binary"), CountVectorizer(binary=True), 1, MultinomialNB),
        (Recipe("tfidf-bayes"), TfidfVectorizer(sublinear_tf=True), 10, MultinomialNB),
    ],
)
def test_from_text_to_odds_it_agrees_with_scikit_learn(recipe, vectoriser, length, oracle):
    matrix = vectoriser.fit_transform(TEXTS) * length
    expected = oracle().fit(matrix, LABELS).predict_joint_log_proba(matrix)
    scores = registry.fit(recipe, examples_of(TEXTS, LABELS)).scores(batch_of(TEXTS))
    np.testing.assert_allclose(np.diff(scores), np.diff(expected), atol=0.01)


def test_bayes_leaves_out_words_seen_once_when_it_has_enough_others(monkeypatch):
    examples = examples_of(["tea cup", "tea pot", "pot hole"], [0, 0, 1])

    def hole_counts():
        scores = registry.fit(Recipe("multinomial"), examples).scores(batch_of(["hole", ""]))
        return not np.array_equal(*scores)

    assert hole_counts()
    monkeypatch.setattr(classic, "ENOUGH_WORDS", 2)
    assert not hole_counts()


def test_an_example_of_weight_two_counts_as_two():
    heavy = replace(examples_of(["a b", "b c"], [0, 1]), weights=np.array([2, 1], np.float32))
    twice = examples_of(["a b", "a b", "b c"], [0, 0, 1])
    scores = [registry.fit(Recipe("bernoulli"), e).scores(heavy.batch) for e in (heavy, twice)]
    np.testing.assert_allclose(*scores)


@pytest.mark.parametrize("learner", CLASSIC)
def test_learns_is_stored_and_explains(learner):
    examples = examples_of(TEXTS, [2 * label for label in LABELS], "abc")
    recipe = Recipe(learner)
    meta, arrays = registry.fit(recipe, examples).stored()
    scorer = registry.restore(recipe, json.loads(json.dumps(meta)), arrays)
    batch = batch_of([prose("x", 99, 70), prose("y", 99, 70), ""])
    scores = scorer.scores(batch)
    assert scores.argmax(axis=1).tolist()[:2] == [0, 2]
    assert (scores.argmin(axis=1) == 1).all()  # The class without examples.
    words = {word: (field, text) for word, field, text in recipe.spellings(batch.documents[0])}
    evidence = scorer.evidence(batch.take(np.array([0])), words)
    assert max(evidence, key=lambda word: word.scores[0]).word.startswith("x")
    total = sum(word.scores for word in evidence)
    np.testing.assert_allclose(total[::2], (scores[0] - scores[2])[::2], atol=1e-3)


@pytest.mark.parametrize("learner", CLASSIC)
@pytest.mark.parametrize(("texts", "labels"), [(["", ""], [0, 1]), (["a"], [1])])
@pytest.mark.filterwarnings("error")
def test_no_words_or_one_class_gives_finite_scores(learner, texts, labels):
    scorer = registry.fit(Recipe(learner), examples_of(texts, labels))
    assert np.isfinite(scorer.scores(batch_of(["a", ""]))).all()


@pytest.mark.parametrize("learner", registry.LEARNERS)
def test_a_trained_model_needs_no_word_list_to_classify(tmp_path, capsys, learner):
    topics = {"milk": "喝牛奶吧", "cows": "养奶牛吧"}
    for number in range(40):
        folder = list(topics)[number % 2]
        write(
            tmp_path / "mail" / folder / f"{number}.eml",
            mail("x", number) + topics[folder].encode(),
        )
    words, model = write(tmp_path / "words.txt", "牛奶\n奶牛\n"), str(tmp_path / "model")
    flags = ["--learner", learner, "--segmentation", "backward", "--word-list", str(words)]
    flags += ["--stop-words", "chinese", "--selection", "chi-square", "--features", "4"]
    assert run(["train", "--mailbox", str(tmp_path / "mail"), "--model", model, *flags]) == 0
    words.unlink()
    capsys.readouterr()
    probe = write(tmp_path / "new.eml", "Subject: hello\n\n买牛奶")
    assert run(["classify", "--model", model, "--json", str(probe)]) == 0
    assert json.loads(capsys.readouterr().out)["best"] == "milk"
