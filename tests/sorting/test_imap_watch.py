import itertools
import json
import logging
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest
from imapclient import IMAPClient

from mailfilter.admin import sample
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes import imap_fetch
from mailfilter.sorting import imap_watch
from mailfilter.sorting.journal import Journal
from mailfilter.sorting.model import Model
from mailfilter.sorting.training import train_user
from tests.support.dovecot import Dovecot
from tests.support.imap import configured, crlf, mail_client
from tests.support.instances import public_folder, wait_for
from tests.support.sample_site import mailfilter

pytestmark = [pytest.mark.real_servers, pytest.mark.filterwarnings("ignore:.*use of fork")]

ANN = "ann@example.org"
_serials = itertools.count()


@pytest.fixture
def dovecot(request):
    settings = "mail_fsync = never\nmailbox_idle_check_interval = 1s\n" + getattr(
        request, "param", ""
    )
    with public_folder() as root, ExitStack() as stack:
        sample.write_mailbox(root / "mail/example.org/ann/Maildir")
        yield stack.enter_context(Dovecot(root, [ANN], settings=settings))


@pytest.fixture
def account(dovecot, tmp_path):
    return configured(dovecot, ANN, tmp_path)


@pytest.fixture
def watching(account, caplog, monkeypatch):
    @contextmanager
    def watch():
        caplog.clear()
        stop = threading.Event()
        thread = threading.Thread(target=imap_watch.watch_account, args=(*account, stop))
        thread.start()
        try:
            wait_for(lambda: "watching" in caplog.text, lambda: caplog.text, 90)
            yield
        finally:
            stop.set()
            thread.join()

    caplog.set_level(logging.INFO)
    monkeypatch.setattr(imap_watch, "POLL_SECONDS", 0.5)
    monkeypatch.setattr(imap_watch, "_REST", 0)
    return watch


def deliver(dovecot, like, *flags, into="INBOX"):
    """A new message much like one that a folder holds."""
    learned = min(dovecot.maildir(ANN).glob(f".{like}/cur/*")).read_bytes()
    raw = crlf(learned.replace(b"Message-ID: <", b"Message-ID: <%d." % next(_serials), 1))
    with mail_client(dovecot, ANN) as client:
        client.append(into, raw, flags)
    return raw


def where(dovecot, raw):
    return [name for name, mail in dovecot.messages(ANN).items() for each in mail if each == raw]


def await_in(dovecot, folder, raw):
    wait_for(lambda: where(dovecot, raw) == [folder], f"a message in {folder}")


def drag(dovecot, raw, source, target):
    with mail_client(dovecot, ANN) as client:
        client.select_folder(source)
        found = imap_fetch.bodies(client, client.search(), None)
        client.move([uid for uid, body in found.items() if body == raw], target)


def test_training_over_imap_gives_the_maildirs_verdicts(dovecot, account, tmp_path):
    def flags():
        return sorted(path.name for path in dovecot.maildir(ANN).glob("**/cur/*"))

    config, user = account
    before = flags()
    (tmp_path / "imap.toml").write_text(
        f'mailbox = "{user.mailbox}"\n[imap]\npassword_file = "password"\nplaintext = true\n'
    )
    over_imap = mailfilter("train", "--config", tmp_path / "imap.toml", "--model", tmp_path / "a")
    assert over_imap.returncode == 0, over_imap.stderr
    train_user(config, replace(user, mailbox=str(dovecot.maildir(ANN)), model=tmp_path / "b"))
    for number, new in enumerate(sample.new_mail()):
        (tmp_path / f"{number}.eml").write_bytes(new.raw)
    remote, local = (
        mailfilter("classify", "--json", "--model", tmp_path / name, *tmp_path.glob("*.eml")).stdout
        for name in "ab"
    )
    assert remote == local
    assert len({json.loads(line)["folder"] for line in remote.splitlines()}) > 1
    assert flags() == before


def test_retraining_fetches_only_what_is_new(dovecot, account, tmp_path, monkeypatch):
    def counted(client, uids, limit):
        with open(tmp_path / "fetched", "a") as file:  # Readers are other processes.
            file.write("." * len(found := bodies(client, uids, limit)))
        return found

    train_user(*account)
    assert not train_user(*account).changed
    bodies = imap_fetch.bodies
    monkeypatch.setattr(imap_fetch, "bodies", counted)
    deliver(dovecot, "Travel", rb"\Seen", into="Travel")
    assert train_user(*account).changed
    assert (tmp_path / "fetched").read_text() == "."


@pytest.mark.parametrize(
    "dovecot", ["", "imap_capability = IMAP4rev1 UIDPLUS"], ids=["full", "bare"], indirect=True
)
def test_only_new_unread_mail_is_sorted(dovecot, account, watching):
    backlog = deliver(dovecot, "Travel")
    with watching():
        read = deliver(dovecot, "Travel", rb"\Seen")
        new = deliver(dovecot, "Travel", rb"\Flagged")
        await_in(dovecot, "Travel", new)
    assert where(dovecot, backlog) == where(dovecot, read) == ["INBOX"]
    assert [p.folder for p in Journal(account[1].state_dir).placements().values()] == ["Travel"]
    assert len(list(dovecot.maildir(ANN).glob(".Travel/*/*:2,F"))) == 1


def test_what_the_user_puts_in_inbox_stays_and_teaches(dovecot, account, watching):
    by_the_server = deliver(dovecot, "Junk", into="Junk")
    with watching():
        drag(dovecot, by_the_server, "Junk", "INBOX")
        time.sleep(1)  # Dates of arrival are whole seconds.
        await_in(dovecot, "Travel", ours := deliver(dovecot, "Travel"))
        drag(dovecot, ours, "Travel", "INBOX")
        wait_for(lambda: Model.load(account[1].model).summary.corrections, "the correction")
    with watching():
        await_in(dovecot, "Receipts", deliver(dovecot, "Receipts"))
    assert where(dovecot, ours) == where(dovecot, by_the_server) == ["INBOX"]


def test_restarts_of_either_side_lose_and_double_nothing(dovecot, watching, monkeypatch):
    def half_a_move(client, uids, target):
        monkeypatch.setattr(IMAPClient, "move", move)
        client.copy(uids, target)
        dovecot.restart()
        interrupted.set()
        client.noop()

    move, interrupted = IMAPClient.move, threading.Event()
    with watching():
        pass
    meanwhile = [deliver(dovecot, "Travel") for _ in range(3)]
    monkeypatch.setattr(IMAPClient, "move", half_a_move)
    with watching():
        assert interrupted.wait(20)
        await_in(dovecot, "Receipts", deliver(dovecot, "Receipts"))
    assert [where(dovecot, raw) for raw in meanwhile] == [["Travel"]] * 3


def test_a_new_uidvalidity_makes_no_old_mail_new(dovecot, watching):
    backlog = deliver(dovecot, "Travel")
    time.sleep(2.1)
    with watching():
        pass
    dovecot.stop()
    for index in dovecot.maildir(ANN).glob("dovecot*"):
        index.unlink()
    dovecot.start()
    with watching():
        await_in(dovecot, "Travel", deliver(dovecot, "Travel"))
    assert where(dovecot, backlog) == ["INBOX"]


def test_a_wrong_password_ends_the_watch(account, tmp_path):
    (tmp_path / "password").write_text("wrong")
    with pytest.raises(MailfilterError, match="cannot log in"):
        imap_watch.watch_account(*account)
