"""What the default classifier's views add to an SVM, and that its stages keep apart."""

import numpy as np
import pytest

from mailfilter.classifiers import calibrating
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Examples
from mailfilter.message.document import Document
from tests.support.texts import prose


def note(topic, number, more="", length=30, **fields):
    text = f"{prose(topic, number, length)} {more}"
    fields = {"subject": prose(topic, -number, 3), "headers": "via example", **fields}
    return Document(text.encode(), **{name: value.encode() for name, value in fields.items()})


def fitted(labelled, classes):
    batch = Batch(Recipe().count([document for _, document in labelled]))
    labels = np.array([classes.index(name) for name, _ in labelled])
    ones = np.ones(len(labels), np.float32)
    spam = classes.index("Junk") if "Junk" in classes else None
    classifier, _ = calibrating.fit(Recipe(), Examples(batch, labels, ones, classes), spam, ones)
    return lambda document: classifier.forecast(Batch(Recipe().count([document])))


TWINS = ["Lisbon", "Oslo"]
ALIKE = [(TWINS[n % 2], note("trip", n, thread=f"<{n}@example.org>")) for n in range(60)]


@pytest.mark.parametrize("label", [0, 1])
def test_a_message_that_names_a_folder_leans_to_it(label):
    forecast = fitted([*ALIKE, *((name, note("trip", 99, "lisbon oslo")) for name in TWINS)], TWINS)
    named, other = (
        forecast(note("trip", 100, TWINS[n])).shares[0, label] for n in (label, 1 - label)
    )
    assert named > other + 0.15


@pytest.mark.parametrize("parent", [50, 51])
def test_a_reply_follows_its_thread(parent):
    reply = note("trip", 100, thread=f"<new@example.org> <{parent}@example.org>")
    assert fitted(ALIKE, TWINS)(reply).shares[0].argmax() == parent % 2


GOOD = [(("Work", "Home")[n % 2], note(("work", "home")[n % 2], n)) for n in range(120)]
MIXED = [pair for n, good in enumerate(GOOD) for pair in (good, ("Junk", note("pills", n)))]


def test_a_junk_folder_leaves_the_choice_between_the_others_alone():
    doubtful = note("work", 500, prose("home", 500))
    without = fitted(GOOD, ["Work", "Home"])(doubtful).shares[0]
    beside = fitted(MIXED, ["Work", "Home", "Junk"])(doubtful).shares[0]
    assert beside[:2] == pytest.approx(without, abs=0.02)


def test_much_spam_and_little_good_mail_make_it_cautious():
    spam = [("Junk", note("pills", n)) for n in range(400)]
    balanced, lopsided = (
        fitted([*GOOD[:40], *some], ["Work", "Home", "Junk"]) for some in (spam[:40], spam)
    )
    doubtful = note("strange", 1, prose("pills", 500, 8))
    assert lopsided(doubtful).spam_odds[0] < 2
    assert (
        0
        < lopsided(note("pills", 500)).spam_odds[0]
        < balanced(note("pills", 500)).spam_odds[0] / 2
    )


def test_what_comes_first_outweighs_a_long_tail():
    forecast = fitted(MIXED, ["Work", "Home", "Junk"])
    padded = note("pills", 500, prose("work", 500, 2000), length=60)
    quoting = note("work", 500, prose("pills", 500, 2000), length=60)
    assert forecast(padded).spam_odds[0] > 0 > forecast(quoting).spam_odds[0]
