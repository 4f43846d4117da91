import fcntl
import gzip
import os
import threading
import time

import pytest

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes import mbox_writer
from mailfilter.mailboxes.mailbox import DELETED
from mailfilter.mailboxes.opening import open_mailbox
from tests.support.stored import by_name, contents, lay_out, mbox, note

A, B, C = note("a", "From me\n", "Status: RO\n"), note("b"), note("c")
QUOTED = A.replace(b"\nFrom ", b"\n>From ")
FORMATS = {
    "Maildir": {
        "+": None,
        "cur/1500000000.a,U=7:2,FSb": A,
        "new/1500000001.b": B,
        "dovecot-keywords": b"0 $label1\n1 $NotJunk\n",
        ".Work/+": None,
        ".Work/cur/1400000000.c:2,a": C,
        ".Work/dovecot-keywords": b"0 $Junk\n",
    },
    "mbox": {"inbox": mbox(QUOTED, B), "Work": mbox(C)[:-1]},
    "MH": {
        "inbox/1": A,
        "inbox/2": B,
        "inbox/.mh_sequences": b"cur: 1\nflagged: 1\nunseen: 1-2\n",
        "Work/1": C,
    },
    "files": {"INBOX/m.eml": A, "INBOX/n.eml": B, "Work/m.eml": C},
}


def described(root):
    mailbox = open_mailbox(root)
    return {
        message: (folder.name, entry.flags, entry.arrived)
        for folder in mailbox.folders()
        for entry in mailbox.entries(folder)
        for message in mailbox.read(folder, [entry])
    }


@pytest.mark.parametrize("kind", FORMATS)
def test_a_move_keeps_bytes_flags_and_dates_and_can_be_undone(tmp_path, kind):
    before = described(lay_out(tmp_path, FORMATS[kind]))
    mailbox = open_mailbox(tmp_path)
    inbox, work = mailbox.folders()
    entry = mailbox.entries(inbox)[0]
    assert mailbox.move(inbox, [(entry, work)]) == [True]
    assert described(tmp_path) == before | {A: ("Work", *before[A][1:])}
    assert mailbox.move(inbox, [(entry, work)]) == [False]
    (entry,) = (each for each in mailbox.entries(work) if list(mailbox.read(work, [each])) == [A])
    assert mailbox.move(work, [(entry, inbox)]) == [True]
    assert described(tmp_path) == before
    assert not list(tmp_path.rglob("*.lock"))


def test_a_maildir_move_follows_new_flags_and_drops_the_old_folders_uid(tmp_path):
    mailbox = open_mailbox(lay_out(tmp_path, FORMATS["Maildir"]))
    inbox, work = mailbox.folders()
    entry = mailbox.entries(inbox)[0]
    os.rename(entry.place, tmp_path / "cur/1500000000.a,U=7:2,RSa")
    mailbox.move(inbox, [(entry, work)])
    assert (tmp_path / ".Work/cur/1500000000.a:2,RSb").read_bytes() == A
    assert (tmp_path / ".Work/dovecot-keywords").read_text() == "0 $Junk\n1 $label1\n"


def test_a_maildir_move_overwrites_nothing(tmp_path):
    mailbox = open_mailbox(lay_out(tmp_path, {"cur/1:2,": A, ".Work/cur/1:2,": B}))
    inbox, work = mailbox.folders()
    mailbox.move(inbox, [(*mailbox.entries(inbox), work)])
    assert sorted(contents(tmp_path)["Work"]) == [A, B]


def test_an_mbox_move_keeps_mail_that_came_since_and_spares_a_deleted_twin(tmp_path):
    twin = note("b", headers="X-Status: D\n")
    mailbox = open_mailbox(lay_out(tmp_path, {"inbox": mbox(twin, B), "Work": b""}))
    (tmp_path / "inbox").chmod(0o660)
    inbox, work = mailbox.folders()
    (live,) = (entry for entry in mailbox.entries(inbox) if not entry.flags & DELETED)
    mbox_writer.append(str(tmp_path / "inbox"), [C])
    mailbox.move(inbox, [(live, work)])
    assert contents(tmp_path) == {"INBOX": [twin, C], "Work": [B]}
    assert (tmp_path / "inbox").stat().st_mode & 0o777 == 0o660


def test_mail_from_a_writer_that_waited_with_the_old_file_open_is_kept(tmp_path):
    def deliver(file):
        with file:
            while os.fstat(file.fileno()).st_nlink:
                time.sleep(0.01)
            fcntl.lockf(file, fcntl.LOCK_EX)
            file.write(mbox(C))

    mailbox = open_mailbox(lay_out(tmp_path, {"inbox": mbox(B), "Work": b""}))
    inbox, work = mailbox.folders()
    late = threading.Thread(target=deliver, args=[(tmp_path / "inbox").open("ab")], daemon=True)
    late.start()
    mailbox.move(inbox, [(*mailbox.entries(inbox), work)])
    assert contents(tmp_path) == {"INBOX": [C], "Work": [B]}


def test_when_one_mbox_cannot_take_its_mail_nothing_is_lost_or_doubled(tmp_path):
    mailbox = open_mailbox(lay_out(tmp_path, {"inbox": mbox(B, C), "Good": b"", "Spoilt": b""}))
    inbox, *targets = mailbox.folders()
    (tmp_path / "Spoilt").write_bytes(b"\0no mbox")
    with pytest.raises(MailfilterError, match="Spoilt is not a plain mbox"):
        mailbox.move(inbox, list(zip(mailbox.entries(inbox), targets, strict=True)))
    assert contents(tmp_path) == {"INBOX": [C], "Good": [B]}


@pytest.mark.parametrize(
    ("tree", "reason"),
    [
        ({"Work": b"", "Work.msf": b""}, "Thunderbird"),
        ({"Work.gz": gzip.compress(mbox(C))}, "compressed"),
        ({"Work/+": None}, "one is mbox, and the other Maildir"),
        ({}, "symlink"),
    ],
)
def test_an_unsafe_move_is_refused(tmp_path, tree, reason):
    root = lay_out(tmp_path / "mail", {"inbox": mbox(B)} | tree)
    if not tree:
        (root / "Work").symlink_to(lay_out(tmp_path, {"outside": mbox(C)}) / "outside")
    before, mailbox = contents(root), open_mailbox(root)
    folders = by_name(mailbox)
    with pytest.raises(MailfilterError, match=reason):
        mailbox.move(folders["INBOX"], [(*mailbox.entries(folders["INBOX"]), folders["Work"])])
    assert contents(root) == before
