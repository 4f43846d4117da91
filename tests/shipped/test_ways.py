"""The shipped pieces, as `mailfilter init` fits them, in real Postfix and Dovecot."""

import os
import re
import smtplib
import subprocess
from contextlib import ExitStack, suppress

import pytest

from tests.support.daemon import Daemon
from tests.support.dovecot import Dovecot
from tests.support.instances import free_port, give_to_owner, public_folder, wait_for
from tests.support.postfix import Postfix
from tests.support.programs import require
from tests.support.sample_site import (
    assert_intact,
    furnish,
    mailfilter,
    message,
    our_headers,
    signed,
)
from tests.support.sink import Sink

pytestmark = pytest.mark.real_servers

ANN, BOB, GONE = "ann@example.org", "bob@example.org", "gone@example.org"
SENDER, OUTSIDE = "sender@sender.test", "friend@outside.test"
SIZE_LIMIT = 50_000

MAIN_CF = """
virtual_transport = lmtp:inet:127.0.0.1:{lmtp}
lmtp_line_length_limit = 0
smtp_line_length_limit = 0
default_transport = smtp:[127.0.0.1]:{sink}
message_size_limit = {size}
virtual_alias_maps = inline:{{ {{ away@example.org = {outside} }},
  {{ ann+both@example.org = ann+both@example.org, {outside} }} }}
"""

# Postfix waits for a file that has just changed to settle.
POSTCONF = 'postconf() { command postconf "$@"; touch -d "-1 minute" "$MAIL_CONFIG"/*.cf; }\n'


class Site:
    """Ann and Gone have the sample's model. Bob has a rule of his own and no model."""

    def __init__(self, way, stack):
        self.way = way
        root = stack.enter_context(public_folder())
        self.config = root / "etc/mailfilter.toml"
        self.sink = stack.enter_context(Sink())
        included = "" if way == "lmtp" else f"!include {root}/etc/dovecot.conf"
        self.dovecot = dovecot = Dovecot(root, [ANN, BOB], settings=included)
        main = MAIN_CF.format(
            lmtp=dovecot.lmtp_port, sink=self.sink.port, size=SIZE_LIMIT, outside=OUTSIDE
        )
        self.postfix = Postfix(root, main=main)
        self.env = {"MAIL_CONFIG": str(self.postfix.config), "CONFIG_FILE": str(dovecot.config)}
        for user in (ANN, BOB, GONE):  # Dovecot does not know the last.
            furnish(dovecot.maildir(user), root / "state/users" / user / "model")
        (root / "state/users" / BOB / "model").unlink()
        give_to_owner(dovecot.mail)
        give_to_owner(root / "state")
        self._follow_init(root)
        with self.config.open("a", encoding="utf-8") as file:
            file.write(f'workers = 1\n[user."{BOB}"]\n')
            file.write('rules = [{ folder = "Receipts", domain = "spanworks.example" }]\n')
            file.write(f'[[sorting.rules]]\nfolder = "{"ü" * 50}"\ntag = "long"\n')
        self.daemon = stack.enter_context(Daemon(self.config))
        stack.enter_context(dovecot)
        stack.enter_context(self.postfix)

    def _follow_init(self, root):
        flags = ["--way", self.way, "--mailbox", self.dovecot.template, "--config", self.config]
        flags += ["--state-dir", root / "state", "--listen", f"127.0.0.1:{free_port()}"]
        if self.way == "proxy":
            flags += ["--next-hop", self.dovecot.folder / "run/mailfilter-lmtp"]
        if self.way == "content-filter":
            flags += ["--next-hop", f"127.0.0.1:{free_port()}"]
        init = mailfilter("init", *flags, env=self.env)
        assert init.returncode == 0, init.stderr
        printed = init.stdout.decode().replace("\\\n", "")
        script = "\n".join(re.findall(r"(?m)^(?:postconf|sievec) .*", printed))
        script = script.replace("sievec ", f"sievec -c {self.dovecot.config} ")
        path = f"{os.environ['PATH']}:{os.path.dirname(require('postconf'))}"
        subprocess.run(["sh", "-ec", POSTCONF + script], env=self.env | {"PATH": path}, check=True)

    def empty(self):
        for path in [*self.dovecot.mail.glob("**/cur/*"), *self.dovecot.mail.glob("**/new/*")]:
            path.unlink()
        self.sink.received.clear()

    def arrived(self):
        """{user: {folder: [messages]}}, once Postfix has nothing left to do."""
        self.postfix.drain()
        return {user: self.dovecot.messages(user) for user in (ANN, BOB)}

    def send(self, recipients, raw):
        self.empty()
        self.postfix.send(SENDER, recipients, raw)
        return self.arrived()


FORWARDING = ["content-filter", "proxy", "milter"]


