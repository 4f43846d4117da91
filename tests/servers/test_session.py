"""LMTP as a client sees it, and each fault that aiosmtpd has as it comes."""

import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.clients import Client, as_data
from tests.support.instances import wait_for
from tests.support.sample_site import FORGED, our_headers
from tests.support.serving import message

LIMIT = 3_000_000
RAW = b"Subject: Hi\n\nHello\n"


@pytest.fixture(scope="module")
def daemon(shared_site):
    shared_site.add_user("off@example.org")
    shared_site.add_user("tag@example.org")
    shared_site.configure(
        daemon=f"workers = 1\nmax_message_size = {LIMIT}\nmax_recipients = 5",
        more='[user."off@example.org"]\nmode = "off"\n'
        '[user."tag@example.org"]\nmode = "tag"\nsubject_tag = "[SPAM]"\n',
    )
    with shared_site.daemon() as running:
        yield running


@pytest.fixture
def site(shared_site, daemon):
    return shared_site


@pytest.fixture
def client(site):
    with Client(site.lmtp) as connected:
        yield connected


@pytest.fixture
def ann(site):
    return site.add_user(trained=False)


def test_mail_is_filed_intact_and_logged_without_its_text(site, client, daemon):
    user, raw = site.add_user(), message("Work")
    assert client.send(FORGED + raw, user) == ["250"]
    (text,) = site.stored(user)[".Work"]
    assert text.startswith(f"Return-Path: <sam@sender.test>\nDelivered-To: {user}\n".encode())
    assert text.endswith(raw) and b"forged" not in text
    assert our_headers(text)[0] == b"X-Mailfilter-Folder: Work"
    (line,) = wait_for(lambda: [x for x in daemon.log().splitlines() if f"to=<{user}>" in x])
    assert "status=accepted folder=Work action=filed" in line
    assert raw.split(b"Subject: ")[1].split(b"\n")[0].decode() not in daemon.log()


def test_modes_and_subject_tags_are_each_user_s_own(site, client):
    raw = message("Junk")
    assert client.send(FORGED + raw, "off@example.org", "tag@example.org") == ["250", "250"]
    (off,), (tag,) = (site.stored(f"{name}@example.org")["INBOX"] for name in ("off", "tag"))
    assert off.endswith(raw) and not our_headers(off)
    assert b"\nSubject: [SPAM] " in tag and b"X-Mailfilter-Guess: Junk" in our_headers(tag)


def test_a_new_model_is_used_without_a_restart(site, client, ann):
    client.send(message("Work"), ann)
    assert list(site.stored(ann)) == ["INBOX"]
    site.maildir(ann).rename(site.maildir(ann).with_name("old"))
    site.add_user(ann)
    wait_for(lambda: client.send(message("Work"), ann) and ".Work" in site.stored(ann))


def test_extensions(client):
    assert {"PIPELINING", "ENHANCEDSTATUSCODES", "8BITMIME", "SMTPUTF8", f"SIZE {LIMIT}"} <= set(
        client.extensions
    )
    assert client.say("EHLO x").startswith("500")


def test_each_accepted_recipient_gets_one_reply_in_order(site, client, ann):
    full = site.add_user()
    (site.maildir(full) / "maildirsize").write_text("1S\n0 0\n")
    recipients = [ann, "new@example.org", full, ann.upper()]
    assert client.send(RAW, *recipients) == ["250", "450", "452", "250"]
    assert client.say("NOOP").startswith("250")
    assert len(site.stored(ann)["INBOX"]) == 1


def test_a_message_past_the_size_limit_is_refused_for_each_recipient(site, client, ann):
    assert client.say(f"MAIL FROM:<> SIZE={LIMIT + 1}").startswith("552")
    assert client.send(b"x" * (LIMIT - 1), ann, ann) == ["552", "552"]
    assert not site.stored(ann)
    assert client.send(b"x" * (LIMIT - 2), ann) == ["250"]


def test_a_bug_of_ours_defers_each_recipient_and_quotes_nothing(site, client, daemon, ann):
    (site.faults / "bug").touch()
    try:
        client.begin([ann, ann])
        replies = client.end(as_data(b"Subject: Secret\n\n"))
    finally:
        (site.faults / "bug").unlink()
    assert replies == ["451 4.3.0 Local error, try again later"] * 2
    assert "internal error: ValueError" in daemon.log() and "Secret" not in daemon.log()
    assert client.send(RAW, ann) == ["250"]


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"no headers\n",
        b"\xef\xbb\xbfFrom sam\nA: b\n\n",
        b"Subject: caf\xc3\xa9\n\n\0\xff\r\0\n",
        b"A: b\n\n.\n..\n.a\n",
        b"A: b\n\n" + b"x" * 1_500_000 + b"\n" + b".line\n" * 100_000,
    ],
    ids=["empty", "headless", "preamble", "binary", "dots", "long"],
)
def test_any_bytes_are_stored_as_they_came(site, client, ann, raw):
    assert client.send(raw, ann) == ["250"]
    (text,) = site.stored(ann)["INBOX"]
    assert text.partition(b"v=1\n")[2] == raw


