import json
import os
import subprocess
import sys

import pytest

from mailfilter.cli.main import run
from mailfilter.message import files
from tests.support.texts import mail, write, write_mail

FOLDERS = ["INBOX", "Junk", "Büro"]


@pytest.fixture
def model(tmp_path, capsys):
    mailbox, model = write_mail(tmp_path / "mail", FOLDERS, 150), tmp_path / "model"
    assert run(["train", "--mailbox", str(mailbox), "--model", str(model)]) == 0
    assert "Learned from 150 messages in 3 folders" in capsys.readouterr().out
    return str(model)


def classify(capsys, model, *paths):
    status = run(["classify", "--model", model, "--json", *map(str, paths)])
    out, err = capsys.readouterr()
    return status, [json.loads(line) for line in out.splitlines()], err


def test_files_folders_and_mboxes_agree_in_input_order(model, tmp_path, capsys):
    topics = FOLDERS * 60
    raws = [mail(topic, 1000 + number) for number, topic in enumerate(topics)]
    paths = [write(tmp_path / "new" / f"{n:03}.eml", raw) for n, raw in enumerate(raws)]
    mbox = write(
        tmp_path / "mbox", b"".join(b"From a Mon Jan  5 10:00:00 2026\n%b\n" % r for r in raws)
    )
    status, lines, _ = classify(capsys, model, *paths)
    assert status == 0
    assert [line.pop("path") for line in lines] == list(map(str, paths))
    assert [line["folder"] for line in lines] == topics
    for line in lines:
        assert sum(line["probabilities"].values()) == pytest.approx(1)
        assert line["best"] == max(FOLDERS, key=line["probabilities"].get)
    for source in tmp_path / "new", mbox:
        others = classify(capsys, model, source)[1]
        assert [{key: line[key] for key in lines[0]} for line in others] == lines


def test_standard_input_needs_neither_scipy_nor_scikit_learn(model):
    command = [sys.executable, "-X", "importtime", "-m", "mailfilter", "classify", "--model", model]
    done = subprocess.run(command, input=mail("Büro", 999), capture_output=True, check=True)
    folder, best, probability, name = done.stdout.decode().split()
    assert (folder, best, name) == ("Büro", "Büro", "-")
    assert float(probability) > 0.85
    assert b"numpy" in done.stderr
    assert b"scipy" not in done.stderr and b"sklearn" not in done.stderr


def test_a_message_that_crashes_the_parser_stops_nothing(model, tmp_path, capsys, monkeypatch):
    read = files.read_message
    monkeypatch.setattr(
        files, "read_message", lambda raw: os._exit(1) if b"boom" in raw else read(raw)
    )
    raws = mail("Junk", 900), b"Subject: boom\n\n", mail("Büro", 901)
    paths = [write(tmp_path / "mail" / "Büro" / f"x{n}.eml", raw) for n, raw in enumerate(raws)]
    assert [line["folder"] for line in classify(capsys, model, *paths)[1]] == [
        "Junk",
        "INBOX",
        "Büro",
    ]
    assert run(["train", "--mailbox", str(tmp_path / "mail"), "--model", model]) == 0
    assert "152 messages" in capsys.readouterr().out


def test_faults_are_named(model, tmp_path, capsys):
    message = write(tmp_path / "a.eml", mail("Junk", 900))
    for wrong_model, path, cause in (
        (model, tmp_path / "absent", "absent: No such file"),
        (model + "x", message, "there is no model"),
        (str(message), message, "not a mailfilter model"),
    ):
        status, lines, error = classify(capsys, wrong_model, path)
        assert (status, lines) == (1, [])
        assert cause in error


def test_an_empty_folder_is_said_to_be_empty(tmp_path, capsys, model):
    for part in ("cur", "new", "tmp"):
        (tmp_path / "empty" / part).mkdir(parents=True)
    assert run(["classify", "--model", model, str(tmp_path / "empty/new")]) == 0
    assert capsys.readouterr() == ("", "mailfilter classify: there are no messages there\n")
