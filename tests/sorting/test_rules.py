import pytest

from mailfilter.config.sorting import Rule
from mailfilter.message.reading import read_message
from mailfilter.sorting.rules import first_match
from tests.support.home import Home, letter

MESSAGE = read_message(
    b'From: "boss@work.example" <Bob@Mail.xn--bcher-kva.example>\n'
    b"List-Id: The cooks' list\n <cooks.lists.example>\n"
    b"Subject: =?utf-8?q?Gr=C3=BC=C3=9Fe?= from\n the kitchen\n\nText.\n"
)


@pytest.mark.parametrize(
    ("conditions", "matches"),
    [
        ({"sender": "bob@mail.bücher.example"}, True),
        ({"sender": "Bob <BOB@mail.bücher.example>"}, True),
        ({"sender": "boss@work.example"}, False),
        ({"sender": "ob@mail.bücher.example"}, False),
        ({"domain": "mail.bücher.example"}, True),
        ({"domain": "@Bücher.example"}, True),
        ({"domain": "*.xn--bcher-kva.example"}, True),
        ({"domain": "cher.example"}, False),
        ({"domain": "work.example"}, False),
        ({"list": "cooks.lists.example"}, True),
        ({"list": "<Cooks.lists.example>"}, True),
        ({"list": "lists.example"}, False),
        ({"tag": "Shop"}, True),
        ({"tag": "sho"}, False),
        ({"subject": "GRÜSSE from the"}, True),
        ({"subject": ".*"}, False),
        ({"subject": "kitchen", "tag": "shop"}, True),
        ({"subject": "kitchen", "tag": "other"}, False),
    ],
)
def test_conditions(conditions, matches):
    assert first_match([Rule("Work", **conditions)], MESSAGE, "shop") == (0 if matches else None)


def test_the_first_match_wins_and_an_empty_message_matches_nothing():
    rules = [Rule("A", tag="x"), Rule("B", domain="example"), Rule("C", subject="kitchen")]
    assert first_match(rules, MESSAGE, None) == 1
    assert first_match(rules, read_message(b""), None) is None


RULES = """
[sorting]
rules = [{ domain = "junk.example", folder = "Work" }, { tag = "trips", folder = "Travel" }]
[user."ann@example.org"]
rules = [{ sender = "writer0@junk.example", folder = "INBOX" }]
"""


@pytest.mark.parametrize("trained", [False, True])
def test_rules_override_the_model_and_need_none(tmp_path, trained):
    home = Home(tmp_path, settings=RULES).fill()
    if trained:
        home.train()
    verdicts = [
        home.verdict(letter("Junk", 100)),
        home.verdict(letter("Junk", 101)),
        home.verdict(letter("Work", 100), tag="trips"),
    ]
    assert [(v.folder, v.action, v.spam) for v in verdicts] == [
        (folder, "rule", False) for folder in ("INBOX", "Work", "Travel")
    ]
