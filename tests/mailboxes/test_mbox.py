import gzip
import mailbox as standard
import os
import time
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes import compression, mbox_format
from mailfilter.mailboxes.mailbox import ANSWERED, DELETED, FLAGGED, JUNK, SEEN
from mailfilter.mailboxes.mbox_writer import append
from mailfilter.mailboxes.opening import open_mailbox
from tests.support.stored import SEPARATOR, contents, mbox, note

A, B = note("a"), note("b")
LINES = st.sampled_from(
    [SEPARATOR, b"From ", b">From x\n", b">>From ", b"\n", b"Subject: x\n", b"To: y\n", b"text"]
)
BODIES = st.lists(LINES | st.binary(max_size=8), max_size=12).map(b"".join)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "box"


def listed(path):
    mailbox = open_mailbox(path)
    return mailbox.entries(*mailbox.folders())


@pytest.mark.parametrize(
    "separator",
    [
        "From ann@example.org Mon Jan  4 10:00:00 2021",
        "From MAILER-DAEMON  Mon Jan 14 10:00:00 2021",
        "From - Mon Jan 04 10:00:00 2021",
        "From 1689@xxx Mon Jan 04 10:00:00 +0000 2021",
        "From ann at example.org  Mon Jan  4 10:00 MET DST 2021",
        'From "a b"@example.org Mon Jan  4 10:00:00 2021 remote from uucp',
        "From ann@example.org Mon, 4 Jan 2021 10:00:00 +0100",
        "From ann@example.org",
        "From ",
    ],
)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_separators_as_programs_write_them(path, separator, newline):
    data = mbox(A, B, A).replace(SEPARATOR, separator.encode() + b"\n")
    path.write_bytes(data.replace(b"\n", newline))
    assert contents(path)["INBOX"] == [each.replace(b"\n", newline) for each in (A, B, A)]


@pytest.mark.parametrize(
    "body",
    [
        "From here on it is simple.\n",
        "Hello\n\nFrom 10:00 to 12:00\nWhere: room 3\nWho: all\n",
        "\nFrom Mon Jan 4 10:00 until Tuesday\n\nwe are closed.\n",
        "It said\n\n" + SEPARATOR.decode() + "and then stopped.\n",
        "\nFrom Bob\nPS: one more thing\n",
    ],
)
def test_an_unquoted_from_in_a_body_is_text(path, body):
    path.write_bytes(mbox(note("a", body), B))
    assert contents(path)["INBOX"] == [note("a", body), B]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (mbox(note("a", ">From x\n>>From y\n"), B), [note("a", "From x\n>From y\n"), B]),
        (SEPARATOR + A + SEPARATOR + B[:-1], [A, B[:-1]]),
        (b"\xef\xbb\xbf\n" + mbox(A, B), [A, B]),
        (
            mbox(A, b"\nNo headers.\n", b"broken line\n" + B),
            [A, b"\nNo headers.\n", b"broken line\n" + B],
        ),
        (gzip.compress(mbox(A)) + gzip.compress(mbox(B)), [A, B]),
        (b"", []),
        (b"\n", []),
    ],
)
def test_ordinary_forms(path, data, expected):
    path.write_bytes(data)
    assert contents(path)["INBOX"] == expected


@pytest.mark.parametrize(("error", "count"), [(0, 2), (-9, 3), (10**9, 3)])
def test_content_length_counts_only_when_it_is_right(path, error, count):
    body = mbox(A).decode()
    path.write_bytes(mbox(note("a", body, f"Content-Length: {len(body) + error}\n"), B))
    assert len(listed(path)) == count


