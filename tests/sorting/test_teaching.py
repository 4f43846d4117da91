"""Each row of the table in docs/learning.md."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.mailboxes.mailbox import (
    ANSWERED,
    DELETED,
    DRAFT,
    FLAGGED,
    JUNK,
    NOT_JUNK,
    SEEN,
    Folder,
)
from mailfilter.mailboxes.roles import role_of
from mailfilter.sorting.identity import name_key
from mailfilter.sorting.journal import PLAN, SORT, Placement
from mailfilter.sorting.records import ACTIONS, FACTS
from mailfilter.sorting.teaching import (
    CORRECTION,
    DAY,
    LEFT_IN_INBOX,
    LITTLE,
    PLACES,
    UNREAD_SPAM,
    lessons,
)
from mailfilter.sorting.verdict import Action

NOW = 1_800_000_000
NAMES = ["INBOX", "Work", "Travel", "Spam", "Spam/Old", "Archive", "Archive/2020", "Sent", "Trash"]
FOLDERS = [Folder(name, role_of(name)) for name in [*NAMES, "Drafts", "Outbox", "Templates"]]


class Mail(NamedTuple):
    folder: str
    did: str = ""
    """Our action and the folder in our header."""
    flags: int = SEEN
    days: float = 20
    content: int = 0
    date: float = 0


HISTORY = [Mail("Work", days=days) for days in (90, 80, 70, 1)]


def taught(mails, journal=None):
    places, facts = np.zeros(len(mails), PLACES), np.zeros(len(mails), FACTS)
    for row, mail in enumerate(mails):
        number = [folder.name for folder in FOLDERS].index(mail.folder)
        places[row] = number, mail.flags, NOW - mail.days * DAY
        action, _, placed = mail.did.partition(" ")
        facts[row]["content"], facts[row]["date"] = mail.content or 1000 + row, mail.date
        facts[row]["action"], facts[row]["placed"] = ACTIONS.get(action, 0), name_key(placed)
    return lessons(FOLDERS, places, facts, journal or {}, NOW)


def lesson(*mails, journal=None):
    """The first message's folder and weight, then its weight in spam or not; None for nothing."""
    found = taught([*mails, *HISTORY], journal)
    weights = round(float(found.weights[0]), 3), round(float(found.spam_weights[0]), 3)
    return (found.classes[found.labels[0]], *weights) if any(weights) else None


def ordinary(folder, weight=1):
    return folder, 0 if folder == "Spam" else weight, weight


def correction(folder):
    return ordinary(folder, CORRECTION)


def little(folder):
    return ordinary(folder, UNREAD_SPAM if folder == "Spam" else LITTLE)


GOOD = "INBOX", 0, 1

