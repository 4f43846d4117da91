"""The site's spam model protects a new user, shows nothing of its sources, and gives way."""

import json

import pytest

from mailfilter.cli.main import run
from mailfilter.sorting.store import site_user
from tests.support.home import Home, letter


def site(root, learner="svm"):
    donor = Home(root, "donor@example.org").fill(["INBOX", "Confidential", "Junk"], 40)
    donor.file("Sent", b"From: donor@example.org\nTo: writer0@junk.example\n\nStop it.\n")
    Home(root, "unnamed@example.org").fill(["INBOX"]).file("Junk", letter("Garden", 1))
    settings = f'[training]\nsite_mailboxes = ["{donor.maildir}"]\nlearner = "{learner}"'
    home = Home(root, settings=settings)
    home.folder("Junk")
    return home


def train_all(home):
    assert run(["train", "--config", str(home.config_file), "--all"]) == 0


@pytest.mark.parametrize("learner", ["svm", "multinomial"])
@pytest.mark.parametrize("own_folders", [[], ["INBOX", "Work"]])
def test_a_user_with_no_spam_is_protected(tmp_path, own_folders, learner):
    home = site(tmp_path, learner).fill(own_folders)
    train_all(home)
    home.deliver(letter("Junk", 100), to="Junk")
    for topic in ("INBOX", "Confidential", "Garden"):
        assert home.verdict(letter(topic, 100)).folder == "INBOX"
    assert home.verdict(letter("Work", 100)).folder == ("Work" if own_folders else "INBOX")


def test_spam_goes_to_the_users_own_name_for_junk(tmp_path):
    home = site(tmp_path)
    home.folder("Junk").rename(home.maildir / ".Spam")
    home.fill(["INBOX"], 1)
    train_all(home)
    home.deliver(letter("Junk", 100), to="Spam")


def test_nothing_of_the_source_shows(tmp_path, capsys):
    home = site(tmp_path)
    train_all(home)
    assert b"Confidential" not in site_user(home.config).model.read_bytes()
    capsys.readouterr()
    for topic in ("Confidential", "Junk"):
        (tmp_path / "message").write_bytes(letter(topic, 100))
        assert home.run("explain", "--json", tmp_path / "message") == 0
        found = json.loads(capsys.readouterr().out)
        assert found["probabilities"].keys() == {"INBOX", "Junk"}
        assert (found["decided_by"], len(found["notes"])) == ("site model", 1)
        assert found["words_for"]


def test_it_gives_way_to_the_users_own_evidence(tmp_path):
    home, wanted, shares = site(tmp_path), letter("Junk", 900), []
    for start, end in ((0, 0), (0, 15), (15, 150)):
        for number in range(start, end):
            home.file("INBOX", letter("Junk", number), 100 - number / 2)
            home.file("Junk", letter("Casino", number), 100 - number / 2)
        train_all(home)
        shares.append(home.probabilities(wanted)["Junk"])
    assert shares[0] > 0.93 and shares[0] > shares[1] > shares[2] and shares[2] < 0.1
    assert home.verdict(letter("Casino", 900)).folder == "Junk"


def test_what_it_junked_unseen_is_hardly_the_users_own_evidence(tmp_path):
    home = site(tmp_path).fill(["INBOX"])
    ours = b"X-Mailfilter-Folder: Junk\nX-Mailfilter-Status: filed; probability=0.99; v=1\n"
    for number in range(30):
        home.file("Junk", ours + letter("Junk", number), flags="")
    assert home.train().summary.examples["Junk"] == 30
    assert home.model.spam_evidence == 3


def test_without_one_no_users_mail_shapes_anothers(tmp_path):
    home = site(tmp_path)
    home.configure("")
    train_all(home)
    assert home.verdict(letter("Junk", 100)).action == "unjudged"
