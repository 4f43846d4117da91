import itertools
import logging
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from imapclient import IMAPClient

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.imap_fetch import uid_set
from mailfilter.mailboxes.mailbox import DELETED, FLAGGED, JUNK, SEEN, Role
from mailfilter.mailboxes.opening import open_mailbox
from mailfilter.parallel import parallel_map
from mailfilter.sorting.mailbox_of import mailbox_of
from tests.support.dovecot import MASTER, PASSWORD, Dovecot
from tests.support.imap import configured, crlf, mail_client
from tests.support.instances import free_port, give_to_owner, public_folder
from tests.support.stored import by_name, contents, held, lay_out, note

pytestmark = pytest.mark.real_servers

A, B, C = (crlf(note(subject)) for subject in "abc")
THEN = datetime(2020, 2, 3, 4, 5, 6, tzinfo=UTC)
ADDRESSES = [f"user{n}@example.org" for n in range(60)]
SETTINGS = """
auth_mechanisms = plain login xoauth2
mail_fsync = never
namespace inbox {
  inbox = yes
  mailbox Mist {
    special_use = \\Junk
  }
  mailbox Everything {
    special_use = \\All
  }
}
"""
COURIER = """
imap_capability = IMAP4rev1 NAMESPACE %s
namespace inbox {
  inbox = yes
  prefix = INBOX.
}
namespace {
  type = public
  prefix = Firm.
  location = maildir:~/firm
  subscriptions = no
}
"""
_unused = iter(ADDRESSES)


@pytest.fixture(scope="module")
def dovecot():
    with public_folder() as root, Dovecot(root, ADDRESSES, settings=SETTINGS, tls=True) as server:
        yield server


@pytest.fixture
def ann():
    return next(_unused)


@pytest.fixture
def mailbox(dovecot, ann, tmp_path):
    with closing(mailbox_of(*configured(dovecot, ann, tmp_path))) as opened:
        yield opened


def fill(dovecot, address, folders):
    with mail_client(dovecot, address) as client:
        for name, messages in folders.items():
            if name != "INBOX":
                client.create_folder(name)
            for message, *flags in messages:
                client.append(name, message, flags, THEN)


def described(mailbox):
    return [
        (folder, entry.flags, entry.arrived, message.replace(b"\r", b""))
        for folder in mailbox.folders()
        for entry in mailbox.entries(folder)
        for message in mailbox.read(folder, [entry])
    ]


def test_uid_sets():
    assert uid_set([7, 1, 2, 3, 9, 10, 2]) == "1:3,7,9:10"


def test_imap_shows_what_the_maildir_does_and_changes_no_flag(dovecot, ann, mailbox):
    names = ["R&D.Büro", "台北", 'a "b" \\c', "007", "Gesendet"]
    fill(dovecot, ann, {name: [(A, rb"\Seen", rb"\Flagged", "$Junk")] for name in names})
    fill(dovecot, ann, {"INBOX": [(B,)]})
    on_disk = described(open_mailbox(dovecot.maildir(ann)))
    assert [flags for _, flags, *_ in on_disk] == [0] + [SEEN | FLAGGED | JUNK] * 5
    assert described(mailbox) == on_disk
    assert described(open_mailbox(dovecot.maildir(ann))) == on_disk
    with mail_client(dovecot, ann) as client:
        assert client.select_folder("INBOX")[b"RECENT"] == 1


def test_special_use_marks_give_roles(dovecot, ann, mailbox):
    fill(dovecot, ann, dict.fromkeys(["Mist", "Mist.Old", "Everything", "Work"], ()))
    assert {folder.name: folder.role for folder in mailbox.folders()} == {
        "INBOX": Role.INBOX,
        "Everything": Role.IGNORED,
        "Mist": Role.JUNK,
        "Mist/Old": Role.JUNK,
        "Work": Role.FOLDER,
    }


def test_only_the_start_of_a_message_is_fetched_in_any_process(dovecot, ann, mailbox):
    fill(dovecot, ann, {"INBOX": [(A + b"line\r\n" * 100_000,), (B,), (C,)]})
    (inbox,) = mailbox.folders()
    entries = mailbox.entries(inbox)
    forked = parallel_map(lambda entry: next(mailbox.read(inbox, [entry], len(A))), entries)
    assert list(forked) == list(mailbox.read(inbox, entries, len(A))) == [A, B, C]


