import json
from collections import Counter

import pytest

from mailfilter.cli.main import run
from mailfilter.evaluation.regimes import REGIMES
from tests.support.texts import DAY, START, mail, write, write_mail


@pytest.fixture
def replay(capsys):
    def call(*arguments):
        assert run(["replay", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return call


@pytest.fixture
def mailbox(tmp_path):
    """Six days of 20 messages, half of them spam."""
    return write_mail(tmp_path / "mail", ["ham", "spam"], 120, per_day=20)


def add(mailbox, folder, topic, day, number):
    write(mailbox / folder / f"{number}.eml", mail(topic, number, START + day * DAY + number))


def column(rows, key):
    return [row[key] for row in rows]


def test_every_regime_starts_unsure_and_learns(replay, mailbox, tmp_path):
    results = replay(mailbox, "--regime", "all", "--plot", tmp_path / "rates.svg")
    assert column(results["summary"], "regime") == ["default", *REGIMES]
    assert set(column(results["summary"], "error_rate")) == {0}
    assert {day["unsures"] for day in results["days"] if day["group"] == 0} == {20}
    assert max(day["unsures"] for day in results["days"] if day["group"] == 5) <= 2
    assert "False positive rate" in (tmp_path / "rates.svg").read_text()


@pytest.mark.parametrize(
    ("regime", "trained"),
    [
        ("perfect", 122),
        ("corrected", 122),
        ("errors-and-unsures", 22),
        ("missed-spam-and-unsures", 21),
        ("non-edge", 22),
    ],
)
def test_what_each_regime_learns_from(replay, mailbox, regime, trained):
    add(mailbox, "ham", "spam", 6, 200)
    add(mailbox, "spam", "ham", 6, 201)
    (summary,) = replay(mailbox, "--regime", regime)["summary"]
    assert summary["trained_on"] == trained
    assert (summary["false_positive_rate"], summary["false_negative_rate"]) == (1 / 61, 1 / 61)
    assert (summary["error_rate"], summary["unsure_rate"]) == (2 / 122, 20 / 122)


def test_a_trusted_guess_misleads_until_the_end_of_the_day(replay, mailbox):
    for number in range(200, 220):  # A new kind of spam, which starts out looking like good mail.
        add(mailbox, "spam", "new", 6 + (number >= 210), number)
        path = mailbox / "spam" / f"{number}.eml"
        path.write_bytes(path.read_bytes() + b"hama hamb hamc")
    days = replay(mailbox, "--regime", "perfect", "--regime", "corrected")["days"]
    assert column([day for day in days if day["group"] > 5], "false_negatives") == [2, 0, 10, 0]


def test_balance_is_held(replay, tmp_path):
    mailbox = write_mail(tmp_path / "mail", ["ham"] * 4 + ["spam"], 100)
    (summary,) = replay(mailbox, "--regime", "balanced-corrected")["summary"]
    assert 56 <= summary["trained_on"] <= 20 + 40


def test_messages_expire_after_120_days(replay, mailbox):
    add(mailbox, "ham", "ham", 120, 200)
    add(mailbox, "ham", "ham", 122, 201)
    assert column(replay(mailbox, "--regime", "expiry")["days"][-2:], "trained_on") == [121, 82]


def test_another_learner_is_fitted_daily_on_any_folders(replay, tmp_path):
    mailbox = write_mail(tmp_path / "mail", ["cats", "dogs", "fish"], 120, per_day=30)
    results = replay(mailbox, "--regime", "perfect", "--regime", "default", "--learner", "svm")
    assert "false_positive_rate" not in results["summary"][0]
    assert column(results["summary"], "error_rate") == [0, 0]
    assert all(day["unsures"] < 10 for day in results["days"] if day["group"] == 3)


def test_each_run_leaves_out_one_set(replay, mailbox):
    flags = "--regime", "perfect", "--sets", 4
    runs = replay(mailbox, *flags)["runs"]
    assert (column(runs, "set_left_out"), column(runs, "messages")) == ([1, 2, 3, 4], [90] * 4)
    assert replay(mailbox, *flags, "--leave-out", 3)["runs"] == [runs[2]]
    days = replay(mailbox, *flags, "--leave-out", 1, "--groups", 2, "--per-group", 3)["days"]
    assert column(days, "messages") == [9, 9]


def test_an_export_is_spambayes_tree_and_replays_the_same(replay, mailbox, tmp_path):
    root, flags = tmp_path / "out" / "Data", ["--sets", "5", "--groups", "5"]
    assert run(["replay", str(mailbox), *flags, "--export", str(root)]) == 0
    paths = list(root.glob("*/*/*"))
    assert Counter(str(path.parent.relative_to(root)) for path in paths) == {
        f"{kind}/{name}": 10
        for kind in ("Ham", "Spam")
        for name in ("reservoir", "Set1", "Set2", "Set3", "Set4", "Set5")
    }
    (copy,) = root.glob("Spam/Set?/0002-000045")
    assert copy.read_bytes() == (mailbox / "spam" / "0045.eml").read_bytes()
    assert not copy.stat().st_mode & 0o077
    expected = replay(mailbox, "--regime", "perfect", *flags)["days"]
    for tree in (root, root.parent):
        assert replay(tree, "--regime", "perfect")["days"] == expected
    assert replay(root, "--regime", "perfect", "--sets", 1)["summary"][0]["messages"] == 120


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--leave-out", "1"], "give --sets"),
        (["--leave-out", "3", "--sets", "2"], "the sets are 1, 2"),
        (["--export", "{}"], "is not empty"),
    ],
)
def test_what_cannot_work_is_explained(mailbox, capsys, flags, cause):
    assert run(["replay", str(mailbox), *(flag.format(mailbox) for flag in flags)]) == 1
    assert cause in capsys.readouterr().err


def test_text_without_dates_cannot_be_replayed(tmp_path, capsys):
    for name in "ab":
        write(tmp_path / name / "text.txt", name)
    assert run(["replay", str(tmp_path)]) == 1
    assert "needs dates" in capsys.readouterr().err
