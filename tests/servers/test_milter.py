import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.clients import Connection, MilterClient, milter_message, milter_packet
from tests.support.faulty import CRASH
from tests.support.sample_site import FORGED
from tests.support.serving import message

ANN, BOB, TAG, OFF = (f"{name}@example.org" for name in ("ann", "bob", "tag", "off"))
REMOVALS = [
    ("m", 1, "X-Mailfilter-Other", ""),
    ("m", 1, "X-Mailfilter-Status", ""),
    ("m", 2, "x-MAILFILTER-folder", ""),
    ("m", 1, "X-Mailfilter-Folder", ""),
]


@pytest.fixture(scope="module")
def daemon(shared_site):
    for address in (ANN, BOB, TAG, OFF):
        shared_site.add_user(address)
    more = f'[user."{TAG}"]\nsubject_tag = "[SPAM]"\n[user."{OFF}"]\nmode = "off"\n'
    shared_site.configure(more=more)
    with shared_site.daemon() as running:
        yield running


@pytest.fixture(scope="module")
def port(shared_site, daemon):
    return shared_site.milter


@pytest.fixture
def mta(port):
    with MilterClient(port) as client:
        yield client


def test_forged_headers_go_from_the_last_up_and_ours_go_on_top(mta):
    changes = mta.send(FORGED + message("Work"), ANN, ANN.upper())
    assert changes[:4] == REMOVALS
    assert changes[-1] == ("i", 0, "X-Mailfilter-Folder", " Work")


@pytest.mark.parametrize("recipients", [[ANN, BOB], [ANN, "a@out.test"], ["a@out.test"], [OFF], []])
def test_nobody_sees_a_verdict_that_is_not_theirs(mta, recipients):
    assert mta.send(FORGED + message("Work"), *recipients) == REMOVALS


def test_a_forgery_behind_a_bare_cr_is_defused(mta):
    changes = mta.send(b"A: b\nA: c\rX-Mailfilter-Folder: Work\n\n", "a@out.test")
    assert changes == [("m", 2, "A", " c X-Mailfilter-Folder: Work")]


def test_an_old_mta_gets_a_reply_to_each_step(port):
    with MilterClient(port, version=2) as mta:
        assert mta.options == (2, 0x11, 0)
        assert ("h", 0, "X-Mailfilter-Folder", "Work") in mta.send(message("Work"), ANN)


def test_spam_gets_the_subject_tag(mta):
    (change,) = [change for change in mta.send(message("Junk"), TAG) if change[0] == "m"]
    assert change[:3] == ("m", 1, "Subject") and change[3].startswith(" [SPAM] ")


def test_an_aborted_message_leaves_no_trace(mta):
    mta.write(b"".join(milter_message(FORGED + b"\n", [BOB])) + milter_packet(b"A"))
    assert {change[0] for change in mta.send(message("Work"), ANN)} == {"i"}


def test_a_large_message_and_one_that_crashes_the_parser_pass(mta):
    assert mta.send(message("Work") + b"x" * 3_000_000, ANN)[-1][2] == "X-Mailfilter-Folder"
    changes = mta.send(FORGED + message("Work") + CRASH, ANN)
    assert changes[:4] == REMOVALS and changes[-1][3] == " INBOX"


def test_a_client_of_another_protocol_is_dropped(port, daemon):
    with Connection(port) as client:
        client.write(b"EHLO client.test\r\n")
        assert client.file.read() == b""
    assert "milter: closing a connection after a packet of" in daemon.log()


COMMANDS = st.sampled_from([bytes([command]) for command in b"ABCDEHKLMNRTU"])


@settings(max_examples=50)
@given(st.lists(st.tuples(COMMANDS, st.binary(max_size=12))))
def test_no_order_of_packets_upsets_the_next_message(port, daemon, packets):
    with MilterClient(port) as mta:
        mta.write(b"".join(milter_packet(*packet) for packet in packets))
        for _ in range([command for command, _ in packets].count(b"E")):
            assert mta.packet() == b"c"
        assert mta.send(FORGED + b"\n", "a@out.test") == REMOVALS
    assert "internal error" not in daemon.log()