def test_the_stamp_and_the_listing_follow_every_change(dovecot, ann, mailbox):
    fill(dovecot, ann, {"Work": [(A,), (B,)]})
    work = by_name(mailbox)["Work"]
    stamps, entries = [mailbox.stamp()], mailbox.entries(work)
    assert mailbox.stamp() == stamps[0]
    with mail_client(dovecot, ann) as client:
        client.select_folder("Work")
        client.add_flags([1], ["$Junk"])
        stamps.append(mailbox.stamp())
        assert mailbox.entries(work) == [entries[0]._replace(flags=JUNK), entries[1]]
        client.move([1], "INBOX")
        assert list(mailbox.read(work, entries))[1] == B
        stamps.append(mailbox.stamp())
        assert list(mailbox.read(work, entries)) == [None, B]
    assert len(set(stamps)) == 3


def test_old_uids_mean_nothing_under_a_new_uidvalidity(dovecot, ann, mailbox):
    fill(dovecot, ann, {"Work": [(A,)]})
    inbox, work = mailbox.folders()
    old = mailbox.entries(work)
    mailbox.close()
    with mail_client(dovecot, ann) as client:
        client.delete_folder("Work")
    assert mailbox.entries(work) == []
    fill(dovecot, ann, {"Work": [(B,)]})
    assert mailbox.entries(work)[0].key != old[0].key
    assert list(mailbox.read(work, old)) == [None]
    assert mailbox.move(work, [(old[0], inbox)]) == [False]
    assert held(mailbox) == {"INBOX": [], "Work": [B]}


@pytest.mark.parametrize("extensions", ["MOVE UIDPLUS", "UIDPLUS", ""])
def test_namespaces_and_moves_with_and_without_extensions(tmp_path, extensions):
    ann = ADDRESSES[0]
    with public_folder() as root, Dovecot(root, [ann], settings=COURIER % extensions) as dovecot:
        inbox = [(A, rb"\Flagged"), (B, rb"\Deleted"), (C,)]
        fill(dovecot, ann, {"INBOX": inbox, "INBOX.Work": [], "INBOX.Junk": [], "Firm.News": []})
        with closing(mailbox_of(*configured(dovecot, ann, tmp_path))) as mailbox:
            inbox, news, junk, work = mailbox.folders()
            assert (news.role, junk.role, work.name) == (Role.IGNORED, Role.JUNK, "Work")
            before = mailbox.stamp()
            assert mailbox.move(inbox, [(mailbox.entries(inbox)[0], work)]) == [True]
            assert mailbox.stamp() != before
            left = [] if extensions else [("INBOX", FLAGGED | DELETED, note("a"))]
            left += [("INBOX", DELETED, note("b")), ("INBOX", 0, note("c"))]
            found = described(mailbox)
            assert [(f.name, flags, text) for f, flags, _, text in found] == [
                *left,
                ("Work", FLAGGED, note("a")),
            ]
            assert {arrived for _, _, arrived, _ in found} == {THEN.timestamp()}


def test_a_restart_in_mid_read_loses_and_repeats_nothing(dovecot, ann, mailbox):
    messages = [note(n) for n in range(600)]
    files = {f"cur/{1_500_000_000 + n}.x:2,": message for n, message in enumerate(messages)}
    give_to_owner(lay_out(dovecot.maildir(ann), files))
    (inbox,) = mailbox.folders()
    reading = mailbox.read(inbox, mailbox.entries(inbox), 1000)
    first = list(itertools.islice(reading, 100))
    dovecot.restart()
    assert sorted([*first, *reading]) == sorted(map(crlf, messages))


def test_a_restart_between_the_copy_and_the_delete_doubles_nothing(
    dovecot, ann, mailbox, monkeypatch
):
    def half_a_move(client, uids, target):
        monkeypatch.undo()
        client.copy(uids, target)
        dovecot.restart()
        client.noop()

    fill(dovecot, ann, {"INBOX": [(A,), (B,), (C,)], "Work": []})
    inbox, work = mailbox.folders()
    monkeypatch.setattr(IMAPClient, "move", half_a_move)
    assert (
        mailbox.move(inbox, [(entry, work) for entry in mailbox.entries(inbox)[:2]]) == [True] * 2
    )
    assert dovecot.messages(ann) == {"INBOX": [C], "Work": [A, B]}


@pytest.mark.parametrize("scheme", ["imap", "imaps"])
def test_tls_is_verified(dovecot, ann, tmp_path, scheme):
    port = dovecot.imaps_port if scheme == "imaps" else dovecot.imap_port
    url = f"{scheme}://{ann}@127.0.0.1:{port}"
    with pytest.raises(MailfilterError, match=r"cannot be trusted.*ca_file"):
        mailbox_of(*configured(dovecot, ann, tmp_path, url, plaintext=False)).folders()
    trusting = configured(dovecot, ann, tmp_path, url, plaintext=False, ca_file=dovecot.certificate)
    with closing(mailbox_of(*trusting)) as mailbox:
        assert held(mailbox) == {"INBOX": []}


