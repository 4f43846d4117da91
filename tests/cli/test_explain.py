import json
import os
import subprocess

import pytest

from mailfilter.cli import explain
from tests.support.daemon import MAILFILTER
from tests.support.home import ANN, Home, bulletin, letter
from tests.support.stored import mbox
from tests.support.texts import prose

TRAVELLED = (
    b"Received: from b.example by c.example with ESMTP; Mon, 4 Jan 2021 11:00:30 +0100\n"
    b"Received: from a.example by b.example with SMTP; Mon, 4 Jan 2021 10:00:00 +0000\n"
    b"From: someone@example.org\nSubject: Files\nContent-Type: multipart/mixed; boundary=b\n\n"
    b"--b\n\nHere they are.\n"
    b'--b\nContent-Type: application/pdf; name="=?utf-8?q?M=C3=A4rz=1B[2J.pdf?="\n'
    b"Content-Transfer-Encoding: base64\n\nQUJD\n"
)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    rules = f'[user."{ANN}"]\nrules = [{{ subject = "raffle", folder = "Travel" }}]'
    home = Home(tmp_path_factory.mktemp("site"), settings=rules).fill()
    home.file("Sent", f"From: {ANN}\nTo: pat@friends.example\n\nHello.\n".encode())
    for number in range(10):
        home.file("Travel", letter("Travel", 50 + number, headers="X-Mailer: Bookwright\n"))
    home.train()
    home.move(home.deliver(bulletin("Work", 1), to="Work"), "Travel")
    home.train()
    return home


@pytest.fixture
def explained(home, tmp_path, capsys):
    def explained(raw, *options):
        (tmp_path / "message").write_bytes(raw)
        assert home.run("explain", *options, tmp_path / "message") == 0
        output, errors = capsys.readouterr()
        assert not errors
        return json.loads(output) if "--json" in options else output

    return explained


def test_it_gives_deliverys_verdict_and_the_words_on_each_side(home, explained):
    raw = letter("Work", 100, text=prose("Work", 1, 40) + " travela travelb travelc traveld")
    found = explained(raw, "--json", "--words", "50")
    assert (found["folder"], found["best"], found["decided_by"]) == ("Work", "Work", "model")
    assert found["probabilities"] == home.probabilities(raw)
    assert found["rival"] == "Travel"
    pro, contra = found["words_for"], found["words_against"]
    assert "work" in pro[0]["word"] and contra[0]["word"].startswith("travel")
    assert [w["weight"] for w in pro] == sorted((w["weight"] for w in pro), reverse=True)
    assert sum(w["weight"] for w in pro + contra) == pytest.approx(sum(found["parts"].values()))
    assert {"body", "subject", "sender"} <= {word["part"] for word in pro}
    assert len(explained(raw, "--json", "--words", "2")["words_for"]) == 2


def test_a_word_in_a_header_is_shown_with_its_name(explained):
    raw = letter("Travel", 100, headers="X-Other: thing\nX-Mailer: Bookwright\n")
    assert "bookwright (X-Mailer)" in explained(raw, "--words", "50")


def test_it_says_what_overrode_the_model(explained):
    by_rule = explained(b"Subject: A raffle\n\n" + prose("Junk", 1).encode(), "--json")
    assert (by_rule["folder"], by_rule["decided_by"]) == ("Travel", "rule")
    assert by_rule["notes"] == ["Rule 1 overrides the model."]
    assert explained(bulletin("Work", 2), "--json")["decided_by"] == "precedent"
    assert "just like it, from this sender, to Travel" in explained(bulletin("Work", 2))


def test_it_says_when_a_correspondent_was_spared(explained):
    mixtures = (prose("Junk", 1, 60) + " " + prose("Work", 1, size) for size in range(0, 90, 10))
    found = [
        explained(letter("Junk", 100, "pat@friends.example", text=t), "--json") for t in mixtures
    ]
    assert {f["folder"] for f in found if f["decided_by"] == "correspondent"} == {"INBOX"}
    ordinary = explained(letter("Work", 100, sender="pat@friends.example"), "--json")
    assert (ordinary["decided_by"], len(ordinary["notes"])) == ("model", 1)


def test_hops_defects_and_attachments(explained):
    found = explained(TRAVELLED, "--json")
    hops = [(hop["source"], hop["by"], hop["protocol"], hop["delay"]) for hop in found["hops"]]
    assert hops == [("a.example", "b.example", "SMTP", 0), ("b.example", "c.example", "ESMTP", 30)]
    assert any("CloseBoundaryNotFound" in defect for defect in found["defects"])
    (attachment,) = found["attachments"]
    assert (attachment["type"], attachment["size"]) == ("application/pdf", 3)
    text = explained(TRAVELLED)
    assert "b.example > c.example" in text and "März" in text and "\x1b" not in text


@pytest.mark.parametrize("raw", [b"", b"\xff\xfe\0", b"Received: ;\n", b"x" * 2_000_000], ids=len)
def test_any_bytes_are_explained(explained, raw):
    assert explained(raw).startswith("Goes to INBOX")


def test_a_parser_that_crashes_costs_only_the_structure(explained, monkeypatch):
    monkeypatch.setattr(explain, "anatomy", lambda raw: os._exit(1))
    found = explained(letter("Work", 100), "--json")
    assert (found["folder"], found["defects"]) == ("Work", ["its structure is too complex to read"])


def test_one_message_of_an_mbox_must_be_named(home, tmp_path, capsys):
    box = tmp_path / "box"
    box.write_bytes(mbox(letter("Work", 100), letter("Junk", 100)))
    assert [home.run("explain", path) for path in (box, f"{box}:3", f"{box}:0", "nil")] == [1] * 4
    errors = capsys.readouterr().err.splitlines()
    assert f"such as {box}:1" in errors[0] and "no message" in errors[1] and "nil" in errors[3]
    assert home.run("explain", f"{box}:2") == 0
    assert capsys.readouterr().out.startswith("Goes to Junk")


def test_standard_input_with_only_a_model(home):
    command = [*MAILFILTER, "explain", "--model", home.user.model]
    done = subprocess.run(command, input=TRAVELLED, capture_output=True, check=True)
    assert b"Probabilities:" in done.stdout and not done.stderr
