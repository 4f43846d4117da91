import errno
import mailbox
import os
from dataclasses import replace

import pytest

from mailfilter.config.sorting import Sorting
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes import maildir_writer
from mailfilter.mailboxes.quota import OverQuota
from mailfilter.sorting.delivery import Parcel, store
from mailfilter.sorting.users import NoMailbox, User
from mailfilter.sorting.verdict import Action, Verdict
from tests.support.instances import give_to_owner
from tests.support.programs import require_root

RAW = b"Subject: Hi\r\n\r\nFrom me\r\n"


def to(folder, **fields):
    return Parcel(RAW, Verdict(folder, Action.FILED, "sure", folder, 0.99, **fields))


def files(folder):
    return [path.read_bytes() for path in folder.glob("new/*")]


@pytest.fixture
def maildir(tmp_path):
    for name in ("", ".Work", ".B&APw-cher"):
        maildir_writer.create(tmp_path / "Maildir" / name)
    return tmp_path / "Maildir"


@pytest.fixture
def user(tmp_path, maildir):
    return User("ann", str(maildir), Sorting(), tmp_path, tmp_path / "model", home=str(tmp_path))


def test_a_message_is_stored_under_its_headers_with_its_exact_size(user, maildir):
    parcel = to("Work")._replace(sender="", recipient="Ann+x@d\nForged: y", rest=[b"more\r\n"])
    assert store(user, [parcel]) == [parcel.verdict]
    (path,) = maildir.glob(".Work/new/*")
    text = path.read_bytes()
    assert text.startswith(b"Return-Path: <>\nDelivered-To: Ann+x@d?Forged: y\nX-Mailfilter-")
    assert text.endswith(b"\nSubject: Hi\n\nFrom me\nmore\n")
    assert path.name.endswith(f",S={len(text)}")


def test_a_batch_goes_to_each_message_s_folder(user, maildir):
    store(user, [to("Work"), to("Bücher"), Parcel(RAW, None), to("Work")])
    assert len(files(maildir / ".Work")) == 2
    assert len(files(maildir / ".B&APw-cher")) == 1
    assert files(maildir) == [b"Subject: Hi\n\nFrom me\n"]


def test_the_file_and_then_its_directory_are_synced(user, maildir, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.readlink(f"/proc/self/fd/{fd}")))
    store(user, [to("INBOX")])
    assert [os.path.dirname(synced[0]), synced[1]] == [f"{maildir}/tmp", f"{maildir}/new"]


@pytest.mark.parametrize("name", ["Gone", "../Other", "/tmp", "Link", "Hollow", "a\nb", "\0"])
def test_a_folder_that_is_missing_or_leads_outside_gives_inbox(user, maildir, name):
    other = maildir.with_name("Other")
    maildir_writer.create(other)
    (maildir / ".Link").symlink_to(other)
    maildir_writer.create(maildir / ".Hollow")
    (maildir / ".Hollow/new").rmdir()
    (maildir / ".Hollow/new").symlink_to(other / "new")
    (verdict,) = store(user, [to(name)])
    assert (verdict.folder, verdict.action) == ("INBOX", Action.TAGGED)
    (text,) = files(maildir)
    assert text.startswith(b"X-Mailfilter-Folder: INBOX\nX-Mailfilter-Status: tagged;")
    assert not files(other)


@pytest.mark.parametrize("call", ["write", "fsync", "rename"])
def test_a_failure_leaves_nothing(user, maildir, monkeypatch, call):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, call, fail)
        results = store(user, [to("Work"), to("INBOX")])
    assert [result.errno for result in results] == [errno.ENOSPC] * 2
    assert not [path for path in maildir.rglob("*") if path.is_file()]


def test_a_new_user_gets_a_maildir_only_if_their_home_exists(user, tmp_path):
    home = tmp_path / "bob"
    bob = replace(user, mailbox=f"{home}/mail/Maildir", home=str(home))
    assert isinstance(store(bob, [to("INBOX")])[0], NoMailbox)
    assert not home.exists()
    home.mkdir()
    store(bob, [to("INBOX")])
    assert len(files(home / "mail/Maildir")) == 1


def test_another_uid_s_mailbox_is_not_written_to(user, maildir):
    require_root()
    give_to_owner(maildir)
    assert "belongs to uid" in str(store(user, [to("Work")])[0])
    assert not list(maildir.glob("**/new/*"))


def test_mbox_folders_and_an_inbox_elsewhere(user, tmp_path):
    (tmp_path / "mail").mkdir()
    (tmp_path / "mail/Work").write_bytes(b"From a Mon Jan  1 00:00:00 2024\nSubject: old\n\nx\n\n")
    user = replace(user, mailbox=str(tmp_path / "mail"))
    assert isinstance(store(user, [to("INBOX")])[0], MailfilterError)
    store(replace(user, inbox=str(tmp_path / "spool")), [to("Work"), to("Gone")])
    for path, subjects in (("mail/Work", ["old", "Hi"]), ("spool", ["Hi"])):
        assert [message["Subject"] for message in mailbox.mbox(tmp_path / path)] == subjects
    assert not (tmp_path / "mail/new").exists()


def test_only_spam_gets_the_subject_tag(user, maildir):
    user = replace(user, sorting=Sorting(subject_tag="[SPAM]"))
    store(user, [to("INBOX", spam=True), to("Work")])
    assert b"\nSubject: [SPAM] Hi\n" in files(maildir)[0]
    assert b"\nSubject: Hi\n" in files(maildir / ".Work")[0]


def test_quota_is_recorded_and_enforced(user, maildir):
    (maildir / "maildirsize").write_text("100000S,2C\n0 0\n")
    results = store(user, [to("Work"), to("INBOX"), to("INBOX")])
    assert [type(result) for result in results] == [Verdict, Verdict, OverQuota]
    work, inbox = map(len, files(maildir / ".Work") + files(maildir))
    assert (maildir / "maildirsize").read_text().endswith(f"\n{work} 1\n{inbox} 1\n")


@pytest.mark.parametrize("sums", ["900 1\n900 1\n", "garbage\n", "1 1\n" * 2000])
def test_stale_sums_refuse_nothing(user, maildir, sums):
    (maildir / "maildirsize").write_text(f"1000S\n{sums}")
    assert isinstance(store(user, [to("INBOX")])[0], Verdict)
    assert (maildir / "maildirsize").read_text() == f"1000S\n0 0\n{len(files(maildir)[0])} 1\n"
