"""Modes, thresholds, costs, correspondents, and the mail that must stay in INBOX."""

import math

import numpy as np
import pytest

from mailfilter.config.sorting import Sorting
from mailfilter.sorting.judging import choices, costs
from tests.support.home import ANN, Home, letter
from tests.support.texts import prose


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("site")).fill()
    for number, addressee in enumerate(["Pat <pat@friends.example>", ANN, "me@elsewhere.example"]):
        sent = f"From: me@elsewhere.example\nTo: {addressee}\nMessage-ID: <sent{number}@x>\n\nHi.\n"
        home.file("Sent", sent.encode())
    home.train()
    return home


@pytest.fixture
def home(trained):
    yield trained
    trained.configure("")


LISTED = letter("Work", 100, headers="List-Id: <team.work.example>\n")


@pytest.mark.parametrize(
    ("mode", "folders"),
    [("file", "Work Work Junk"), ("bulk", "INBOX Work Junk"), ("tag", "INBOX INBOX INBOX")],
)
def test_modes(home, mode, folders):
    home.configure(f'[sorting]\nmode = "{mode}"')
    verdicts = list(map(home.verdict, [letter("Work", 100), LISTED, letter("Junk", 100)]))
    assert [v.folder for v in verdicts] == folders.split()
    assert [v.best for v in verdicts] == ["Work", "Work", "Junk"]
    assert [v.spam for v in verdicts] == [False, False, True]
    assert all(v.action == ("tagged" if v.folder == "INBOX" else "filed") for v in verdicts)


def test_mode_off_gives_no_verdict(home):
    home.configure(f'[user."{ANN}"]\nmode = "off"')
    assert home.verdict(letter("Junk", 100)) is None


@pytest.mark.parametrize(
    ("setting", "folders"),
    [
        ("threshold = 1", "INBOX INBOX Junk"),
        ("spam_threshold = 1", "Work Travel INBOX"),
        ("thresholds = { Work = 1 }", "INBOX Travel Junk"),
        ("costs = { Travel = 1e30 }", "Work INBOX Junk"),
    ],
)
def test_thresholds_and_costs_need_no_training(home, setting, folders):
    home.configure(f'[user."{ANN}"]\n{setting}')
    found = [home.verdict(letter(topic, 100)).folder for topic in ("Work", "Travel", "Junk")]
    assert found == folders.split()


def test_the_choice_is_that_of_least_expected_loss():
    sorting = Sorting(costs={"A": 9, "B": 0.25, "C": 1})
    prices = costs(sorting, ["A", "B", "C"], "Junk")
    shares = np.random.default_rng(0).dirichlet([0.4] * 3, 500)
    # Leaving it loses 1. Filing it loses nothing if that is right, and the cost more if it is not.
    losses = np.column_stack((np.ones(500), (1 - shares) * (1 + prices)))
    assert choices(shares, prices) == (losses.argmin(axis=1) - 1).tolist()
    assert choices(np.array([[0.7, 0.3, 0]]), prices) == [1]


def spam_odds(home, **options):
    found = home.probabilities(letter("Junk", 100, **options))
    return math.log(found["Junk"] / (sum(found.values()) - found["Junk"]))


@pytest.mark.parametrize(
    ("options", "known"),
    [
        ({"sender": "Someone <PAT@friends.example>"}, True),
        ({"headers": "In-Reply-To: <sent0@x>\n"}, True),
        ({"headers": "References: <sent0@x> <other@x>\n"}, True),
        ({"headers": "In-Reply-To: <other@x>\n"}, False),
        ({"sender": ANN}, False),
        ({"sender": "me@elsewhere.example"}, False),
        ({"sender": '"pat@friends.example" <crook@crooks.example>'}, False),
        ({"sender": "pat@friends.example, crook@crooks.example"}, False),
    ],
)
def test_correspondents_are_much_harder_to_junk_and_forgers_are_not(home, options, known):
    stranger = "crook@crooks.example"
    relief = spam_odds(home, sender=stranger) - spam_odds(home, **{"sender": stranger} | options)
    assert relief > 3 if known else relief < 1


def test_only_live_ordinary_folders_are_destinations(tmp_path):
    home = Home(tmp_path).fill().fill(["Sent", "Archive", "Trash", "Drafts", "Notes"], 12)
    home.fill(["Dead"], days_ago=900).fill(["Tiny"], 3)
    summary = home.train().summary
    assert sorted(summary.destinations) == ["Junk", "Travel", "Work"]
    assert summary.passed_over == {"Dead": "unused for a year", "Tiny": "too few examples"}
    for topic in ("Dead", "Tiny", "Sent", "Archive", "Trash"):
        assert home.verdict(letter(topic, 100)).folder == "INBOX"


def test_folders_that_cannot_be_told_apart_get_no_mail(tmp_path):
    home = Home(tmp_path).fill()
    for number in range(80):
        home.file(f"Pile{number % 2}", letter("Pile", number), 80 - number)
    home.train()
    assert {home.verdict(letter("Pile", number)).folder for number in range(100, 110)} == {"INBOX"}


@pytest.mark.parametrize("folders", [["Work", "Travel", "Junk"], ["Work", "Junk"], ["Work"]])
def test_unfamiliar_mail_stays_in_an_inbox_that_is_kept_empty(tmp_path, folders):
    home = Home(tmp_path).fill(folders)
    home.train()
    strange = [letter(topic, 1) for topic in ("Garden", "Opera", "Dentist")]
    strange += [b"", b"Subject: Hello\n\nAre you free?\n"]
    assert [home.verdict(raw).folder for raw in strange] == ["INBOX"] * 5
    if len(folders) > 1:
        assert home.verdict(letter("Work", 100)).folder == "Work"


@pytest.mark.parametrize(
    "sizes",
    [{"Work": 1}, {"INBOX": 1, "Work": 1, "Junk": 1}, {"Junk": 40}, {"INBOX": 40}, {"Archive": 9}],
    ids=str,
)
def test_a_tiny_or_one_sided_mailbox_files_nothing(tmp_path, sizes):
    home = Home(tmp_path)
    for folder, size in sizes.items():
        home.fill([folder], size)
    assert home.train().summary.destinations == []
    for topic in ("Work", "Junk", "Garden"):
        assert home.verdict(letter(topic, 100)).folder == "INBOX"
        assert sum(home.probabilities(letter(topic, 100)).values()) == pytest.approx(1)


@pytest.mark.parametrize(("good", "spam"), [(1000, 15), (15, 1000)])
def test_a_lopsided_mailbox_loses_no_good_mail(tmp_path, good, spam):
    home = Home(tmp_path).fill(["INBOX"], good).fill(["Junk"], spam)
    home.train()
    assert home.verdict(letter("Junk", 5000)).folder == "Junk"
    for raw in (letter("INBOX", 5000), letter("Garden", 1, text=prose("common", 1))):
        assert home.verdict(raw).folder == "INBOX"


def test_less_is_junked_where_good_mail_is_known_only_from_a_few_folders(tmp_path_factory):
    spam = [letter("Junk", 100, text=prose("Junk", 100, 60))]
    spam += [
        letter("Shop", n, text=prose("Junk", n, n) + " " + prose("Shop", n)) for n in range(1, 60)
    ]
    junked = {}
    for other in "INBOX", "Lists":
        home = Home(tmp_path_factory.mktemp("site")).fill(["Work", other, "Junk"])
        home.train()
        junked[other] = sum(home.verdict(raw).folder == "Junk" for raw in spam)
    assert 0 < junked["Lists"] < junked["INBOX"] - 10
