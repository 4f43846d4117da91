"""The daemon's life: starting, giving up root, reloading, stopping, and what it reports."""

import grp
import os
import signal
import socket
import stat
import sys
import urllib.error

import pytest

from tests.support.clients import Client, MilterClient, as_data
from tests.support.daemon import MAILFILTER, Daemon
from tests.support.instances import (
    OWNER,
    descendants,
    free_port,
    is_alive,
    is_listening,
    wait_for,
)
from tests.support.sample_site import mailfilter
from tests.support.serving import message, uid_of

RAW = b"Subject: Hi\n\nHello\n"


def test_it_runs_as_the_mail_s_owner_and_reports_on_all_workers(site):
    ann = site.add_user()
    with Daemon(site.configure(daemon="workers = 2")) as daemon:
        assert len(daemon.workers()) == site.metric("workers") == 2
        assert {uid_of(pid) for pid in descendants(daemon.process.pid)} == {OWNER.pw_uid}
        # Under root, none of these may need an import: Python's own files may be out of reach.
        russian = "Content-Type: text/html\n\n<p>Привет, как ваши дела?\n".encode("koi8-r")
        broken = b"Content-Type: multipart/mixed; boundary=b\n\n--c\n\n\xa4\xa2\xa4\xa4\n"
        with Client(site.lmtp) as first, Client(site.lmtp) as second:
            assert first.send(message("Work"), ann, "new@example.org") == ["250", "450"]
            assert second.send(russian, ann) == second.send(broken, ann) == ["250"]
            assert site.metric("connections") == 2
            wait_for(lambda: site.metric("message_seconds_count") == 3)
        assert site.metric('recipients_total{server="lmtp",status="accepted"}') == 3
        assert site.metric('recipients_total{server="lmtp",status="deferred"}') == 1
        assert site.metric('verdicts_total{action="unjudged"}') == 0, daemon.log()
        assert site.get("/health") == "ok\n"
        with pytest.raises(urllib.error.HTTPError, match="404"):
            site.get("/")
    (path,) = site.maildir(ann).glob(".Work/new/*")
    assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (OWNER.pw_uid, 0o600)


def test_sigterm_finishes_the_message_in_hand_and_takes_no_other(site):
    ann = site.add_user(trained=False)
    with Daemon(site.configure()) as daemon, Client(site.lmtp) as busy, Client(site.lmtp) as idle:
        family = descendants(daemon.process.pid)
        busy.begin([ann])
        daemon.process.terminate()
        assert idle.reply().startswith("421")
        assert not is_listening(site.lmtp)
        assert busy.end(as_data(RAW))[0].startswith("250")
        assert busy.reply().startswith("421")
        assert daemon.process.wait(30) == 0
    assert len(site.stored(ann)["INBOX"]) == 1
    assert not any(map(is_alive, family))


def test_a_reload_interrupts_nothing_and_a_bad_one_changes_nothing(site):
    ann = site.add_user()
    with Daemon(site.configure()) as daemon, Client(site.lmtp) as old:
        (worker,) = daemon.workers()
        with MilterClient(site.milter) as mta:
            old.begin([ann])
            former_port, site.metrics = site.metrics, free_port()
            site.configure(more='[sorting]\nmode = "tag"\n')
            daemon.reload()
            assert "RELOADING=1" in daemon.notices and not is_listening(former_port)
            assert old.end(as_data(message("Work")))[0].startswith("250")
            assert mta.send(message("Work"), ann)[-1][3] == " Work"
        wait_for(lambda: not is_alive(worker))
        site.configure(more='[sorting]\nmood = "off"\n')
        daemon.reload()
        assert "the old configuration stays" in daemon.log() and "mood" in daemon.log()
        with Client(site.lmtp) as new:
            assert new.send(message("Work"), ann) == ["250"]
        assert site.metric("reload_failures_total") == 1
        assert site.metric("worker_restarts_total") == 0
    assert {name: len(found) for name, found in site.stored(ann).items()} == {
        ".Work": 1,
        "INBOX": 1,
    }


def test_workers_follow_a_killed_supervisor_and_its_socket_is_taken_over(site):
    ann = site.add_user(trained=False)
    site.lmtp = site.root / "lmtp"
    with Daemon(site.configure()) as daemon:
        family = descendants(daemon.process.pid)
        daemon.process.send_signal(signal.SIGKILL)
        daemon.process.wait()
        daemon.start()
        wait_for(lambda: not any(map(is_alive, family)))
        with Client(site.lmtp) as client:
            assert client.send(RAW, ann) == ["250"]
        second = mailfilter("serve", "--config", site.config)
        assert second.returncode == 1
        assert f"cannot listen on {site.lmtp}: Address already in use" in second.stderr.decode()


def test_socket_activation(site):
    ann = site.add_user(trained=False)
    as_systemd = (
        "import os, sys; os.dup2(int(sys.argv[1]), 3);"
        "os.environ.update(LISTEN_FDS='1', LISTEN_PID=str(os.getpid()));"
        "os.execv(sys.argv[2], sys.argv[2:])"
    )
    with socket.create_server(("127.0.0.1", site.lmtp)) as passed:
        command = (sys.executable, "-c", as_systemd, str(passed.fileno()), *MAILFILTER)
        options = {"pass_fds": [passed.fileno()], "env": {"WATCHDOG_USEC": "30000000"}}
        with Daemon(site.configure(), command=command, **options) as daemon:
            daemon.reload()
            daemon.await_notice("WATCHDOG=1")
            with Client(site.lmtp) as client:
                assert client.send(RAW, ann) == ["250"]
        assert is_listening(site.lmtp)


def test_an_explicit_map_refuses_strangers_on_a_socket_for_one_group(site):
    path, group = site.root / "lmtp", grp.getgrgid(OWNER.pw_gid).gr_name
    ann = site.add_user(trained=False)
    site.config.write_text(
        f'state_dir = "{site.state}"\n[user."{ann}"]\nmailbox = "{site.maildir(ann)}"\n'
        f'[lmtp]\nlisten = "{path}"\nsocket_group = "{group}"\n'
    )
    with Daemon(site.config), Client(path) as client:
        assert (stat.S_IMODE(os.stat(path).st_mode), os.stat(path).st_gid) == (0o660, OWNER.pw_gid)
        assert client.send(RAW, "stranger@example.org", ann) == ["550", "250"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "nothing to serve"),
        ('[lmtp]\nlisten = "0.0.0.0:2424"', "name the networks"),
        ('[lmtp]\nlisten = "/no/such/folder/lmtp"', "No such file or directory"),
    ],
)
def test_what_cannot_be_served_is_named(site, text, complaint):
    site.config.write_text(f'state_dir = "{site.state}"\n{text}\n')
    result = mailfilter("serve", "--config", site.config)
    assert result.returncode == 1 and complaint in result.stderr.decode()
