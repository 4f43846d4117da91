import os
import stat

import pytest

from mailfilter.admin import postfix, programs
from mailfilter.cli.main import run
from mailfilter.config.loading import load_config
from mailfilter.config.site import personal_config, personal_state
from tests.support.instances import OWNER, give_to_owner

TEMPLATE = "mail/{domain}/{local}/Maildir"
SITE = ["--config", "etc/mailfilter.toml", "--state-dir", "state"]
VIRTUAL = [*SITE, "--mailbox", TEMPLATE]


@pytest.fixture(autouse=True)
def main_cf(tmp_path, monkeypatch):
    """A machine with one virtual user, and these settings in Postfix."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mail/example.org/ann/Maildir").mkdir(parents=True)
    give_to_owner(tmp_path / "mail")
    settings = {}
    monkeypatch.setattr(postfix, "settings", lambda: settings)
    monkeypatch.setattr(programs, "find", lambda name: None)
    return settings


@pytest.fixture
def init(capsys):
    def call(*flags, status=0):
        assert run(["init", *flags]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return call


def test_a_site_runs_as_the_owner_of_its_mail(init, tmp_path):
    umask = os.umask(0o077)
    try:
        assert "virtual_transport = lmtp:inet:127.0.0.1:2424" in init(*VIRTUAL)
    finally:
        os.umask(umask)
    config = load_config("etc/mailfilter.toml")
    assert (config.daemon.user, config.lmtp.next_hop) == (OWNER.pw_name, None)
    assert config.state_dir.stat().st_uid == OWNER.pw_uid
    assert all(path.stat().st_mode & stat.S_IROTH for path in (tmp_path / "etc").rglob("*"))
    unit = (tmp_path / "etc/systemd/mailfilter.service").read_text()
    assert f"User={OWNER.pw_name}\n" in unit
    assert f"ReadWritePaths={tmp_path}/state\nReadWritePaths=-{tmp_path}/mail\n" in unit


@pytest.mark.parametrize(("version", "mark"), [("2.3.19", "sieve_after ="), ("2.4.1", "= after")])
def test_the_proxy_is_the_default_where_dovecot_is(init, tmp_path, monkeypatch, version, mark):
    monkeypatch.setattr(programs, "find", lambda name: name)
    monkeypatch.setattr(programs, "output_of", lambda *_: version)
    init(*VIRTUAL)
    assert load_config("etc/mailfilter.toml").lmtp.next_hop == "/run/dovecot/mailfilter-lmtp"
    assert mark in (tmp_path / "etc/dovecot.conf").read_text()
    assert f"{tmp_path}/mail" not in (tmp_path / "etc/systemd/mailfilter.service").read_text()


def test_postfix_keeps_its_checks_and_milters_however_often_init_runs(init, main_cf, tmp_path):
    ours = f"regexp:{tmp_path}/etc/header_checks"
    milter = "{ inet:127.0.0.1:11332, default_action=accept }"
    main_cf.update(header_checks="pcre:/a", nested_header_checks="pcre:/a", smtpd_milters="unix:/b")
    first = init(*VIRTUAL, "--way", "milter")
    assert f"'header_checks = {ours}, pcre:/a'" in first
    assert "'nested_header_checks = pcre:/a'" in first
    assert f"'smtpd_milters = unix:/b, {milter}'" in first
    main_cf.update(header_checks=f"{ours}, pcre:/a", smtpd_milters=f"unix:/b, {milter}")
    assert init(*VIRTUAL, "--way", "milter") == first


def test_an_inline_table_is_kept_whole(init, main_cf):
    main_cf["header_checks"] = "regexp:{ {/^A: b$/ HOLD}, {/^C:/ REJECT no thanks} }"
    assert ", regexp:{ {/^A: b$$/ HOLD}, {/^C:/ REJECT no thanks} }'" in init(*VIRTUAL)


def test_what_is_replaced_is_shown(init, main_cf):
    main_cf["content_filter"] = "amavis:[127.0.0.1]:10024"
    printed = init(*VIRTUAL, "--way", "content-filter")
    assert "# This replaces: content_filter = amavis:[127.0.0.1]:10024" in printed


def test_system_accounts_take_their_domains_from_postfix(init, main_cf):
    main_cf.update(mydestination="example.org, hash:/x localhost", recipient_delimiter="-")
    printed = init(*SITE, "--system", "--way", "proxy", "--daemon-user", "no-such-account")
    assert "mailbox_transport = lmtp:" in printed
    assert "useradd" in printed
    users = load_config("etc/mailfilter.toml").users
    assert (users.domains, users.delimiters) == (("example.org", "localhost"), "-")


def test_accounts_mail_stays_where_postfix_puts_it(init, main_cf):
    assert "say where the accounts read their mail" in init(*SITE, "--system", status=1)
    main_cf["home_mailbox"] = ".maildir/"
    assert "mailbox_command = " in init(*SITE, "--system")
    assert load_config("etc/mailfilter.toml").users.mailbox == "{home}/.maildir"


def test_exim(init):
    printed = init(*VIRTUAL, "--exim", "--listen", "127.0.0.1:2525")
    assert "port = 2525" in printed
    assert "postconf" not in printed


def test_one_persons_files_are_found_without_their_shells_variables(init, tmp_path, monkeypatch):
    path, state = personal_config(), personal_state()
    init("--mailbox", 'My "Büro"')
    monkeypatch.delenv("XDG_STATE_HOME")
    config = load_config(path)
    assert (config.mailbox, config.state_dir) == (f'{tmp_path}/My "Büro"', state)
    assert f"deliver --config {path} ||" in path.with_name("forward").read_text()


def test_an_imap_account(init):
    assert "mailfilter watch" in init("--mailbox", "imaps://ann@imap.example.org")
    assert load_config(personal_config()).imap.password_file.name == "imap-password"


def test_an_edited_file_is_replaced_only_by_force(init, tmp_path):
    init(*VIRTUAL)
    (tmp_path / "etc/mailfilter.toml").write_text("# mine")
    assert "--force" in init(*VIRTUAL, status=1)
    assert (tmp_path / "etc/mailfilter.toml").read_text() == "# mine"
    init(*VIRTUAL, "--force")
    assert load_config("etc/mailfilter.toml").lmtp


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--system", "--way", "lmtp"], "cannot write into accounts' own mailboxes"),
        (["--mailbox", "Maildir", "--way", "milter"], "is for a site"),
        (["--mailbox", TEMPLATE, "--way", "procmail"], "for one person or --system"),
        (["--mailbox", "elsewhere/{local}"], "found no mailbox"),
        (["--mailbox", "mail/{user}"], "but not {user}"),
        (["--mailbox", TEMPLATE, "--listen", "0.0.0.0:24"], "can be reached from other machines"),
        (["--mailbox", TEMPLATE, "--listen", "2424"], "is not an address"),
        (["--mailbox", TEMPLATE, "--next-hop", "127.0.0.1:24"], "--next-hop goes with"),
        (["--mailbox", TEMPLATE, "--state-dir", "a b"], "cannot stand in a mail server's settings"),
    ],
)
def test_what_cannot_work_is_refused_and_nothing_is_written(init, tmp_path, flags, cause):
    assert cause in init(*SITE, *flags, status=1)
    assert os.listdir(tmp_path) == ["mail"]