TABLE = {
    "moved to another folder": (Mail("Travel", "filed Work"), correction("Travel")),
    "moved unread, at once": (Mail("Travel", "filed Work", 0, 0), correction("Travel")),
    "moved out of INBOX": (Mail("Work", "filed INBOX"), correction("Work")),
    "moved to INBOX": (Mail("INBOX", "filed Work", 0, 0), correction("INBOX")),
    "rescued": (Mail("INBOX", "filed Spam", 0, 0), correction("INBOX")),
    "rescued to Archive": (Mail("Archive", "filed Spam"), correction("INBOX")),
    "junked": (Mail("Spam", "filed Work", 0, 0), correction("Spam")),
    "moved from where the next hop put it": (Mail("INBOX", "advised Work"), correction("INBOX")),
    "never seen": (Mail("Work", "", 0, 0), ordinary("Work")),
    "filed when we were unsure": (Mail("Work", "unsure INBOX", 0, 0), ordinary("Work")),
    "filed when we had no model": (Mail("Work", "unjudged INBOX"), ordinary("Work")),
    "filed when we only tagged": (Mail("Work", "tagged INBOX", 0, 0), ordinary("Work")),
    "filed by a rule": (Mail("Work", "rule Work", 0, 0), ordinary("Work")),
    "tagged and unread": (Mail("INBOX", "tagged INBOX", 0), None),
    "tagged and read": (Mail("INBOX", "tagged INBOX"), ("INBOX", LITTLE, LEFT_IN_INBOX)),
    "unsure and unread": (Mail("INBOX", "unsure INBOX", 0), ("INBOX", LITTLE, 0)),
    "unsure and read": (Mail("INBOX", "unsure INBOX"), ("INBOX", 1, LEFT_IN_INBOX)),
    "read when we had no model": (Mail("INBOX", "unjudged INBOX"), ordinary("INBOX")),
    "unsure and flagged": (Mail("INBOX", "unsure INBOX", FLAGGED), ordinary("INBOX")),
    "sure of INBOX, and read": (Mail("INBOX", "filed INBOX"), ordinary("INBOX")),
    "tagged and answered": (Mail("INBOX", "tagged INBOX", ANSWERED), ordinary("INBOX")),
    "advised to a folder that is missing": (Mail("INBOX", "advised Gone", 0), None),
    "read": (Mail("Work", "filed Work", SEEN, 0), ordinary("Work")),
    "answered": (Mail("Work", "filed Work", ANSWERED, 0), ordinary("Work")),
    "flagged": (Mail("Work", "filed Work", FLAGGED, 0), ordinary("Work")),
    "unread and new": (Mail("Work", "filed Work", 0, 6), None),
    "unread for days": (Mail("Work", "filed Work", 0, 8), little("Work")),
    "unread spam, new": (Mail("Spam", "filed Spam", 0, 1), None),
    "unread spam with an old Date": (Mail("Spam", "filed Spam", 0, 1, date=NOW - 99 * DAY), None),
    "unread spam, old": (Mail("Spam", "filed Spam", 0), little("Spam")),
    "in INBOX": (Mail("INBOX"), ordinary("INBOX")),
    "waiting in INBOX": (Mail("INBOX", days=2), None),
    "archived": (Mail("Archive"), GOOD),
    "archived from where we put it": (Mail("Archive/2020", "filed Work"), GOOD),
    "in Junk": (Mail("Spam"), ordinary("Spam")),
    "below Junk": (Mail("Spam/Old"), ordinary("Spam")),
    "tidied within Junk": (Mail("Spam/Old", "filed Spam", 0), little("Spam")),
    "sent": (Mail("Sent"), None),
    "trashed from Junk": (Mail("Trash", "filed Spam"), None),
    "trashed from a folder": (Mail("Trash", "filed Work"), None),
    "trashed from who knows where": (Mail("Trash"), None),
    "trashed unread": (Mail("Trash", "unsure INBOX", 0), None),
    "read in INBOX and trashed": (Mail("Trash", "unsure INBOX"), ("INBOX", 1, 0)),
    "Drafts": (Mail("Drafts"), None),
    "Outbox": (Mail("Outbox"), None),
    "Templates": (Mail("Templates"), None),
    "marked deleted": (Mail("Travel", "filed Work", SEEN | DELETED), None),
    "marked as a draft": (Mail("Work", flags=DRAFT), None),
    "$Junk": (Mail("INBOX", flags=JUNK, days=0), ordinary("Spam")),
    "$Junk where we put it": (Mail("Work", "filed Work", JUNK), correction("Spam")),
    "$Junk left on rescued mail": (Mail("INBOX", "filed Spam", JUNK), correction("INBOX")),
    "$Junk and trashed": (Mail("Trash", "filed INBOX", SEEN | JUNK), None),
    "$NotJunk where we put it": (Mail("Spam", "filed Spam", NOT_JUNK), correction("INBOX")),
    "$NotJunk in Junk": (Mail("Spam", flags=NOT_JUNK), GOOD),
    "$NotJunk left on junked mail": (Mail("Spam", "filed INBOX", NOT_JUNK), correction("Spam")),
    "both keywords": (Mail("Work", flags=JUNK | NOT_JUNK), ordinary("Work")),
    "renamed, read": (Mail("Travel", "filed Trips"), ordinary("Travel")),
    "renamed, unread": (Mail("Travel", "filed Trips", 0), little("Travel")),
    "Junk renamed, unread": (Mail("Spam", "filed Junk", 0), little("Spam")),
    "deleted and emptied into INBOX": (Mail("INBOX", "filed Trips"), ordinary("INBOX")),
}


