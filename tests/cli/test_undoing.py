"""`rollback` and `forget`."""

import shutil

import pytest

from mailfilter.cli.main import run
from mailfilter.sorting.users import Users
from tests.support.home import Home, bulletin


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path).fill()
    home.train()
    return home


def test_rollback_swaps_the_models_and_outlasts_an_idle_training(home, capsys):
    assert home.run("rollback") == 1
    assert "no earlier model" in capsys.readouterr().err
    home.move(home.deliver(bulletin("Work", 1), to="Work"), "Travel")
    home.train()
    for folder in ("Work", "Travel", "Work"):
        assert home.run("rollback") == 0
        assert not home.train().changed
        assert home.verdict(bulletin("Work", 2)).folder == folder
    assert "from 120 messages" in capsys.readouterr().out


def test_a_damaged_previous_model_is_not_brought_back(home, capsys):
    home.train(force=True)
    before, previous = home.user.model.read_bytes(), home.user.state_dir / "previous"
    previous.write_bytes(previous.read_bytes()[:1000])
    assert home.run("rollback") == 1
    assert "truncated" in capsys.readouterr().err
    assert home.user.model.read_bytes() == before


def test_forget_erases_one_users_state_and_no_mail(home, tmp_path, capsys):
    other = Home(tmp_path, "bob@example.org").fill()
    other.train()
    for path in home.messages("Junk"):
        path.unlink()
    home.train()
    before = home.snapshot()
    for start in ("Erased", "Nothing was kept"):
        assert home.run("forget") == 0
        assert capsys.readouterr().out.startswith(start)
        assert not home.user.state_dir.exists()
    assert home.verdict(bulletin("Work", 1)).action == "unjudged"
    assert home.snapshot() == before and other.user.model.exists()
    assert "Junk" not in home.train().summary.examples


def test_someone_who_has_left_can_be_forgotten(home):
    shutil.rmtree(home.maildir.parent)
    assert home.run("forget") == 0
    assert Users(home.config).all() == []


@pytest.mark.parametrize("command", ["train", "rollback", "forget"])
def test_a_file_named_as_the_model_by_mistake_is_left_alone(home, tmp_path, capsys, command):
    thesis = tmp_path / "thesis"
    thesis.write_text("Chapter one")
    assert run([command, "--mailbox", str(home.maildir), "--model", str(thesis)]) == 1
    assert "not a mailfilter model" in capsys.readouterr().err
    assert thesis.read_text() == "Chapter one"


def test_a_model_that_was_named(home, tmp_path):
    flags = ["--mailbox", str(home.maildir), "--model", str(tmp_path / "my.model")]
    assert run(["train", *flags]) == 0
    first = (tmp_path / "my.model").read_bytes()
    home.file("Work", bulletin("Work", 1))
    assert run(["train", *flags]) == run(["rollback", *flags]) == 0
    assert (tmp_path / "my.model").read_bytes() == first
    assert run(["forget", *flags]) == 0
    assert not (tmp_path / "my.model").exists()
