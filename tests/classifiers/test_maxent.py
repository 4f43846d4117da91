"""The maximum-entropy model as one of the daemon's learners."""

import numpy as np
import pytest

from mailfilter import arrayfile
from mailfilter.admin import sample
from mailfilter.classifiers import registry
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Examples
from mailfilter.features.counts import Field
from mailfilter.message.document import Document
from mailfilter.sorting.model import Model
from tests.support.clients import Client
from tests.support.instances import give_to_owner, public_folder
from tests.support.sample_site import mailfilter, message
from tests.support.serving import Site

RECIPE = Recipe(learner="maxent")
MAIL = [
    (0, Document(b"the budget meeting is moved", sender=b"boss@firm.example")),
    (2, Document(b"dinner on sunday", "Grüße".encode(), b"mum@home.example")),
    (0, Document(b"send the budget report", sender=b"boss@firm.example")),
    (2, Document(b"photos of sunday dinner", sender=b"mum@home.example")),
]


def batch(*documents):
    return Batch(RECIPE.count(documents), documents)


def fit(recipe=RECIPE, mail=MAIL, weights=None):
    labels, documents = zip(*mail, strict=True)
    weights = np.array(weights or [1] * len(mail), np.float32)
    examples = Examples(batch(*documents), np.array(labels), weights, ["Work", "Unused", "Home"])
    return registry.fit(recipe, examples)


def test_each_field_counts_and_an_unused_folder_never_wins():
    tests = batch(
        Document(b"budget"),
        Document(b"sunday"),
        Document(sender=b"mum"),
        Document(subject="GRÜSSE".encode()),
        Document(b"wholly unknown words"),
        Document(),
    )
    scores = fit().scores(tests)
    assert np.isfinite(scores).all()
    assert scores.argmax(axis=1)[:4].tolist() == [0, 2, 2, 2]
    assert (scores.argmin(axis=1) == 1).all()


def test_a_header_word_is_unknown_in_the_body_and_headers_can_be_left_out():
    first, second = fit().scores(batch(Document(b"mum"), Document(b"zzz")))
    assert (first == second).all()
    scorer = fit(Recipe(learner="maxent", headers=False))
    first, second = scorer.scores(batch(Document(sender=b"mum"), Document()))
    assert (first == second).all()


def test_a_heavier_example_wins():
    mail, test = [(0, Document(b"same words")), (2, Document(b"same words"))], Document(b"same")
    assert fit(mail=mail, weights=[1, 3]).scores(batch(test)).argmax() == 2
    assert fit(mail=mail, weights=[3, 1]).scores(batch(test)).argmax() == 0


def test_the_evidence_adds_up_to_the_scores_of_a_stored_model(tmp_path):
    arrayfile.write(tmp_path / "model", "test", 1, *fit().stored())
    scorer = registry.restore(RECIPE, *arrayfile.read(tmp_path / "model", "test", 1))
    one = batch(Document(b"budget budget new", sender=b"mum"))
    evidence = scorer.evidence(one, {})
    assert {each[:2] for each in evidence} == {
        (Field.TEXT, "budget"),
        (Field.TEXT, "new"),
        (Field.SENDER, "mum"),
    }
    total = sum(each.scores for each in evidence) + scorer.scores(batch(Document()))[0]
    assert total == pytest.approx(fit().scores(one)[0], abs=1e-3)


@pytest.fixture
def site():
    with public_folder() as root:
        yield Site(root)


def test_a_site_trains_delivers_and_explains_with_it(site):
    user = "ann@example.org"
    site.configure(more='[training]\nlearner = "maxent"\n')
    sample.write_mailbox(site.maildir(user))
    give_to_owner(site.root / "mail")
    assert mailfilter("train", "--config", site.config, "--user", user).returncode == 0
    assert Model.load(site.model(user)).recipe.learner == "maxent"
    explained = mailfilter("explain", "--model", site.model(user), stdin=message("Travel"))
    assert b"Words for Travel" in explained.stdout
    with site.daemon(), Client(site.lmtp) as client:
        client.send(message("Travel"), user)
    assert len(list(site.maildir(user).glob(".Travel/new/*"))) == 1
