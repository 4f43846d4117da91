import bz2
import gzip
import lzma
import mailbox as standard
import os

import pytest
import zstandard

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes import files
from mailfilter.mailboxes.mailbox import (
    ANSWERED,
    DELETED,
    FLAGGED,
    JUNK,
    NOT_JUNK,
    SEEN,
    Role,
)
from mailfilter.mailboxes.opening import open_mailbox
from tests.support.stored import SEPARATOR, by_name, contents, lay_out, mbox, note

A, B, C = note("a"), note("b"), note("c")
INTERNAL = note("DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA", headers="X-IMAP: 1 2\n")

# The same three messages in three folders, each time with what its programs leave lying about.
LAYOUTS = {
    "Maildir++": {
        "+": None,
        "new/1.x": A,
        ".R&-D/+": None,
        ".R&-D/cur/2.x:2,S": B,
        ".R&-D/cur/.DS_Store": b"\0",
        ".R&-D/tmp/half-written": B[:9],
        ".R&-D/maildirfolder": b"",
        ".R&-D.B&APw-ro 2/cur/3.x:2,": C,
        "dovecot.index.log": b"\0",
        "dovecot-uidlist": b"3 V1 N2\n",
        "subscriptions": b"R&-D\n",
        "courierimapkeywords/:list": b"x\n",
        ".notmuch/xapian/iamglass": b"\0",
    },
    "LAYOUT=fs in UTF-8": {"cur/1.x:2,": A, "R&D/cur/2.x:2,": B, "R&D/Büro 2/new/3.x": C},
    "mbsync": {
        "Inbox/cur/1.x,U=1:2,": A,
        "Inbox/.uidvalidity": b"1\n",
        "R&D/cur/2.x;2,S": B,
        "R&D/Büro 2/cur/3.x:2,": C,
        "sieve/main.sieve": b"keep;\n",
    },
    "MH": {
        "context": b"Current-Folder: inbox\n",
        "inbox/1": A,
        "inbox/,2": B,
        "inbox/.mh_sequences": b"cur: 1\n",
        "R&D/7": B,
        "R&D/Büro 2/2023": C,
        "R&D/Büro 2/.mh_sequences": b"",
    },
    ".eml files": {
        "README.txt": b"My mail.\n",
        "INBOX/first.eml": A,
        "INBOX/photo.jpg": b"\xff\xd8\0",
        "R&D/second one.EML": B,
        "R&D/.DS_Store": b"\0",
        "R&D/._second one.EML": b"\0",
        "R&D/Bu\u0308ro 2/third.eml": C,
        "lost+found/": None,
    },
    "mboxes": {
        "inbox": mbox(INTERNAL, A),
        "inbox.lock": b"",
        ".imap/inbox/dovecot.index": b"\0",
        ".subscriptions": b"",
        "R&-D.mbox": mbox(B),
        "R&-D/B&APw-ro 2.gz": gzip.compress(mbox(C)),
        "notes.txt": b"From here on, my notes.\n",
    },
    "Thunderbird": {
        "Inbox": mbox(A).replace(b"ann@example.org Mon", b"- Mon"),
        "Inbox.msf": b"// <!-- <mdb:mork",
        "R&D": b"From \n" + B,
        "R&D.msf": b"",
        "R&D.sbd/Büro 2": mbox(C),
        "R&D.sbd/Büro 2.msf": b"",
        "msgFilterRules.dat": b'version="9"\n',
        "filterlog.html": b"<p>",
    },
    "Apple Mail's export": {
        "INBOX.mbox/mbox": mbox(A),
        "INBOX.mbox/table_of_contents": b"\0",
        "R&D.mbox/mbox": mbox(B),
        "R&D/Büro 2.mbox/mbox": mbox(C),
    },
}


