import email
import email.policy
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.message.splicing import header_end, splice, strip_ours, tag_subject

PARTS = [
    *(b"\n", b"\r\n", b"\r", b" ", b"\t", b":", b"a", b"\xef\xbb\xbf", b"From "),
    *(b"Subject: s", b"X-Mailfilter-Folder: f", b"x-MAILFILTER-"),
]
MESSAGES = st.lists(st.sampled_from(PARTS)).map(b"".join)


@given(MESSAGES, st.text())
def test_splicing_in_and_out_gives_back_the_bytes(raw, folder):
    clean = strip_ours(raw)
    assert strip_ours(splice(clean, [("X-Mailfilter-Folder", folder)])) == clean


@given(MESSAGES)
def test_no_forged_header_survives(raw):
    clean = strip_ours(raw)
    assert not re.search(rb"(?i)(^|[\r\n])x-mailfilter-", clean[: header_end(clean)])
    assert clean.endswith(raw[header_end(raw) :])


@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1))
def test_a_folder_name_stays_one_header(name):
    raw = splice(b"Subject: s\r\n\r\nbody\r\n", [("X-Mailfilter-Folder", name)])
    message = email.message_from_bytes(raw, policy=email.policy.default)
    assert message.keys() == ["X-Mailfilter-Folder", "Subject"]
    assert not name.isprintable() or message["X-Mailfilter-Folder"] == name


def test_headers_go_below_a_from_line_with_the_message_s_line_ends():
    raw = b"From sam Mon Jan  1 00:00:00 2024\nA: b\r\n\r\n"
    assert splice(raw, [("X", "y")]) == raw.replace(b"A: b", b"X: y\r\nA: b")


@pytest.mark.parametrize(
    ("raw", "tag", "subject"),
    [
        (b"subject:  Hi\n there\n\n", "[SPAM]", "[SPAM] Hi there"),
        (b"Subject: [SPAM] Hi\n\n", "[SPAM]", "[SPAM] Hi"),
        (b"A: b\n\nSubject: in the body\n", "[SPAM]", "[SPAM]"),
        (b"Subject: =?utf-8?q?H=C3=A9?=\n\n", "[MÜLL]", "[MÜLL] Hé"),
    ],
)
def test_subject_tags(raw, tag, subject):
    tagged = tag_subject(raw, tag)
    assert email.message_from_bytes(tagged, policy=email.policy.default)["Subject"] == subject
    assert tagged.endswith(raw[header_end(raw) :])