@pytest.fixture(scope="module", params=[*FORWARDING, "lmtp"])
def site(request):
    with ExitStack() as stack:
        yield Site(request.param, stack)


def only(folders):
    ((name, (raw,)),) = folders.items()
    return name, raw


@pytest.mark.parametrize(
    ("belongs", "in_imap"),
    [("Junk", "Junk"), ("Lists/Bees", "Lists.Bees"), ("Bücher", "B&APw-cher")],
)
def test_mail_is_filed_with_its_signature_and_without_forged_headers(site, belongs, in_imap):
    folder, raw = only(site.send([ANN], signed(belongs))[ANN])
    assert folder == in_imap
    assert len(our_headers(raw)) == 3
    assert_intact(raw)


def test_each_recipient_gets_one_copy_and_only_their_own_folder_names(site):
    arrived = site.send([ANN, BOB, OUTSIDE], signed("Work"))
    (ann, anns), (bob, bobs) = only(arrived[ANN]), only(arrived[BOB])
    assert (ann, bob) == (("INBOX", "INBOX") if site.way == "milter" else ("Work", "Receipts"))
    assert b"Receipts" not in anns
    assert b"Work" not in bobs
    (outside,) = site.sink.to(OUTSIDE)
    assert our_headers(outside) == []
    for raw in (anns, bobs, outside):
        assert_intact(raw)


@pytest.mark.parametrize("alias", ["away@example.org", "ann+both@example.org"])
def test_an_alias_takes_no_folder_name_outside(site, alias):
    arrived = site.send([alias], signed("Work"))
    assert {name: len(mail) for name, mail in arrived[ANN].items()} == (
        {"Work": 1} if "both" in alias else {}
    )
    (outside,) = site.sink.to(OUTSIDE)
    assert our_headers(outside) == []
    assert_intact(outside)


@pytest.mark.parametrize("site", FORWARDING, indirect=True)
def test_a_bounce_tells_the_sender_no_folder_name(site):
    site.send([GONE], signed("Work"))
    (bounce,) = site.sink.to(SENDER)
    assert b"Bearing replacement" in bounce
    assert b"Work" not in bounce


@pytest.mark.parametrize("recipient", [ANN, "ann+long@example.org"])
def test_a_delivery_report_tells_the_sender_no_folder_name(site, recipient):
    site.empty()
    with smtplib.SMTP("127.0.0.1", site.postfix.port, "client.test") as client:
        raw = signed("Work").replace(b"\n", b"\r\n")
        client.sendmail(SENDER, [recipient], raw, rcpt_options=["NOTIFY=SUCCESS"])
    site.postfix.drain()
    (report,) = site.sink.to(SENDER)
    assert b"Bearing replacement" in report
    assert b"Work" not in report
    assert b"=?utf-8?b?" not in report


@pytest.mark.parametrize("site", FORWARDING, indirect=True)
def test_the_users_own_sieve_rules_come_first(site):
    script = site.dovecot.home(ANN) / ".dovecot.sieve"
    script.write_text(
        'require "fileinto"; if header :contains "subject" "bees" {fileinto "Travel";}'
    )
    try:
        assert only(site.send([ANN], signed("Lists/Bees"))[ANN])[0] == "Travel"
        assert only(site.send([ANN], signed("Work"))[ANN])[0] == "Work"
    finally:
        script.unlink()


@pytest.mark.parametrize("site", FORWARDING[:1], indirect=True)
def test_our_headers_push_no_message_over_the_size_limit(site):
    """Only a content filter hands mail in a second time."""
    for spare in range(0, 2000, 100):
        raw = message("Work") + b"\n" * ((SIZE_LIMIT - len(message("Work")) - spare) // 2)
        with suppress(smtplib.SMTPException):
            assert only(site.send([ANN], raw)[ANN])[0] == "Work"
            return
    pytest.fail("Postfix took no message near its limit")


def test_check_finds_no_problem(site):
    done = mailfilter("check", "--config", site.config, env=site.env)
    assert done.returncode == 0, done.stdout
    # Whether other accounts can run the tester's Python is no part of this test.
    assert re.findall(r"warning: (?!.*cannot run)(\S+):?", done.stdout.decode()) == [f"{BOB}:"]


def test_while_the_daemon_is_down_mail_waits_or_passes_without_forged_headers(site):
    site.daemon.stop()
    try:
        site.empty()
        site.postfix.send(SENDER, [BOB], signed("Work"))
        wait_for(lambda: site.postfix.queued(["deferred"]) or site.dovecot.messages(BOB))
    finally:
        site.daemon.start()
    folder, raw = only(site.arrived()[BOB])
    assert folder == ("INBOX" if site.way == "milter" else "Receipts")
    assert_intact(raw)
