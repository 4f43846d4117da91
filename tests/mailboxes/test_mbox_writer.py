import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes import locks
from mailfilter.mailboxes.mbox_writer import append
from tests.support.programs import require
from tests.support.stored import SEPARATOR, contents, mbox, note

A, B = note("a"), note("b")
LARGE = note("large", "line\n" * 20_000)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "box").write_bytes(mbox(A))
    return tmp_path / "box"


def test_the_stored_form(path):
    path.write_bytes(SEPARATOR + A[:-1])
    append(str(path), [b"To: b\r", b"\n\r\nFr", b"om x\r\n>From y"], "a b\nFrom evil")
    assert path.stat().st_atime < path.stat().st_mtime
    old, _, new = path.read_bytes().partition(b"\n\nFrom a_b_From_evil ")
    assert old == SEPARATOR + A[:-1]
    assert new.partition(b"\n")[2] == b"To: b\n\n>From x\n>>From y\n\n"
    assert os.listdir(path.parent) == ["box"]


def test_only_a_real_mbox_is_written_to(path, tmp_path):
    (tmp_path / "link").symlink_to(path)
    (tmp_path / ".profile").write_text("export PATH\n")
    for name in ("link", ".profile", "missing"):
        with pytest.raises((OSError, MailfilterError), match=name):
            append(str(tmp_path / name), [B])
    os.link(path, tmp_path / "twin")
    with pytest.raises(MailfilterError, match="one name"):
        append(str(path), [B])
    assert path.read_bytes() == mbox(A)
    append(str(tmp_path / "missing"), [B], create=True)
    assert contents(tmp_path / "missing") == {"INBOX": [B]}
    assert (tmp_path / "missing").stat().st_mode & 0o777 == 0o600


def test_each_kind_of_lock_is_honoured(path, monkeypatch):
    monkeypatch.setattr(locks, "PATIENCE", 0.05)
    hold = f"import fcntl; fcntl.lockf(f := open('{path}'), fcntl.LOCK_SH); print(); open(0).read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", hold], **pipes) as reader:
        reader.stdout.readline()
        with pytest.raises(MailfilterError, match="locked by another program"):
            append(str(path), [B])
    lock = path.with_suffix(".lock")
    lock.write_text("0")
    with pytest.raises(MailfilterError, match="locked by another program"):
        append(str(path), [B])
    os.utime(lock, (0, 0))
    append(str(path), [B])
    assert contents(path) == {"INBOX": [A, B]}


def append_without_room(path, on_overflow):
    """In a process whose files cannot grow past 10 KB."""
    script = (
        "import signal, sys; from mailfilter.mailboxes.mbox_writer import append\n"
        f"signal.signal(signal.SIGXFSZ, signal.{on_overflow})\n"
        "append(sys.argv[1], [sys.stdin.buffer.read()])"
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command = [sys.executable, "-B", "-c", script, path]
    return subprocess.run(command, input=LARGE, capture_output=True, preexec_fn=limit)


def test_a_failed_append_leaves_nothing(path):
    assert b"File too large" in append_without_room(path, "SIG_IGN").stderr
    assert path.read_bytes() == mbox(A)


@pytest.mark.parametrize("between", [b"", mbox(B)])
def test_what_a_killed_append_left_is_cut_off_unless_mail_follows(path, between):
    assert append_without_room(path, "SIG_DFL").returncode == -signal.SIGXFSZ
    path.write_bytes(left := path.read_bytes() + between)
    append(str(path), [LARGE])
    if between:
        assert path.read_bytes().startswith(left)
    else:
        assert contents(path) == {"INBOX": [A, LARGE]}


@pytest.mark.real_servers
def test_appends_beside_procmail_do_not_interleave(path, tmp_path):
    procmail, rules = require("procmail"), tmp_path / "rules"
    rules.write_text(f"LOCKSLEEP=1\nDEFAULT={path}\nORGMAIL={path}\n:0:\n{path}\n")
    messages = [note(n, "line\n" * 20_000) for n in range(24)]

    def deliver(n):
        if n % 4:
            return append(str(path), [messages[n]])
        return subprocess.run([procmail, "-m", rules], input=SEPARATOR + messages[n], check=True)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(deliver, range(24)))
    assert sorted(contents(path)["INBOX"]) == sorted([A, *messages])
