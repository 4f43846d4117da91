import os
import shutil
import time

import pytest

from mailfilter.admin import programs
from mailfilter.admin.programs import find
from mailfilter.cli.main import run
from tests.support.instances import OWNER, free_port, give_to_owner, public_folder
from tests.support.postgres import Postgres
from tests.support.programs import require, require_root
from tests.support.sample_site import furnish, message
from tests.support.sink import Sink

SITE = f"""\
state_dir = "state"
[users]
mailbox = "mail/{{local}}/Maildir"
[daemon]
user = "{OWNER.pw_name}"
"""


@pytest.fixture
def root(monkeypatch):
    with public_folder() as root:
        furnish(root / "mail/ann/Maildir", root / "state/users/ann/model")
        give_to_owner(root)
        monkeypatch.setenv("MAIL_CONFIG", str(root))
        monkeypatch.setenv("CONFIG_FILE", str(root / "dovecot.conf"))
        # The machine has Postfix or Dovecot only once a test has written its settings.
        files = {"postconf": "main.cf", "postmap": "main.cf", "doveconf": "dovecot.conf"}
        monkeypatch.setattr(
            programs, "find", lambda name: find(name) if (root / files[name]).exists() else None
        )
        yield root


@pytest.fixture
def sink():
    """Stands in for the daemon or its next hop."""
    with Sink() as sink:
        yield f'"127.0.0.1:{sink.port}"'


@pytest.fixture
def check(root, capsys):
    def call(more="", site=SITE):
        (root / "mailfilter.toml").write_text(site + more)
        status = run(["check", "--config", str(root / "mailfilter.toml")])
        lines = capsys.readouterr().out.splitlines()
        assert status == any(line.startswith("problem: ") for line in lines)
        # Whether other accounts can run the tester's Python is no part of a test.
        return "\n".join(x for x in lines if not x.startswith("ok: ") and "cannot run" not in x)

    return call


def test_a_sound_site(check, sink):
    assert check(f"[lmtp]\nlisten = {sink}") == ""


def test_a_daemon_and_a_next_hop_that_are_down(check, root):
    found = check(f'[lmtp]\nlisten = "127.0.0.1:{free_port()}"\nnext_hop = "{root}/lmtp"')
    assert "problem: [lmtp] does not answer" in found
    assert f"problem: the next hop {root}/lmtp is down" in found


def test_a_template_that_matches_nobody(check):
    assert "there are no users" in check(site=SITE.replace("mail/", "x/").replace('"state"', '"y"'))


def test_an_account_that_does_not_exist(check):
    assert "no account named 'nobody-at-all'" in check(
        site=SITE.replace(OWNER.pw_name + '"', 'nobody-at-all"')
    )


def test_permissions_are_those_of_the_daemons_account(check, root, sink):
    require_root()
    for path in ("state", "state/users/ann/model", "mail/ann/Maildir/.Work/new"):
        os.chown(root / path, 0, 0)
    found = check(f"[lmtp]\nlisten = {sink}")
    assert f"nobody cannot write to {root}/state\n" in found
    assert f"ann: nobody cannot read {root}/state/users/ann/model" in found
    assert ".Work/new belongs to root, but nobody stores the mail" in found
    assert os.geteuid() == os.getegid() == 0


def test_a_missing_a_broken_and_a_stale_model(check, root, monkeypatch):
    later = time.time() + 30 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert check() == ""
    arrival = root / f"mail/ann/Maildir/.Work/cur/{later:.0f}.M1.host:2,S"
    arrival.write_bytes(message("Work"))
    os.utime(arrival, (later, later))
    assert check().startswith("warning: ann: the model is 30 days old")
    (root / "state/users/ann/model").write_bytes(b"nonsense")
    assert check().startswith(f"problem: ann: {root}/state/users/ann/model")
    (root / "state/users/ann/model").unlink()
    assert check().startswith("warning: ann: there is no model")


def test_a_mailbox_that_has_gone(check, root):
    shutil.rmtree(root / "mail")
    assert check() == f"problem: ann: {root}/mail/ann/Maildir does not exist"


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        ("Work/1.eml", b"", "cannot be stored"),
        ("Work", b"From a Mon Jan  4 09:00:00 2027\n", "set inbox"),
    ],
)
def test_a_layout_that_cannot_take_mail(check, root, name, start, cause):
    shutil.rmtree(root / "mail/ann/Maildir")
    path = root / "mail/ann/Maildir" / name
    path.parent.mkdir(parents=True)
    path.write_bytes(start + message("Work"))
    give_to_owner(root)
    assert cause in check()


def test_a_rule_for_a_folder_that_does_not_exist(check):
    assert "folder 'Wrok'" in check('[user.ann]\nrules = [{ folder = "Wrok", tag = "w" }]')


@pytest.mark.real_servers
def test_postfix_settings_that_would_bounce_duplicate_or_damage_mail(check, root, sink):
    require("postconf")
    (root / "main.cf").write_text(
        "message_size_limit = 200000000\nrecipient_delimiter = +-\n"
        "content_filter = smtp:[127.0.0.1]:1\nreceive_override_options = no_address_mappings\n"
        "nested_header_checks = regexp:{{/^X-Mailfilter-/ IGNORE}}\n"
    )
    (root / "master.cf").touch()
    os.utime(root / "main.cf", (0, 0))
    with Sink(["SIZE 1000"]) as hop:
        found = check(f'[smtp]\nlisten = {sink}\nnext_hop = "127.0.0.1:{hop.port}"')
    for cause in (
        "max_message_size is 104857600, but Postfix's message_size_limit is 200000000",
        f"next hop 127.0.0.1:{hop.port} is 1000",
        "nothing in Postfix's main.cf sends mail to [smtp]",
        "header_checks keeps forged",
        "smtp_header_checks lets folder names leave",
        "nested_header_checks changes attachments",
        "delimiters lacks '-'",
        "smtp_destination_recipient_limit is not 1",
        "no_address_mappings",
    ):
        assert cause in found


@pytest.mark.real_servers
def test_a_dovecot_without_our_script(check, root, sink):
    require("doveconf")
    (root / "dovecot.conf").write_text("ssl = no\n")
    assert "Dovecot does not run mailfilter.sieve" in check(f"[milter]\nlisten = {sink}")


def test_a_database_that_is_down(check):
    found = check(f'[store]\npostgres = "postgresql://127.0.0.1:{free_port()}/mail"')
    assert found.startswith("problem: PostgreSQL does not answer")


@pytest.mark.real_servers
def test_a_database_that_is_up(check, root):
    with Postgres(root) as database:
        assert check(f'[store]\npostgres = "{database.new_database()}"') == ""