@pytest.mark.parametrize("confined", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_recognised(tmp_path, layout, confined):
    lay_out(tmp_path, LAYOUTS[layout])
    found = contents(f"{tmp_path}/", confined=confined)
    assert found == {"INBOX": [A], "R&D": [B], "R&D/Büro 2": [C]}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reading_changes_nothing(tmp_path, layout):
    def state():
        return {path: path.stat().st_ctime_ns for path in tmp_path.rglob("*")}

    before = (lay_out(tmp_path, LAYOUTS[layout]), state())[1]
    contents(tmp_path)
    assert state() == before


@pytest.mark.parametrize("kind", [standard.Maildir, standard.MH])
def test_mailboxes_that_the_standard_library_writes(tmp_path, kind):
    top = kind(tmp_path / "mail")
    top.add(A)
    top.add_folder("Work").add(B)
    top.add_folder("Empty")
    assert contents(tmp_path / "mail") == {"INBOX": [A], "Empty": [], "Work": [B]}


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ({"v1.2/cur/1": A}, {"v1.2": [A]}),
        ({"new/1.eml": A, "old/2.eml": B}, {"new": [A], "old": [B]}),
        ({"Lists/2022": mbox(A), "Lists/2023": b""}, {"Lists/2022": [A], "Lists/2023": []}),
        ({"ham/001.7c53": SEPARATOR + A, "ham/002.9f": B}, {"ham": [SEPARATOR + A, B]}),
        ({"art/1.txt": b"x", "art/2.html": b"<p>y"}, {"art": [b"x", b"<p>y"]}),
        ({"art/one": b"Plain text", "art/two": b"More"}, {"art": [b"Plain text", b"More"]}),
        ({"subscriptions": mbox(A), "dovecot": mbox(B)}, {"subscriptions": [A], "dovecot": [B]}),
        ({"Work": mbox(A), "Work.mbox": mbox(B)}, {"Work": [A], "Work (2)": [B]}),
        ({f"m/msg.{n}": SEPARATOR + A for n in range(30)}, {"m": [SEPARATOR + A] * 30}),
        ({f"box{n}": mbox(A, B) for n in range(30)}, {f"box{n}": [A, B] for n in range(30)}),
    ],
)
def test_files_whose_names_say_little(tmp_path, tree, expected):
    assert contents(lay_out(tmp_path, tree)) == expected


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, zstandard.compress]
)
def test_compressed_messages_are_read_up_to_the_limit(tmp_path, compress, monkeypatch):
    monkeypatch.setattr(files, "MAX_MESSAGE_BYTES", 100_000)
    whole, damaged = compress(A), compress(A)[:12] + bytes(range(200))
    lay_out(tmp_path, {"cur/1": whole, "cur/2": compress(bytes(5_000_000)), "cur/3": damaged})
    assert contents(tmp_path)["INBOX"][:2] == [A, bytes(100_000)]
    assert not contents(tmp_path)["INBOX"][2]


@pytest.mark.parametrize("limit", [0, 10, 65_536, 70_000, None])
@pytest.mark.parametrize("name", ["cur/1", "1.eml", "inbox"])
def test_a_read_gives_the_first_bytes(tmp_path, name, limit):
    large = note("large", "From here\n" * 20_000)
    stored = mbox(large.replace(b"\nFrom ", b"\n>From ")) if name == "inbox" else large
    mailbox = open_mailbox(lay_out(tmp_path, {name: stored}))
    (inbox,) = mailbox.folders()
    assert list(mailbox.read(inbox, mailbox.entries(inbox), limit)) == [large[:limit]]


def test_maildir_flags_keywords_and_dates(tmp_path):
    names = ["1500000001.a:2,FRS", "1500000002.b,S=9:2,Tb", "1500000003.c:2,Sac", "1900000000.d"]
    lay_out(tmp_path, {f"cur/{name}": A for name in names})
    (tmp_path / "dovecot-keywords").write_text("0 $NotJunk\n1 Junk\n2 $label1\n")
    os.utime(tmp_path / "cur" / names[3], (0, 1_400_000_000))
    mailbox = open_mailbox(tmp_path)
    assert [(entry.arrived, entry.flags) for entry in mailbox.entries(*mailbox.folders())] == [
        (1_400_000_000, 0),
        (1_500_000_001, FLAGGED | ANSWERED | SEEN),
        (1_500_000_002, DELETED | JUNK),
        (1_500_000_003, SEEN | NOT_JUNK),
    ]