@pytest.mark.parametrize(("mail", "expected"), TABLE.values(), ids=TABLE)
def test_what_one_message_teaches(mail, expected):
    assert lesson(mail) == expected


def test_tagged_mail_left_in_inbox_is_no_correction():
    found = taught([Mail("INBOX", "tagged INBOX"), *HISTORY])
    assert not found.corrected.any() and not found.moved.any()


def test_a_copy_is_no_correction():
    original, copy = (Mail(folder, "filed Work", content=1) for folder in ("Work", "Travel"))
    assert lesson(copy, original) == ordinary("Travel")
    assert lesson(original, copy) == ordinary("Work")


def test_copying_and_then_marking_deleted_is_a_move():
    original = Mail("Work", "filed Work", DELETED, content=1)
    assert lesson(Mail("Travel", "filed Work", content=1), original) == correction("Travel")


def test_copies_count_once_in_each_folder():
    found = taught([Mail(folder, content=1) for folder in ("Work", "Work", "Travel")])
    assert sorted(found.weights) == [0, 1, 1]


def test_a_trashed_copy_of_filed_mail_teaches_nothing():
    copies = (Mail(folder, "unsure INBOX", content=1) for folder in ("Trash", "Work"))
    assert lesson(*copies) is None


def test_advice_that_the_next_hop_ignores_was_only_a_tag():
    assert lesson(*[Mail("INBOX", "advised Work", 0)] * 6) is None
    followed = [Mail("Work", "advised Work")] * 6
    assert lesson(*[Mail("INBOX", "advised Work", 0)] * 6, *followed) == correction("INBOX")


@pytest.mark.parametrize(
    ("folder", "by", "days", "was_read", "expected"),
    [
        ("Work", SORT, 1, True, None),
        ("Work", SORT, 8, True, little("Work")),
        ("Work", SORT, 1, False, ordinary("Work")),
        ("INBOX", SORT, 1, True, correction("INBOX")),
        ("Travel", SORT, 1, True, correction("Travel")),
        ("Work", PLAN, 1, True, None),
        ("INBOX", PLAN, 1, True, ordinary("INBOX")),
    ],
)
def test_the_journal_stands_for_a_header(folder, by, days, was_read, expected):
    journal = {1: Placement("Work", by, NOW - days * DAY, was_read)}
    assert lesson(Mail(folder, content=1), journal=journal) == expected


def test_a_new_mailbox_learns_from_its_inbox_at_once():
    assert taught([Mail("INBOX", days=0), Mail("Work", days=0)]).weights.tolist() == [1, 1]


def test_it_says_when_time_alone_will_change_a_lesson():
    assert taught([Mail("Work", "filed Work", 0, 6), *HISTORY]).due == NOW + DAY
    assert taught(HISTORY).due == np.inf


def test_only_a_recent_move_can_be_a_precedent():
    found = taught([Mail("Travel", "filed Work", days=days) for days in (400, 10)])
    assert found.moved.tolist() == [False, True]


DOINGS = st.tuples(st.sampled_from(Action), st.sampled_from(["INBOX", "Work", "Spam", "Gone"]))
MAILS = st.builds(
    Mail,
    st.sampled_from([folder.name for folder in FOLDERS]),
    st.just("") | DOINGS.map(" ".join),
    st.integers(0, 127),
    st.floats(-10, 1000),
    st.integers(1, 6),
)


@given(st.lists(MAILS, max_size=12))
def test_whatever_the_mailbox_trash_says_nothing_of_spam_and_sent_nothing_at_all(mails):
    found = taught(mails)
    for mail, weight, spam_weight in zip(mails, found.weights, found.spam_weights, strict=True):
        assert 0 <= weight <= CORRECTION and 0 <= spam_weight <= CORRECTION
        if mail.folder in ("Sent", "Drafts") or mail.flags & DELETED:
            assert weight == spam_weight == 0
        if mail.folder == "Trash":
            assert spam_weight == 0
