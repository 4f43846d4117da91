import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.mailboxes.mailbox import Role
from mailfilter.mailboxes.names import from_utf7, natural_order, shown, to_utf7
from mailfilter.mailboxes.roles import role_of


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        ("Entw&APw-rfe", "Entwürfe"),
        ("Entwürfe", "Entwürfe"),
        ("Entwu\u0308rfe", "Entwürfe"),
        ("R&-D", "R&D"),
        ("R&D", "R&D"),
        ("R&D-2020", "R&D-2020"),
        ("&U,BTFw-", "台北"),
        ("v1\\2e2", "v1.2"),
        ("&AC8-etc", "&AC8-etc"),
        ("a&AAo-b", "a\\0ab"),
    ],
)
def test_a_name_is_shown_as_people_write_it(stored, name):
    assert shown(stored) == name


@given(st.text())
def test_modified_utf7_gives_back_any_name(name):
    stored = to_utf7(name)
    assert stored.isascii() and stored.isprintable()
    assert from_utf7(stored) == name


@given(st.binary(min_size=1) | st.text("&-,+AQgo2D/x", min_size=1).map(str.encode))
def test_any_stored_name_becomes_one_line_of_text(stored):
    name = shown(os.fsdecode(stored))
    assert len(name.splitlines()) <= 1 and "\n" not in name and "\0" not in name
    assert name.encode().decode() == name
    assert "/" not in name or b"/" in stored


def test_files_are_ordered_as_people_count():
    assert natural_order(["10", "9", "b2.eml", "b10.eml"]) == ["9", "10", "b2.eml", "b10.eml"]


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (Role.INBOX, "INBOX"),
        (Role.JUNK, "Spam|junk|Junk E-mail|Junk Email|[Gmail]/Spam|INBOX/Junk|Junk/Old|垃圾邮件"),
        (Role.JUNK, "Courrier indésirable|COURRIER INDESIRABLE|Спам|Local Folders/Junk"),
        (Role.SENT, "Sent|Gesendet|sent-mail|sent-mail-jan-2020|[Gmail]/Sent Mail|Sent/2019"),
        (Role.TRASH, "Trash|Papierkorb|Deleted Items|deleted_items|Trash/Work|Trash/Junk"),
        (Role.ARCHIVE, "Archive|Archives/2020|Archiv"),
        (Role.IGNORED, "Drafts|Entwürfe|Outbox|Templates|Notes|Snoozed|Public/News"),
        (Role.IGNORED, "[Gmail]/All Mail|[Gmail]/Alle Nachrichten|[Gmail]/Important"),
        (Role.FOLDER, "Work|INBOX/Work|Lists/Spam|Spam research|Presents|Important|ham|---"),
    ],
)
def test_roles_by_name(role, names):
    assert {name: role_of(name) for name in names.split("|")} == dict.fromkeys(
        names.split("|"), role
    )


def test_the_configuration_overrides_a_name_and_reaches_its_children():
    roles = {"Spam": Role.FOLDER, "mist": Role.JUNK, "Mist/Keep": Role.FOLDER, "INBOX": Role.INBOX}
    assert role_of("Spam", roles) is Role.FOLDER
    assert role_of("Mist/Old", roles) is Role.JUNK
    assert role_of("Mist/Keep", roles) is Role.FOLDER
    assert role_of("INBOX/Work", roles) is Role.FOLDER
