"""What the watcher takes for a move, and what it does not."""

import errno
import os
import shutil
from contextlib import closing
from dataclasses import replace

import pytest
from inotify_simple import INotify

from mailfilter.config.site import Config
from mailfilter.mailboxes.mbox_writer import append
from mailfilter.sorting.changes import Changes, KernelLimit
from mailfilter.sorting.mailbox_of import mailbox_of
from mailfilter.sorting.users import personal_user
from tests.support.home import FOLDERS, Home
from tests.support.stored import lay_out, mbox, note


@pytest.fixture
def changes():
    with closing(Changes()) as changes:
        yield changes


def follow(changes, mailbox, inbox=None):
    user = personal_user(Config(), str(mailbox), inbox and str(inbox))
    user = replace(user, address=str(mailbox))
    changes.follow(user, mailbox_of(Config(), user).directories())
    return user


def moved(changes):
    changes.read()
    users = [user for user, change in changes.pending.items() if change.teaches]
    changes.pending.clear()
    return users


def first(home, folder="INBOX"):
    return home.messages(folder)[0]


def deliver(home):
    return home.deliver(note("New"))


def read_by_link(home):
    new = deliver(home)
    os.link(new, home.maildir / "cur" / f"{new.name}:2,S")
    new.unlink()


ACTS = {
    "a delivery": (deliver, False),
    "a delivery that is then read": (lambda home: home.move(deliver(home), "INBOX"), False),
    "the same, by a link": (read_by_link, False),
    "flags": (lambda home: home.move(first(home), "INBOX", "FRS"), False),
    "a label": (lambda home: home.move(first(home), "INBOX", "Sa"), False),
    "$NotJunk on good mail": (lambda home: home.move(first(home), "INBOX", "Sc"), False),
    "a draft": (lambda home: home.file("Drafts", note("Draft")), False),
    "emptying Trash": (lambda home: first(home, "Trash").unlink(), False),
    "an index": (lambda home: (home.maildir / "dovecot-keywords").unlink(), False),
    "a move": (lambda home: home.move(first(home), "Work"), True),
    "a move of new mail": (lambda home: home.move(deliver(home), "Work", ""), True),
    "a rescue from Trash": (lambda home: home.move(first(home, "Trash"), "Work"), True),
    "a copy": (lambda home: shutil.copy(first(home), home.folder("Work") / "new"), True),
    "marking deleted": (lambda home: home.move(first(home), "INBOX", "ST"), True),
    "$Junk": (lambda home: home.move(first(home), "INBOX", "Sb"), True),
    "$NotJunk on spam": (lambda home: home.move(first(home, "Junk"), "Junk", "Sc"), True),
    "a renamed folder": (lambda home: home.folder("Work").rename(home.maildir / ".Job"), True),
}


@pytest.mark.parametrize(("act", "teaches"), ACTS.values(), ids=ACTS)
def test_in_a_maildir(tmp_path, changes, act, teaches):
    home = Home(tmp_path).fill([*FOLDERS, "Trash", "Drafts"], 1)
    for folder in FOLDERS:
        (home.folder(folder) / "dovecot-keywords").write_text("0 $Label1\n1 $Junk\n2 NonJunk\n")
    user = follow(changes, home.maildir)
    follow(changes, Home(tmp_path, "bob@example.org").maildir)
    act(home)
    assert moved(changes) == [user] * teaches


def test_a_folder_that_is_made_slowly_is_noticed(tmp_path, changes):
    home = Home(tmp_path)
    user = follow(changes, home.maildir)
    (home.maildir / ".New").mkdir()
    assert moved(changes) == [user]
    home.folder("New")
    changes.read()
    assert changes.pending[user].rearranged


def test_mboxes_with_a_shared_spool(tmp_path, changes):
    two = mbox(note("One"), note("Two"))
    lay_out(tmp_path, dict.fromkeys(["spool/ann", "spool/bob", "ann/Work", "bob/Work"], two))
    ann, bob = (follow(changes, tmp_path / n, tmp_path / "spool" / n) for n in ("ann", "bob"))
    for name in ("spool/ann", "ann/Work"):
        append(str(tmp_path / name), [note("Three")])
    assert moved(changes) == []
    (tmp_path / "spool/bob").write_bytes(mbox(note("One")))
    assert moved(changes) == [bob]
    (tmp_path / "ann/Work").write_bytes(two)
    assert moved(changes) == [ann]


def test_loose_files(tmp_path, changes):
    lay_out(tmp_path, {"inbox/1": note("One"), "work/1": note("Two")})
    user = follow(changes, tmp_path)
    (tmp_path / "inbox/2").write_bytes(note("Three"))
    assert moved(changes) == []
    (tmp_path / "inbox/2").rename(tmp_path / "work/2")
    assert moved(changes) == [user]


def refuse(number):
    def call(*_):
        raise OSError(number, os.strerror(number))

    return call


def test_the_kernels_limits_are_named(tmp_path, changes, monkeypatch):
    monkeypatch.setattr(INotify, "add_watch", refuse(errno.ENOSPC))
    with pytest.raises(KernelLimit, match=r"fs\.inotify\.max_user_watches = \d+"):
        follow(changes, Home(tmp_path).maildir)
    monkeypatch.setattr("mailfilter.sorting.changes.INotify", refuse(errno.EMFILE))
    with pytest.raises(KernelLimit, match=r"fs\.inotify\.max_user_instances = \d+"):
        Changes()


def test_lost_events_are_told(tmp_path, changes):
    with open("/proc/sys/fs/inotify/max_queued_events") as setting:
        if (room := int(setting.read())) > 100_000:
            pytest.skip("the queue is too long to fill")
    home = Home(tmp_path).fill(["INBOX"], 1)
    follow(changes, home.maildir)
    one, other = first(home), home.maildir / "cur/other"
    for _ in range(room // 4 + 1):
        one.rename(other).rename(one)
    with pytest.raises(KernelLimit, match="max_queued_events"):
        changes.read()
