"""The real `mailfilter watch`."""

import errno
import shutil
import smtplib
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from tests.support.daemon import MAILFILTER, Daemon
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.home import ANN, Home, bulletin, letter
from tests.support.imap import crlf, mail_client
from tests.support.instances import (
    descendants,
    free_port,
    give_to_owner,
    is_alive,
    public_folder,
    text_of,
    wait_for,
)


def patched(statement):
    program = f"import mailfilter.sorting.watching as w; {statement}; import mailfilter.__main__"
    return sys.executable, "-c", program


@contextmanager
def watching(home, *flags, command=MAILFILTER):
    """It gives a function that waits for some text to be in the log so many times."""
    path = home.root / "watch.log"

    def logged(text="", times=1):
        wait_for(lambda: text_of(path).count(text) >= times, lambda: text_of(path), 60)
        return text_of(path)

    with open(path, "wb") as log:
        line = [*command, "watch", "--config", home.config_file, *flags]
        process = subprocess.Popen(line, stderr=log)
    try:
        yield logged
    finally:
        family = descendants(process.pid)
        process.terminate()
        try:
            assert process.wait(30) == 0, text_of(path)
        finally:
            process.kill()
    assert "Traceback" not in text_of(path)
    wait_for(lambda: not any(map(is_alive, family)), "its children to end")


def test_moves_new_folders_and_new_users_but_not_deliveries(tmp_path):
    ann, gone = Home(tmp_path).fill(), Home(tmp_path, "gone@example.org").fill(each=1)
    gone.train()
    shutil.rmtree(gone.maildir)
    with watching(ann, "--all", command=patched("w.CENSUS_SECONDS = 0.2")) as logged:
        logged(f"trained {ANN}")
        path = ann.move(ann.deliver(bulletin("Work", 1), to="Work"), "Work")

        bob = Home(tmp_path / "elsewhere", "bob@example.org").fill()
        bob.maildir.parent.rename(ann.maildir.parent.with_name("bob"))
        logged("trained bob@example.org")
        time.sleep(0.5)
        assert logged().count(f"trained {ANN}") == 1

        path = ann.move(path, "New")
        wait_for(lambda: ann.verdict(bulletin("Work", 2)).folder == "New", logged)
        path.unlink()
        wait_for(lambda: ann.verdict(bulletin("Work", 2)).folder == "Work", logged)
        assert logged().count("gone@example.org is not watched: cannot open the mailbox") == 1


def test_a_refusal_is_logged_and_watching_goes_on(tmp_path):
    home = Home(tmp_path).fill()
    with watching(home, "--user", ANN) as logged:
        logged("trained")
        home.maildir.rename(tmp_path / "away")
        logged("cannot open the mailbox")
        (tmp_path / "away").rename(home.maildir)
        home.move(home.deliver(bulletin("Work", 1), to="Work"), "Travel")
        logged("corrections=1")
        for path in [*home.messages("INBOX"), *home.messages("Work")]:
            home.move(path, "Junk")
        logged("the present model stays")


def test_it_stops_even_if_the_first_signal_is_swallowed(tmp_path):
    swallow = "with contextlib.suppress(SystemExit): w.log.info('deaf'); time.sleep(60)"
    command = patched(f"import contextlib, time; w.Watcher._start = lambda _: exec({swallow!r})")
    with watching(Home(tmp_path), "--all", command=command) as logged:
        logged("deaf")


def test_it_says_which_limit_stops_it(tmp_path):
    home = Home(tmp_path)
    full = f"(_ for _ in ()).throw(OSError({errno.ENOSPC}, ''))"
    command = patched(f"import inotify_simple as i; i.INotify.add_watch = lambda *_: {full}")
    done = subprocess.run([*command, "watch", *home.flags], capture_output=True, text=True)
    assert done.returncode == 1
    assert "fs.inotify.max_user_watches" in done.stderr and "1 of 1 mailboxes" in done.stderr


def test_a_mistyped_mailbox_is_an_error(tmp_path):
    line = [*MAILFILTER, "watch", "--mailbox", tmp_path / "missing"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "cannot open the mailbox" in done.stderr


@pytest.mark.real_servers
def test_within_five_seconds_of_a_move_over_imap_similar_mail_follows_it():
    with public_folder() as root, Dovecot(root, [ANN]) as dovecot:
        port = free_port()
        home = Home(root, settings=f'[lmtp]\nlisten = "127.0.0.1:{port}"').fill()
        for number in range(40):
            home.file("Work", bulletin("Work", number), 60 - number)
        give_to_owner(root / "mail")

        def deliver(number):
            with smtplib.LMTP("127.0.0.1", port) as lmtp:
                lmtp.sendmail("news@bulletin.example", [ANN], crlf(bulletin("Work", number)))

        with (
            watching(home, "--all") as logged,
            Daemon(home.config_file),
            mail_client(dovecot, ANN) as client,
        ):
            logged("trained")
            deliver(100)
            for turn, (source, target) in enumerate([("Work", "Travel"), ("Travel", "Junk")], 1):
                client.select_folder(source)
                client.move(client.search(["TEXT", f"issue{99 + turn}"]), target)
                moved = time.monotonic()
                logged(f"corrections={turn}")
                deliver(100 + turn)
                assert time.monotonic() - moved < 5
                client.select_folder(target)
                assert client.search(["TEXT", f"issue{100 + turn}"])


@pytest.mark.real_servers
@pytest.mark.parametrize("flags", [["--all"], ["--user", ANN]])
def test_an_imap_account_is_sorted(flags):
    with public_folder() as root, Dovecot(root, [ANN]) as dovecot:
        home = Home(root).fill()
        give_to_owner(root / "mail")
        (root / "password").write_text(PASSWORD)
        (root / "state").mkdir()
        give_to_owner(root / "state")
        home.config_file.write_text(
            f'state_dir = "{root}/state"\n'
            f'[user."{ANN}"]\nmailbox = "imap://{ANN}@127.0.0.1:{dovecot.imap_port}"\n'
            f'[imap]\npassword_file = "{root}/password"\nplaintext = true\n'
        )
        with watching(home, *flags) as logged, mail_client(dovecot, ANN) as client:
            logged("learned from")
            client.append("INBOX", crlf(letter("Travel", 100)))
            wait_for(lambda: len(home.messages("Travel")) == 31, logged)
