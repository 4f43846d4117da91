"""What goes wrong under the daemon loses nothing, and needs no restart."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.support.clients import Client, as_data
from tests.support.faulty import CRASH, GROW, HANG
from tests.support.instances import children, descendants, give_to_owner, wait_for
from tests.support.programs import lacking
from tests.support.sample_site import FORGED
from tests.support.serving import anonymous_megabytes, message

RAW = b"Subject: Hi\n\nHello\n"


@pytest.fixture(scope="module")
def daemon(shared_site):
    shared_site.configure(daemon="workers = 1\nanalysis_timeout = 3\nlarge_messages = 2")
    with shared_site.daemon() as running:
        yield running


@pytest.fixture
def client(shared_site, daemon):
    with Client(shared_site.lmtp) as connected:
        yield connected


@pytest.fixture
def ann(shared_site):
    return shared_site.add_user()


def test_a_worker_killed_in_mid_delivery_has_promised_nothing(shared_site, client, ann):
    (shared_site.faults / "kill").touch()
    assert client.send(message("Work"), ann) == [""]
    assert not shared_site.stored(ann)
    with Client(shared_site.lmtp) as again:
        assert again.send(message("Work"), ann) == ["250"]
    assert len(shared_site.stored(ann)[".Work"]) == 1
    assert shared_site.metric("worker_restarts_total") == 1


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_frozen_judge_costs_no_verdict(shared_site, daemon, client, ann, blow):
    client.send(RAW, shared_site.add_user(trained=False))
    for judge in children(*daemon.workers())[:1]:
        os.kill(judge, blow)
    assert client.send(message("Work"), ann) == ["250"]
    assert list(shared_site.stored(ann)) == [".Work"]


def test_a_message_that_hangs_the_parser_is_delivered_and_overtaken(shared_site, client, ann):
    client.begin([ann])
    client.write(as_data(FORGED + message("Work") + HANG))
    with Client(shared_site.lmtp) as other:
        assert [other.send(message("Work"), ann) for _ in range(3)] == [["250"]] * 3
    assert list(shared_site.stored(ann)) == [".Work"]
    assert client.reply().startswith("250")
    (text,) = shared_site.stored(ann)["INBOX"]
    assert text.endswith(HANG + b"\n") and b"unjudged" in text and b"forged" not in text


@pytest.mark.parametrize("poison", [CRASH, GROW])
def test_a_message_that_breaks_the_parser_harms_no_other(shared_site, daemon, ann, poison):
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(shared_site.lmtp)) for _ in range(5)]
        for client in clients:
            client.begin([ann])
        for number, client in enumerate(clients):
            client.write(as_data(message("Work") + poison * (number == 2)))
        assert [client.reply()[:3] for client in clients] == ["250"] * 5
    stored = shared_site.stored(ann)
    assert (len(stored["INBOX"]), len(stored[".Work"])) == (1, 4)


@pytest.mark.parametrize(
    "body",
    [
        b"Content-Type: message/rfc822\n\n" * 30_000,
        b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\n" * 200_000,
        b"Content-Type: text/html\n\n" + b"".join(b"<p><font size=%d>" % n for n in range(50_000)),
        b"Subject: " + b"=?utf-8?q?a?= " * 100_000,
    ],
    ids=["depth", "parts", "html", "words"],
)
def test_a_message_too_complex_to_analyse_is_delivered(shared_site, client, ann, body):
    assert client.send(body + b"\n", ann) == ["250"]
    ((text,),) = shared_site.stored(ann).values()
    assert text.endswith(body + b"\n")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not a mailfilter model"),
        (lambda data: data[:1000], "truncated"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
    ],
)
def test_a_corrupt_model_means_inbox_and_a_reason(shared_site, daemon, client, ann, damage, cause):
    shared_site.model(ann).write_bytes(damage(shared_site.model(ann).read_bytes()))
    assert client.send(message("Work"), ann) == ["250"]
    assert list(shared_site.stored(ann)) == ["INBOX"]
    (line,) = wait_for(lambda: [x for x in daemon.log().splitlines() if f"to=<{ann}>" in x])
    assert "action=unjudged" in line and cause in line.partition("reason=")[2]


def test_a_full_disk_defers_until_there_is_room(shared_site, daemon, client):
    bob = shared_site.add_user(trained=False)
    home = shared_site.maildir(bob).parent
    mount = ["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", home]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        lacking("the right to mount a small file system")
    try:
        give_to_owner(home)
        (home / "filler").write_bytes(bytes(200_000))
        raw = RAW + b"x" * 100_000 + b"\n"
        assert client.send(raw, bob) == ["451"]
        assert not [path for path in shared_site.maildir(bob).rglob("*") if path.is_file()]
        wait_for(lambda: "No space left on device" in daemon.log())
        (home / "filler").unlink()
        assert client.send(raw, bob) == ["250"]
        assert shared_site.stored(bob)["INBOX"][0].endswith(raw)
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)


def test_a_read_only_mailbox_defers_until_it_is_writable(shared_site, client, ann):
    folders = list(shared_site.maildir(ann).glob("**/new"))
    for mode, code in ((0o500, "451"), (0o700, "250")):
        for folder in folders:
            folder.chmod(mode)
        assert client.send(message("Work"), ann) == [code]
        assert not list(shared_site.maildir(ann).glob("**/tmp/*"))
    assert len(shared_site.stored(ann)[".Work"]) == 1


def test_a_locked_mbox_holds_up_nobody_else(shared_site, client, ann):
    bob = shared_site.add_user(trained=False)
    shared_site.maildir(bob).touch()
    give_to_owner(shared_site.maildir(bob))
    with open(shared_site.maildir(bob), "r+b") as mbox:
        fcntl.lockf(mbox, fcntl.LOCK_EX)
        client.begin([bob, ann])
        client.write(as_data(RAW))
        wait_for(lambda: shared_site.stored(ann))
        assert mbox.read() == b""
    assert [client.reply()[:3], client.reply()[:3]] == ["250", "250"]
    assert RAW in shared_site.maildir(bob).read_bytes()


def test_a_missing_mail_root_defers_until_it_is_back(shared_site, client, ann):
    mail, bob = shared_site.root / "mail", shared_site.add_user()
    assert client.send(RAW, ann) == ["250"]
    away = mail.rename(mail.with_name("away"))
    mail.mkdir()
    give_to_owner(mail)
    try:
        assert client.send(RAW, ann, bob) == ["450", "450"]
    finally:
        mail.rmdir()
        away.rename(mail)
    assert client.send(RAW, ann, bob) == ["250", "250"]


def test_many_large_messages_at_once_take_bounded_memory(shared_site, daemon, ann):
    """Twelve clients send all that the daemon will take of 12 MB each, and none finishes."""
    data = memoryview(as_data(RAW + (b"x" * 998 + b"\n") * 12_000))
    before = anonymous_megabytes(daemon.workers())
    with ExitStack() as stack:
        sent = {stack.enter_context(Client(shared_site.lmtp)): 0 for _ in range(12)}
        for client in sent:
            client.begin([ann])
            client.socket.setblocking(False)

        def push(end):
            for client, at in sent.items():
                try:
                    sent[client] += client.socket.send(data[at:end])
                except BlockingIOError:
                    time.sleep(0.001)
            return list(sent.values()).count(end)

        while push(len(data) - 3) < 2:
            pass
        for _ in range(20):
            push(len(data) - 3)
        assert anonymous_megabytes(daemon.workers()) - before < 70
        with Client(shared_site.lmtp) as small:
            assert small.send(RAW, ann) == ["250"]
        while push(len(data)) < len(sent):
            pass
        for client in sent:
            client.socket.settimeout(60)
            assert client.reply().startswith("250")
    assert len(descendants(daemon.process.pid)) <= 5


def test_with_no_descriptors_left_mail_is_deferred_until_there_are(site):
    ann = site.add_user()
    site.configure()
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))}
    with site.daemon(**few) as daemon, Client(site.lmtp) as client:
        with ExitStack() as crowd:
            while (last := crowd.enter_context(Client(site.lmtp)).banner).startswith("220"):
                pass
            assert last.startswith("421") and "no file descriptors" in daemon.log()
            assert client.send(message("Work"), ann) == ["451"]
            assert not site.leftovers() and not site.stored(ann)
        wait_for(lambda: client.send(message("Work"), ann) == ["250"])
        assert len(site.stored(ann)[".Work"]) == 1


def test_a_frozen_worker_is_replaced(site):
    (site.faults / "impatient").touch()
    site.configure()
    with site.daemon() as daemon:
        os.kill(*daemon.workers(), signal.SIGSTOP)
        assert site.get("/health") == "ok\n"
        assert "ended with signal 9, and is being replaced" in daemon.log()


def test_more_hanging_messages_than_judges_are_all_delivered(site):
    ann = site.add_user()
    site.configure(daemon="workers = 1\nanalysis_timeout = 0.4")
    with site.daemon() as daemon, ExitStack() as stack:
        clients = [stack.enter_context(Client(site.lmtp)) for _ in range(10)]
        for client in clients:
            client.begin([ann])
            client.write(as_data(RAW + HANG))
        assert [client.reply()[:3] for client in clients] == ["250"] * 10
        assert site.metric("analysis_failures_total") == len(site.stored(ann)["INBOX"]) == 10
        assert "busy with other messages" in daemon.log()


def test_limits_on_connections_and_idle_time(site):
    ann = site.add_user(trained=False)
    site.configure(daemon="workers = 1\nmax_connections = 2\nidle_timeout = 1.5")
    with site.daemon(), Client(site.lmtp) as slow, Client(site.lmtp) as silent:
        with Client(site.lmtp) as third:
            assert third.banner.startswith("421")
        slow.begin([ann])
        for _ in range(20):
            slow.write(b"a line\r\n")
            time.sleep(0.1)
        assert slow.end(b".\r\n")[0].startswith("250")
        assert [silent.reply()[:3], silent.reply()] == ["421", ""]
