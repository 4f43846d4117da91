import mailbox
from contextlib import closing

import pytest

from tests.support.instances import OWNER, give_to_owner, public_folder
from tests.support.programs import require_root
from tests.support.sample_site import (
    FAULTS,
    assert_intact,
    faulty,
    furnish,
    mailfilter,
    message,
    signed,
    stored,
)

ANN = ["--user", "ann@example.org"]


@pytest.fixture
def root():
    with public_folder() as root:
        furnish(root / "Maildir", root / "state/users/ann@example.org/model")
        (root / "site.toml").write_text(
            'state_dir = "state"\n[daemon]\nanalysis_timeout = 60\n[user."ann@example.org"]\n'
            'mailbox = "Maildir"\nrules = [{ folder = "Receipts", tag = "shop" }]\n'
        )
        yield root


def deliver(root, *flags, stdin=None, env=None):
    raw = signed("Work") if stdin is None else stdin
    return mailfilter("deliver", "--config", root / "site.toml", *flags, stdin=raw, env=env)


def test_mail_is_filed_in_silence_and_logged(root):
    piped = b"From a@sender.test Mon Jan  4 09:00:00 2027\n" + signed("Work")
    done = deliver(root, *ANN, "--sender", "a@sender.test", stdin=piped)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    (raw,) = stored(root / "Maildir")[".Work"]
    assert raw.startswith(b"Return-Path: <a@sender.test>\nX-Mailfilter-Folder: Work\n")
    assert_intact(raw)
    assert "'Work' filed" in (root / "state/users/ann@example.org/deliver.log").read_text()


def test_postfix_passes_the_tag_in_the_environment(root):
    deliver(root, *ANN, env={"EXTENSION": "Shop"})
    assert list(stored(root / "Maildir")) == [".Receipts"]


def test_with_no_configuration_and_no_model_even_nothing_is_delivered(tmp_path):
    assert mailfilter("deliver", "--mailbox", tmp_path / "Maildir").returncode == 0
    assert list(stored(tmp_path / "Maildir")) == ["INBOX"]


def test_mbox_folders(root):
    (root / "mail").mkdir()
    (root / "mail/Work").touch()
    flags = ["--mailbox", root / "mail", "--inbox", root / "spool"]
    flags += ["--model", root / "state/users/ann@example.org/model"]
    for folder in ("Work", "Travel"):
        assert mailfilter("deliver", *flags, stdin=message(folder)).returncode == 0
    for path, folder in (("mail/Work", "Work"), ("spool", "INBOX")):
        with closing(mailbox.mbox(root / path)) as mbox:
            assert [mail["X-Mailfilter-Folder"] for mail in mbox] == [folder]


def test_root_delivers_as_the_owner_of_the_mail(root):
    require_root()
    give_to_owner(root)
    assert deliver(root, *ANN).returncode == 0
    assert [path.stat().st_uid for path in root.glob("Maildir/.Work/new/*")] == [OWNER.pw_uid]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_analysis_means_inbox(root, fault):
    if fault == "hang":
        config = root / "site.toml"
        config.write_text(config.read_text().replace("= 60", "= 0.2"))
    done = faulty(fault, "deliver", "--config", root / "site.toml", *ANN, stdin=signed("Work"))
    assert done.returncode == 0, done.stderr
    (raw,) = stored(root / "Maildir")["INBOX"]
    assert b"X-Mailfilter-Status: unjudged" in raw
    assert_intact(raw)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--user", "bob@example.org"], 67, b"no such user"),
        ([], 75, b"whose mail"),
        ([*ANN, "--colour"], 75, b"--colour"),
        ([*ANN, "--config", "missing.toml"], 75, b"missing.toml"),
        ([*ANN, "--config", __file__], 75, b"not valid TOML"),
        (["--mailbox", "unmounted/Maildir"], 75, b"does not exist"),
    ],
)
def test_trouble_has_its_status_and_stores_nothing(root, monkeypatch, flags, status, cause):
    monkeypatch.chdir(root)
    done = deliver(root, *flags)
    assert done.returncode == status
    assert cause in done.stderr
    assert stored(root) == {}


def test_a_full_mailbox_is_temporary(root):
    (root / "Maildir/maildirsize").write_text("10S\n0 0\n")
    assert deliver(root, *ANN).returncode == 75
    assert stored(root) == {}