def test_a_bare_lf_does_not_end_data(site, client, ann):
    inner = f"a\n.\nMAIL FROM:<>\nRCPT TO:<{ann}>\nDATA\nb\n.\r\nc".encode()
    client.begin([ann])
    assert client.end(inner + b"\r\n.\r\n")[0].startswith("250")
    assert client.say("QUIT").startswith("221")
    (text,) = site.stored(ann)["INBOX"]
    assert text.endswith(inner.replace(b"\r", b"") + b"\n")


@pytest.mark.parametrize(
    "address",
    ["Jörg@Example.ORG", '"jörg"@example.org', "jörg+Shop@example.org"],
)
def test_spellings_of_an_address_reach_its_mailbox(site, client, address):
    user = site.add_user("jörg@example.org", trained=False)
    assert client.send(RAW, address, sender="") == ["250"]
    start = f"Return-Path: <>\nDelivered-To: {address}\n".encode()
    assert any(text.startswith(start) for text in site.stored(user)["INBOX"])


@pytest.mark.parametrize(
    "address",
    ["=?utf-8?q?{}?=@example.org", "../example.org/{}@example.org", "mail@..", '".."@example.org'],
)
def test_no_other_address_does(site, client, ann, address):
    assert client.send(RAW, address.format(ann.partition("@")[0])) == ["450"]


def test_an_address_cannot_forge_a_log_line_or_a_reply(client, daemon):
    client.send(RAW, '"x> status=accepted \x85\u2028y"@example.org')
    (line,) = [line for line in daemon.log().splitlines() if "x> status" in line]
    assert 'to="<\\"x> status=accepted \\x85\\u2028y\\"@example.org>" size=0' in line
    assert client.say("A\r250").isprintable()


def test_a_client_that_leaves_after_its_message_interrupts_nothing(site, client, ann):
    client.begin([ann])
    client.write(as_data(RAW))
    client.close()
    assert wait_for(lambda: site.stored(ann))["INBOX"][0].endswith(RAW)


def test_a_message_that_breaks_off_is_not_stored(site, client, ann):
    client.begin([ann])
    client.write(b"Subject: half\r\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert client.reply() == ""
    assert not site.stored(ann)


def test_whole_sessions_can_be_sent_at_once(site, client, ann):
    one = f"MAIL FROM:<>\r\nRCPT TO:<{ann}>\r\nDATA\r\n".encode() + as_data(RAW)
    client.write(one * 3 + b"QUIT\r\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert [reply[:3] for reply in iter(client.reply, "")] == ["250", "250", "354", "250"] * 3 + [
        "221"
    ]
    assert len(site.stored(ann)["INBOX"]) == 3


def test_limits_on_recipients_and_commands(client, ann):
    assert client.send(RAW, *[ann] * 6) == ["250"] * 5 + ["452"]
    assert client.say("NOOP " + "x" * 4000).startswith("250")
    assert client.say("NOOP " + "x" * 4100).startswith("500")
    client.write(b"x" * 140_000)
    assert client.reply()[:3] in ("500", "")
    assert client.reply() == ""


COMMANDS = ["MAIL FROM:<a@b>", "RCPT TO:<nobody@d>", "DATA", "RSET", "NOOP", "XFORWARD ADDR=x"]
COMMANDS += ["MAIL FROM:<> SIZE=", "MAIL", "RCPT TO:<>", "VRFY", "HELP x", "STARTTLS", "AUTH x", ""]
NOISE = st.text(st.characters(exclude_characters="\n", exclude_categories=["Cs"]), max_size=8)


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from(COMMANDS), st.just("") | NOISE.map(" {}".format))))
def test_every_command_gets_exactly_one_reply(site, commands):
    with Client(site.lmtp) as client:
        lines = [verb + (noise if verb else "") + "\r\n" for verb, noise in commands]
        client.write("".join([*lines, "QUIT\r\n"]).encode())
        codes = [reply[:3] for reply in iter(client.reply, "")]
    assert len(codes) == len(commands) + 1
    assert codes[-1] == "221" and "451" not in codes
