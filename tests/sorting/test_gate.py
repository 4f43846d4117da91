"""Accidents leave the model as it was, and ordinary upheavals don't."""

import random
import shutil
import time

import pytest

from mailfilter.errors import MailfilterError
from tests.support.home import FOLDERS, Home, letter
from tests.support.texts import DAY


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path).fill(each=40)
    home.train()
    return home


def move_all(home, folders, target):
    for path in [path for folder in folders for path in home.messages(folder)]:
        home.move(path, target) if target else path.unlink()


def shuffle(home):
    chance = random.Random(0)
    for path in [path for folder in FOLDERS[:3] for path in home.messages(folder)]:
        home.move(path, chance.choice(FOLDERS[:3]))


def keep_only_sent(home):
    move_all(home, FOLDERS, "Sent")


ACCIDENTS = {
    "unmounted": (lambda home: shutil.rmtree(home.maildir), "cannot open the mailbox"),
    "emptied": (lambda home: move_all(home, FOLDERS, None), "had 160 messages.*now has 0"),
    "only Sent is left": (keep_only_sent, "now has 0"),
    "only Junk is left": (lambda home: move_all(home, FOLDERS[:3], None), "only 0 are left"),
    "trashed": (lambda home: move_all(home, FOLDERS[:3], "Trash"), "only 0 are left"),
    "junked": (lambda home: move_all(home, FOLDERS[:2], "Junk"), "80 good messages"),
    "shuffled": (shuffle, "accuracy would fall from 100%"),
}


@pytest.mark.parametrize(("accident", "reason"), ACCIDENTS.values(), ids=ACCIDENTS)
def test_the_old_model_stays_and_every_run_fails(home, accident, reason):
    before = home.user.model.read_bytes()
    accident(home)
    for _ in range(2):
        with pytest.raises(MailfilterError, match=reason):
            home.train()
    assert home.user.model.read_bytes() == before


def test_force_passes_the_gate(home):
    shuffle(home)
    assert home.train(force=True).summary.accuracy < 0.8


def test_a_change_that_lasts_two_weeks_is_accepted(home, monkeypatch):
    shuffle(home)
    with pytest.raises(MailfilterError, match="--force"):
        home.train()
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 15 * DAY)
    assert home.train().changed


def test_renaming_junk_is_no_accident(tmp_path):
    home = Home(tmp_path).fill(["INBOX", "Junk"], 40)
    home.train()
    home.folder("Junk").rename(home.maildir / ".Spam")
    home.train()
    assert home.verdict(letter("Junk", 100)).folder == "Spam"


def test_emptying_a_huge_junk_folder_is_no_accident(tmp_path):
    home = Home(tmp_path).fill(["INBOX"], 20).fill(["Junk"], 300)
    home.train()
    move_all(home, ["Junk"], None)
    assert home.train().summary.examples == {"INBOX": 20, "Junk": 300}


def test_new_folders_that_are_hard_to_tell_apart_are_no_accident(home):
    for number in range(90):
        home.file(f"Pile{number % 3}", letter("Pile", number), 10 - number / 10)
    assert home.train().summary.accuracy < 0.7