@pytest.mark.parametrize(
    ("headers", "flags"),
    [
        ("Status: O\n", 0),
        ("Status: RO\nX-Status: AF  \n", SEEN | ANSWERED | FLAGGED),
        ("X-Status: D\nX-Keywords: $label1 $Junk\n", DELETED | JUNK),
        ("X-Mozilla-Status: 0005\nX-Mozilla-Status2: 00000000\n", SEEN | FLAGGED),
        ("X-Mozilla-Status: 0009\n", SEEN | DELETED),
        ("Status: DELIVERED\nX-Mozilla-Status: none\n", 0),
    ],
)
def test_flags_are_read_and_leave_the_key_alone(path, headers, flags):
    path.write_bytes(mbox(note("a", headers=headers), A, note("a", "Status: RO\n")))
    marked, plain, other = listed(path)
    assert (marked.flags, other.flags) == (flags, 0)
    assert marked.key == plain.key != other.key


def test_the_separator_gives_the_date(path):
    zoned = b"From x Mon Jan  4 10:00:00 +0100 2021\n"
    path.write_bytes(mbox(A) + zoned + A + b"\nFrom x\n" + A)
    local = time.mktime((2021, 1, 4, 10, 0, 0, 0, 0, -1))
    assert [entry.arrived for entry in listed(path)] == [local, 1_609_750_800, 0]


def test_a_rewrite_after_the_listing_never_gives_the_wrong_message(path):
    path.write_bytes(mbox(A, B))
    mailbox = open_mailbox(path)
    (inbox,) = mailbox.folders()
    entries = mailbox.entries(inbox)
    path.write_bytes(mbox(B))
    assert list(mailbox.read(inbox, entries)) == [None, B]


def test_reading_leaves_new_mail_looking_new(path):
    path.write_bytes(mbox(A))
    os.utime(path, (1000, 2000))
    contents(path)
    assert path.stat().st_atime == 1000


def test_a_decompression_bomb_is_refused(path, monkeypatch):
    monkeypatch.setattr(compression, "MAX_EXPANDED_BYTES", 1 << 20)
    path.write_bytes(gzip.compress(mbox(A + bytes(5 << 20))))
    with pytest.raises(MailfilterError, match="expands to over 1 MB"):
        listed(path)


def test_a_truncated_gzip_is_named(path):
    path.write_bytes(gzip.compress(mbox(A, B))[:-20])
    with pytest.raises(MailfilterError, match="box: the compressed data is damaged"):
        listed(path)


def test_a_huge_mbox_needs_little_memory(path):
    with open(path, "wb") as file:
        file.write(SEPARATOR + A)
        file.seek(200 << 20)
        file.write(b"\n\n" + mbox(B))
    tracemalloc.start()
    try:
        mailbox = open_mailbox(path)
        (inbox,) = mailbox.folders()
        found = list(mailbox.read(inbox, mailbox.entries(inbox), len(A)))
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
    assert found == [A, B]


@given(st.lists(BODIES, max_size=4), st.text(max_size=9), st.integers(1, 300))
def test_what_is_appended_is_read_back(tmp_path, bodies, sender, window):
    path = tmp_path / "box"
    path.write_bytes(b"")
    messages = [note("a", "") + body.replace(b"\r", b"") + b"\n" for body in bodies]
    with mock.patch("os.fsync"), mock.patch.object(mbox_format, "WINDOW", window):
        for message in messages:
            append(str(path), [message[:window], message[window:]], sender)
        assert contents(path)["INBOX"] == messages
    assert len(standard.mbox(path)) == len(messages)


@given(st.lists(BODIES | st.just(b"Content-Length: 46\n\n") | st.just(b"\r\n")), st.integers(1, 99))
def test_any_bytes_are_cut_into_spans_that_leave_nothing_out(tmp_path, pieces, window):
    path = tmp_path / "box"
    path.write_bytes(data := SEPARATOR + b"".join(pieces))
    with open(path, "rb") as file:
        spans = mbox_format.spans(file.fileno())
        with mock.patch.object(mbox_format, "WINDOW", window):
            assert mbox_format.spans(file.fileno()) == spans
    assert b"".join(data[start:end] for start, end, _ in spans) == data
    assert len(contents(path)["INBOX"]) == len(spans)
    assert None not in contents(path)["INBOX"]
