"""The content filter and the LMTP proxy, against a next hop that records and misbehaves."""

import pytest

from tests.support.clients import Client, as_data, crlf
from tests.support.instances import wait_for
from tests.support.sample_site import FORGED, our_headers
from tests.support.serving import message
from tests.support.sink import EXTENSIONS, Sink

RAW = b"Subject: Hi\n\nHello\n"
OUTSIDER = "out@elsewhere.test"


@pytest.fixture(scope="module")
def servers(shared_site):
    with Sink() as sink:
        shared_site.configure(
            daemon="workers = 1\nnext_hop_timeout = 2", proxy_to=sink.port, filter_to=sink.port
        )
        with shared_site.daemon() as daemon:
            yield sink, daemon


@pytest.fixture
def sink(servers):
    sink = servers[0]
    sink.restart()
    sink.received, sink.connections, sink.refuse, sink.refuse_data = [], [], {}, {}
    sink.delay, sink.extensions = 0, EXTENSIONS
    return sink


@pytest.fixture
def site(shared_site, sink):
    return shared_site


@pytest.fixture
def smtp(site):
    with Client(site.smtp, "EHLO") as client:
        yield client


@pytest.fixture
def lmtp(site):
    with Client(site.lmtp) as client:
        yield client


@pytest.fixture(params=["smtp", "lmtp"])
def client(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def three(shared_site):
    """Recipients who each need a copy of their own."""
    return shared_site.add_user(), shared_site.add_user(trained=False), OUTSIDER


def test_each_recipient_gets_their_own_verdict_and_outsiders_none(client, sink, three):
    raw = message("Work")
    assert client.send(FORGED + raw, *three, "other@elsewhere.test") == ["250"] * 4
    (trained,), (untrained,), (outsider,) = map(sink.to, three)
    assert our_headers(trained)[0] == b"X-Mailfilter-Folder: Work"
    assert our_headers(trained)[1].startswith(b"X-Mailfilter-Status: advised")
    assert our_headers(untrained)[0] == b"X-Mailfilter-Folder: INBOX"
    assert trained.endswith(crlf(raw)) and untrained.endswith(crlf(raw))
    assert outsider == crlf(raw)
    assert len(sink.received) == 3


@pytest.mark.parametrize("sender", ["", '"a> b"@Sender.test', "=?utf-8?q?x?=@d", "jörg@d"])
def test_the_envelope_passes_unchanged(smtp, sink, sender):
    mail = f"<{sender}> BODY=8BITMIME SMTPUTF8 RET=hdrs ENVID=Ab+2Bc"
    recipient = '<"Ö d"+Tag@Elsewhere.test> NOTIFY=SUCCESS,delay ORCPT=rfc822;Od+20@x'
    assert "DSN" in smtp.extensions
    for command in ("XFORWARD NAME=a.test ADDR=192.0.2.1", "XFORWARD HELO=Hi IDENT=12AB"):
        assert smtp.say(command).startswith("250")
    for command in (f"MAIL FROM:{mail}", f"RCPT TO:{recipient}", "DATA"):
        smtp.say(command)
    assert smtp.end(as_data(RAW)) == ["250 2.0.0 Taken"]
    smtp.send(RAW, OUTSIDER)
    first, second = sink.received
    assert first == (mail, [recipient], crlf(RAW), ["NAME=a.test", "ADDR=192.0.2.1", "HELO=Hi"])
    assert second.xforward == []


def test_the_next_hop_gets_only_what_it_offers(lmtp, sink):
    sink.extensions = ["8BITMIME"]
    lmtp.say("XFORWARD ADDR=192.0.2.1")
    lmtp.say("MAIL FROM:<a@b> SIZE=9 BODY=8BITMIME SMTPUTF8 RET=FULL")
    lmtp.say("RCPT TO:<c@d> NOTIFY=NEVER")
    lmtp.say("DATA")
    assert lmtp.say("\r\n.").startswith("250")
    assert sink.received == [("<a@b> BODY=8BITMIME", ["<c@d>"], b"\r\n", [])]


def test_one_connection_serves_many_messages_and_is_replaced_when_it_breaks(client, sink):
    client.say("MAIL FROM:<a@b>")
    client.say("RCPT TO:<abandoned@d>")
    client.say("RSET")
    assert [client.send(RAW, OUTSIDER) for _ in range(3)] == [["250"]] * 3
    assert len(sink.connections) == 1 and not sink.to("abandoned@d")
    sink.restart()
    assert client.send(RAW, OUTSIDER) == ["250"]


@pytest.mark.parametrize("refusal", ["550 5.1.1 Unknown", "450 4.2.0 Later"])
@pytest.mark.parametrize("refused", range(3))
def test_a_refused_recipient_concerns_nobody_else(client, sink, three, refused, refusal):
    sink.refuse[three[refused]] = refusal
    codes = client.send(message("Work"), *three)
    assert codes == [refusal[:3] if index == refused else "250" for index in range(3)]
    assert [len(sink.to(each)) for each in three] == [index != refused for index in range(3)]


def test_a_refused_sender_is_each_recipient_s_reply(client, sink, three):
    sink.refuse["sam@sender.test"] = "553 Not you"
    assert client.begin(three) == ["553 5.0.0 Not you"] * 3


def test_the_proxy_relays_each_reply_after_data(lmtp, sink, three):
    sink.refuse_data = {three[0]: "452 4.2.2 Later", OUTSIDER: "552 5.2.2 Full"}
    assert lmtp.send(message("Work"), *three, "x@elsewhere.test") == ["452", "250", "552", "250"]


def test_the_filter_bounces_only_what_nobody_got(smtp, sink, three):
    sink.refuse_data = dict.fromkeys(three, "554 5.7.1 No")
    assert smtp.send(message("Work"), *three) == ["554"] * 3
    sink.refuse_data = {OUTSIDER: "554 5.7.1 No"}
    assert smtp.send(message("Work"), *three) == ["451"] * 3


def test_the_filter_sends_no_more_copies_once_it_must_defer(smtp, sink, three):
    sink.refuse_data = {three[0]: "452 4.3.1 Later"}
    assert smtp.send(message("Work"), *three) == ["452"] * 3
    assert not sink.received


def test_a_next_hop_that_is_down_defers(client, sink, servers, three):
    sink.stop()
    assert client.send(RAW, *three) == ["451"] * 3
    assert f'cause="127.0.0.1:{sink.port}: Connection refused"' in servers[1].log()
    sink.start()
    assert client.send(RAW, *three) == ["250"] * 3


@pytest.mark.parametrize("reply", ["421 4.3.2 Going down", "nonsense", "354 Again"])
def test_a_next_hop_that_breaks_off_defers(client, sink, reply):
    sink.refuse_data[OUTSIDER] = reply
    assert client.send(RAW, OUTSIDER) == ["451"]
    assert client.send(RAW, "x@elsewhere.test") == ["250"]


def test_a_silent_next_hop_defers(smtp, sink, site):
    before, sink.delay = site.metric("next_hop_failures_total"), 60
    assert smtp.send(RAW, OUTSIDER) == ["451"]
    assert site.metric("next_hop_failures_total") == before + 1


@pytest.mark.parametrize("ending", [b"\n.\n", b"\n.\r\n", b"\r\n..\n", b"\r\n..\r\r\n"])
def test_no_second_message_can_be_smuggled(client, sink, ending):
    inner = b"MAIL FROM:<boss@d>\r\nRCPT TO:<victim@d>\r\nDATA\r\nPay\r\n"
    client.begin([OUTSIDER])
    assert client.end(b"A: b\r\n\r\nx" + ending + inner + b".\r\n")[0].startswith("250")
    (only,) = wait_for(lambda: sink.received)
    assert only.content.endswith(inner)


def test_a_large_message_passes_whole(client, sink, three):
    raw = message("Work") + (b".dot " + b"x" * 200 + b"\n") * 12_000
    assert client.send(raw, three[0], OUTSIDER) == ["250"] * 2
    assert sink.to(OUTSIDER) == [crlf(raw)]
    assert sink.to(three[0])[0].endswith(crlf(raw))
