import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.mailboxes.places import folder_path
from tests.support.stored import lay_out, mbox, note

BOX = mbox(note("a"), note("b"))


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("Work", ".Work/+"),
        ("Büro/R&D", ".B&APw-ro.R&-D/+"),
        ("Büro/R&D", ".Büro.R&D/+"),
        ("Büro", ".Bu\u0308ro/+"),
        ("台北/v1.2", "&U,BTFw-/v1.2/+"),
        ("v1.2", ".v1\\2e2/+"),
        ("INBOX/Work", ".INBOX.Work/+"),
        ("INBOX", "+"),
        ("INBOX", "Inbox/+"),
        ("INBOX", "inbox"),
        ("Lists/Büro", "Lists/B&APw-ro"),
        ("Work", "Work.mbox"),
    ],
)
def test_a_folder_is_found_by_its_name(tmp_path, name, stored):
    lay_out(tmp_path, {stored: BOX})
    expected = tmp_path / stored.removesuffix("+")
    assert folder_path(str(tmp_path), name) == str(expected)


@pytest.fixture
def mailbox(tmp_path):
    tree = {"bob/+": None, "bob/.Work/+": None, "bob/box": BOX, "ann/+": None, "ann/.A.B/+": None}
    lay_out(tmp_path, tree | {"ann/.Team/+": None, "ann/.Team/dovecot-shared": b""})
    for link, target in {".Link": "bob", "fs": "bob", "box": "bob/box"}.items():
        (tmp_path / "ann" / link).symlink_to(tmp_path / target)
    return str(tmp_path / "ann")


@pytest.mark.parametrize(
    "name",
    "Missing|Link|fs|fs/Work|fs/.Work|box|Team|A|A.B|../bob|/|.|..|./bob||cur|A/B\0".split("|"),  # noqa: SIM905
)
def test_what_is_not_the_users_own_folder_is_not_found(mailbox, name):
    assert folder_path(mailbox, name) is None


@pytest.mark.parametrize("tree", [{"Work/1": note("a")}, {"Work": BOX, "Work.msf": b""}])
def test_formats_that_cannot_take_deliveries_are_not_found(tmp_path, tree):
    assert folder_path(str(lay_out(tmp_path, tree)), "Work") is None


@given(st.lists(st.sampled_from([*"./AB", "..", "bob", "fs", "&AC8-"]) | st.text()).map("".join))
def test_no_name_leads_outside(mailbox, name):
    path = folder_path(mailbox, name)
    assert path is None or os.path.realpath(path) in (mailbox, f"{mailbox}/.A.B")