def test_no_password_goes_to_a_server_without_tls(tmp_path):
    with public_folder() as root, Dovecot(root, ADDRESSES[:1]) as dovecot:
        with pytest.raises(MailfilterError, match="offers no STARTTLS"):
            mailbox_of(*configured(dovecot, ADDRESSES[0], tmp_path, plaintext=False)).folders()
        assert "Login:" not in dovecot.log()


@pytest.mark.parametrize(
    "settings",
    [
        {"password_file": None, "password_command": f'test "$MAILFILTER_USER" && echo {PASSWORD}'},
        {"password_file": None},
        {"master_user": MASTER},
        {"auth": "xoauth2"},
    ],
)
def test_ways_to_log_in_leave_no_secret_in_a_log(
    dovecot, ann, tmp_path, settings, caplog, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".netrc").touch(0o600)
    if settings == {"password_file": None}:
        (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login {ann} password {PASSWORD}\n")
    fill(dovecot, ann, {"INBOX": [(A,)]})
    caplog.set_level(logging.DEBUG)
    with closing(mailbox_of(*configured(dovecot, ann, tmp_path, **settings))) as mailbox:
        assert held(mailbox) == {"INBOX": [A]}
    assert PASSWORD not in caplog.text and "Subject" not in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_password_file_as_editors_save_it(dovecot, ann, mailbox, tmp_path, encoding):
    (tmp_path / "password").write_bytes(f"{PASSWORD} \r\nuser: ann\r\n".encode(encoding))
    assert held(mailbox) == {"INBOX": []}


def test_a_secret_that_has_expired_is_fetched_again(dovecot, ann, mailbox):
    mailbox.folders()
    mailbox.close()
    mailbox._connection._secret = "yesterday's token"
    assert held(mailbox) == {"INBOX": []}


def test_failures_name_their_cause_and_no_secret(dovecot, ann, tmp_path):
    config, user = configured(dovecot, ann, tmp_path)
    command = replace(config.imap, password_file=None, password_command="echo hunter2; false")
    (tmp_path / "password").write_text("hunter2")
    for url, imap, cause in [
        (user.mailbox, config.imap, "cannot log in as .*Authentication failed"),
        (user.mailbox, command, "password_command ended with status 1"),
        (user.mailbox, replace(config.imap, password_file=tmp_path / "no"), "no: No such file"),
        (user.mailbox.replace("imap:", "imaps:"), config.imap, "does not start with TLS"),
        (user.mailbox + "/Work", config.imap, "no folder"),
        (f"imap://ann:hunter2@127.0.0.1:{dovecot.imap_port}", config.imap, "a password in a URL"),
        ("imap://ann:hunter2", config.imap, "malformed"),
        (f"imap://127.0.0.1:{free_port()}", config.imap, "cannot reach .*refused"),
    ]:
        with pytest.raises(MailfilterError, match=cause) as caught:
            mailbox_of(replace(config, imap=imap), replace(user, mailbox=url)).folders()
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("method", ["gz", "bz2", "zstd", "lz4"])
def test_files_that_dovecot_compressed_are_read_from_disk(method):
    ann, large = ADDRESSES[0], note("large", "A line.\n" * 30_000)
    settings = f"mail_plugins = zlib\nplugin {{\n zlib_save = {method}\n}}\n"
    with public_folder() as root, Dovecot(root, [ann], settings=settings) as dovecot:
        fill(dovecot, ann, {"INBOX": [(large, rb"\Seen")]})
        assert next(dovecot.maildir(ann).glob("cur/*")).stat().st_size < 10_000
        assert contents(dovecot.maildir(ann)) == {"INBOX": [large]}


def test_mboxes_that_dovecot_wrote_are_read_and_moved_between(tmp_path):
    ann = ADDRESSES[0]
    awkward = crlf(note("a", "\nFrom bob@example.org Mon Jan  4 10:00:00 2021\nTo: x\n\nText.\n"))
    with public_folder() as root, Dovecot(root, [ann], location="mbox:~/mail") as dovecot:
        fill(dovecot, ann, {"INBOX": [(awkward, rb"\Seen", "$Junk"), (B,)], "Büro": [(C,)]})
        mailbox = open_mailbox(dovecot.home(ann) / "mail")
        inbox, office = mailbox.folders()
        entries = mailbox.entries(inbox)
        assert [entry.flags for entry in entries] == [SEEN | JUNK, 0]
        mailbox.move(inbox, [(entries[0], office)])
        with closing(mailbox_of(*configured(dovecot, ann, tmp_path))) as served:
            assert held(served) == {"INBOX": [B], "Büro": [C, awkward]}
            assert [entry.flags & SEEN for entry in served.entries(office)] == [0, SEEN]