def test_a_key_outlives_a_change_of_flags_but_not_of_content(tmp_path):
    mailbox = open_mailbox(lay_out(tmp_path, {"+": None, "new/1": A, ".Work/cur/1": B}))
    inbox, work = mailbox.folders()
    (before,) = mailbox.entries(inbox)
    (tmp_path / "new/1").rename(tmp_path / "cur/1:2,S")
    assert [entry.key for entry in mailbox.entries(inbox)] == [before.key]
    assert mailbox.entries(work)[0].key != before.key


def test_a_message_in_two_folders_is_once_in_each(tmp_path):
    lay_out(tmp_path, {"+": None, "new/1": A, ".Work/+": None})
    os.link(tmp_path / "new/1", tmp_path / "cur/1:2,S")  # As in the middle of a client's move.
    os.link(tmp_path / "new/1", tmp_path / ".Work/cur/1:2,S")
    assert contents(tmp_path) == {"INBOX": [A], "Work": [A]}


def test_mh_sequences_are_flags(tmp_path):
    lay_out(tmp_path, {str(n): A for n in (1, 2, 3, 10)})
    (tmp_path / ".mh_sequences").write_text("unseen: 2-999999999999\nflagged: 1\n 3\nreplied: 7\n")
    mailbox = open_mailbox(tmp_path)
    flags = [entry.flags for entry in mailbox.entries(*mailbox.folders())]
    assert flags == [SEEN | FLAGGED, 0, FLAGGED, 0]


@pytest.mark.parametrize(
    ("names", "order"),
    [
        ("ham/000001.eml ham/000002.eml spam/000000.eml", [2, 3, 1]),
        ("ham/20200102030405.eml spam/20190102030405.eml", [2, 1]),
        ("ham/1.eml ham/2.eml spam/1.eml", [0, 0, 0]),
        (" ".join(f"ham/{n}.eml" for n in range(20)) + " spam/1.eml", [0] * 21),
        ("ham/hello.eml spam/1.eml", [0, 0]),
    ],
)
def test_numbers_that_run_through_all_folders_are_the_order(tmp_path, names, order):
    mailbox = open_mailbox(lay_out(tmp_path, dict.fromkeys(names.split(), A)))
    assert [e.arrived for folder in mailbox.folders() for e in mailbox.entries(folder)] == order


@pytest.mark.parametrize("names", [("cur/1", "cur/2"), ("1.eml", "2.eml")])
def test_a_file_that_vanishes_is_skipped(tmp_path, names):
    mailbox = open_mailbox(lay_out(tmp_path, dict(zip(names, (A, B), strict=True))))
    (inbox,) = mailbox.folders()
    entries = mailbox.entries(inbox)
    (tmp_path / names[0]).unlink()
    assert list(mailbox.read(inbox, entries)) == [None, B]
    assert len(mailbox.entries(inbox)) == 1


def test_inbox_elsewhere(tmp_path):
    lay_out(tmp_path, {"spool/ann": mbox(A), "mail/Work": mbox(B, C)})
    spool, mail = tmp_path / "spool/ann", tmp_path / "mail"
    assert contents(mail, inbox=spool) == {"INBOX": [A], "Work": [B, C]}
    spool.unlink()
    assert contents(mail, inbox=spool) == {"Work": [B, C]}
    with pytest.raises(MailfilterError, match="no/such"):
        contents(mail, inbox=tmp_path / "no/such")


def test_a_missing_or_bare_path_fails_loudly(tmp_path):
    with pytest.raises(MailfilterError, match="No such file"):
        open_mailbox(tmp_path / "gone")
    with pytest.raises(MailfilterError, match="holds no mail folders"):
        contents(tmp_path)
    with pytest.raises(MailfilterError, match="is not an mbox"):
        contents(lay_out(tmp_path, {"letter": A}) / "letter")
    assert contents(lay_out(tmp_path / "new user", {"+": None})) == {"INBOX": []}


def test_shared_virtual_and_symlinked_folders_are_ignored(tmp_path):
    tree = {"+": None, ".Team/+": None, ".Team/dovecot-shared": b"", ".Mist/+": None}
    root = lay_out(tmp_path, tree | {".All/+": None, ".All/dovecot-virtual": b"*\n all\n"})
    (root / ".Link").symlink_to(".Mist")
    (root / "loop").symlink_to(".")
    folders = by_name(open_mailbox(root, roles={"Mist": Role.JUNK}))
    assert {name: folder.role for name, folder in folders.items()} == {
        "INBOX": Role.INBOX,
        "Mist": Role.JUNK,
    } | dict.fromkeys(["Team", "All", "Link", "loop"], Role.IGNORED)


