from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.servers import milter_wire, wire
from mailfilter.servers.transaction import Outcome, assemble, one_reply
from tests.support.clients import crlf

AWKWARD = st.lists(st.sampled_from([b"\r", b"\n", b".", b"\r\n", b"\r\n.", b"a", b"\0"])).map(
    b"".join
)
CUTS = st.lists(st.integers(0, 60))


def chunks(data, cuts):
    edges = sorted({0, len(data), *(min(cut, len(data)) for cut in cuts)})
    return [data[start:end] for start, end in pairwise(edges)]


def decode(data, cuts):
    """The pieces, and what followed the end."""
    decoder, pieces, parts = wire.DataDecoder(), [], chunks(data, cuts)
    while parts:
        piece, after = decoder.feed(parts.pop(0))
        pieces.append(piece)
        if after is not None:
            return pieces, after + b"".join(parts)
    return pieces, None


@given(AWKWARD, AWKWARD, CUTS)
def test_data_is_read_as_a_line_by_line_reader_would_however_it_is_cut(text, more, cuts):
    stream = text + b"\r\n.\r\n" + more
    lines = stream.split(b"\r\n")
    end = lines.index(b".")
    pieces, after = decode(stream, cuts)
    assert b"".join(pieces) == b"".join(line.removeprefix(b".") + b"\r\n" for line in lines[:end])
    assert after == b"\r\n".join(lines[end + 1 :])
    assert sum(piece.count(b"\r\n") for piece in pieces) == end


@pytest.mark.parametrize("ending", [b"\n.\n", b"\r\n.\n", b"\n.\r\n", b"\r.\r", b"\r\n.\r\r\n"])
def test_only_crlf_dot_crlf_ends_data(ending):
    assert decode(b"a" + ending + b"b", [])[1] is None


@given(AWKWARD, CUTS)
def test_no_reader_can_find_an_early_end_in_what_we_send(text, cuts):
    pieces, _ = decode((b"\r\n" + text).replace(b"\r\n.", b"\r\n..")[2:] + b"\r\n.\r\n", cuts)
    sent = b"".join(wire.encode_data(pieces))
    assert [line.rstrip(b"\r") for line in sent.split(b"\n")].count(b".") == 1
    assert sent.count(b"\n") == sent.count(b"\r\n")
    assert b"".join(decode(sent, [])[0]) == crlf(text + b"\r\n")


@pytest.mark.parametrize(
    ("argument", "address", "parameters"),
    [
        ("FROM:<>", "", []),
        ("from: <A+b@D>  body=8bitMime", "A+b@D", ["body=8bitMime"]),
        ("FROM:<=?utf-8?q?x?=@d>", "=?utf-8?q?x?=@d", []),
        ('FROM:<"a> \\"b"@d> RET=HDRS ENVID=x+2By', '"a> \\"b"@d', ["RET=HDRS", "ENVID=x+2By"]),
        ("FROM:jörg@d SMTPUTF8", "jörg@d", ["SMTPUTF8"]),
    ],
)
def test_paths_stay_as_they_were_sent(argument, address, parameters):
    path = wire.parse_path(argument, "FROM:", wire.MAIL_PARAMETERS)
    assert (path.address, list(path.parameters.values())) == (address, parameters)


@pytest.mark.parametrize(
    "argument", [None, "TO:<a>", "FROM:", "FROM:<a", 'FROM:<"a>', "FROM:<a\rb>", "FROM:<a>b"]
)
def test_bad_paths_are_refused(argument):
    with pytest.raises(wire.Refusal, match=r"^501"):
        wire.parse_path(argument, "FROM:", wire.MAIL_PARAMETERS)


@given(st.lists(st.sampled_from([*'<>"\\ @a=\r\0é', "NOTIFY=x", "<a@b>"])).map("".join))
def test_a_path_is_refused_or_means_the_same_to_the_next_hop(text):
    try:
        path = wire.parse_path(f"TO:{text}", "TO:", wire.RCPT_PARAMETERS)
    except wire.Refusal as refusal:
        assert str(refusal)[:3] in ("501", "555")
    else:
        sent = " ".join([f"TO:<{path.address}>", *path.parameters.values()])
        assert sent.isprintable()
        assert wire.parse_path(sent, "TO:", wire.RCPT_PARAMETERS) == path


@given(st.binary())
def test_a_relayed_reply_is_one_printable_line(text):
    code, more, words = wire.parse_reply_line(b"550 %b\r\n" % text)
    reply = wire.relayed(code, [words])
    assert not more
    assert reply.startswith("550 ") and reply.isprintable() and reply.isascii()


@pytest.mark.parametrize(
    ("codes", "reply"),
    [("250 250", "250"), ("550 554", "550"), ("250 550", "451"), ("250 452", "451")],
)
def test_one_reply_neither_loses_mail_nor_bounces_what_arrived(codes, reply):
    assert one_reply([Outcome(code) for code in codes.split()])[:3] == reply


def test_a_forged_header_is_found_past_the_first_megabyte():
    filler = [b"X-Filler: " + b"x" * 500_000 + b"\r\n"] * 4
    content = assemble([*filler, b"X-Mailfilter-Folder: Work\r\n\r\nbody\r\n"])
    assert content.head + b"".join(content.rest) == b"".join(filler) + b"\r\nbody\r\n"


@given(st.lists(st.tuples(st.binary(min_size=1, max_size=1), st.binary(max_size=20))), CUTS)
def test_milter_packets_survive_any_cuts(packets, cuts):
    decoder = milter_wire.PacketDecoder()
    stream = b"".join(milter_wire.packet(*packet) for packet in packets)
    assert [packet for chunk in chunks(stream, cuts) for packet in decoder.feed(chunk)] == packets


@pytest.mark.parametrize("start", [b"\0\0\0\0", b"EHLO"])
def test_an_impossible_milter_packet_is_refused_before_its_data(start):
    with pytest.raises(milter_wire.ProtocolError):
        milter_wire.PacketDecoder().feed(start)