def test_no_symlink_leads_out_of_a_confined_mailbox(tmp_path):
    secret = note("secret")
    other = lay_out(tmp_path / "bob", {"cur/1": secret, "box": mbox(secret), "1.eml": secret})
    ann = lay_out(tmp_path / "ann", {"INBOX/cur/1": A, "Half/new/2": B, "Half/tmp/": None})
    for link, target in {
        "INBOX/cur/2": "cur/1",
        "Half/cur": "cur",
        "Whole": ".",
        "box": "box",
        "1.eml": "1.eml",
    }.items():
        (ann / link).symlink_to(other / target)
    os.mkfifo(ann / "INBOX/cur/3")
    found = contents(ann, confined=True, roles={"Whole": Role.FOLDER})
    assert found == {"INBOX": [A], "Half": [B], "Whole": []}
    assert secret in contents(ann)["INBOX"]
    (tmp_path / "spool").symlink_to(other / "box")
    for location, inbox in ((tmp_path / "spool", None), (ann, tmp_path / "spool")):
        assert secret in contents(location, inbox=inbox)["INBOX"]


def test_a_folder_that_turns_into_a_symlink_after_the_listing_is_not_followed(tmp_path):
    lay_out(tmp_path, {"ann/.Work/cur/1": A, "bob/cur/1": B})
    mailbox = open_mailbox(tmp_path / "ann", confined=True)
    (work,) = mailbox.folders()
    entries = mailbox.entries(work)
    (tmp_path / "ann/.Work").rename(tmp_path / "aside")
    (tmp_path / "ann/.Work").symlink_to(tmp_path / "bob")
    assert list(mailbox.read(work, entries)) == [None]


def test_folders_nested_past_the_limit_are_refused(tmp_path):
    with pytest.raises(MailfilterError, match="more than 100 levels"):
        contents(lay_out(tmp_path, {"a/" * 102: None}))


@pytest.mark.parametrize(
    ("layout", "change"),
    [
        ("Maildir++", lambda root: (root / "new/9").write_bytes(A)),
        ("Maildir++", lambda root: (root / ".R&-D/cur/2.x:2,S").rename(root / ".R&-D/cur/2.x:2,")),
        ("Maildir++", lambda root: (root / ".R&-D").rename(root / ".Lab")),
        ("Maildir++", lambda root: (root / "dovecot-keywords").write_text("0 $Junk\n")),
        ("Maildir++", lambda root: lay_out(root, {".New/+": None})),
        ("MH", lambda root: (root / "inbox/.mh_sequences").write_text("cur: 2\n")),
        (".eml files", lambda root: (root / "INBOX/first.eml").write_bytes(B)),
        ("mboxes", lambda root: (root / "R&-D.mbox").write_bytes(mbox(C))),
    ],
)
def test_the_stamp_shows_a_change_however_soon_it_comes(tmp_path, layout, change):
    mailbox = open_mailbox(lay_out(tmp_path, LAYOUTS[layout]))
    before = mailbox.stamp()
    change(tmp_path)
    assert before != mailbox.stamp() == open_mailbox(tmp_path).stamp()


def test_the_stamp_passes_over_what_is_not_mail(tmp_path):
    mailbox = open_mailbox(lay_out(tmp_path, LAYOUTS["Maildir++"]))
    before = mailbox.stamp()
    lay_out(tmp_path, {"dovecot.index.cache": b"\0", "tmp/arriving": A})
    assert mailbox.stamp() == before


def test_the_directories_to_watch(tmp_path):
    lay_out(tmp_path, {"mail/+": None, "mail/.A/+": None, "mail/B/+": None, "spool/ann": b""})
    found = open_mailbox(tmp_path / "mail", inbox=tmp_path / "spool/ann").directories()
    assert sorted(os.path.relpath(path, tmp_path / "mail") for path in found) == sorted(
        ". cur new .A/cur .A/new B B/cur B/new ../spool".split()  # noqa: SIM905
    )
