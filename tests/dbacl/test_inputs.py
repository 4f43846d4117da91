"""However the text is saved, split or shared out, the result is the same."""

import base64
import gzip
import locale
import mailbox
import os
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.dbacl import inputs, mail

FRENCH = "Le garçon était déjà à l'école.\nOù est passée la fenêtre du château, près de la forêt?\n"
HEAD = "From: ann@example.org\nSubject: topic\nX-Mailer: tool\nOrganization: firm\n"
TRACE = "Received: from relay\nX-Spam-Flag: YES\nStatus: RO\n"
MIXED = f"""{HEAD}Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/plain

<b>plain</b>
--b
Content-Type: text/html
Content-Transfer-Encoding: quoted-printable

<a href=3D"site">ri<i>ch</i></a>
--b
Content-Type: application/pdf
Content-Transfer-Encoding: base64

{base64.b64encode(bytes(3) + b"hidden" + bytes(3)).decode()}
--b--
"""
BODIES = [f"message {'word ' * number}about {'abcdefg'[number % 7]}\n" for number in range(12)]


@pytest.mark.parametrize(
    "saved",
    [
        FRENCH.encode("utf-8-sig"),
        FRENCH.encode("utf-16"),
        FRENCH.encode("cp1252"),
        FRENCH.replace("\n", "\r\n").encode(),
        FRENCH.replace("'", "’").replace(" ", "\xa0").rstrip().encode(),
        unicodedata.normalize("NFD", FRENCH).encode(),
    ],
)
@pytest.mark.parametrize("options", ["-w 2", r"-g \<([[:alpha:]]+)"])
def test_text_as_people_save_it(tokens, saved, options):
    assert tokens(options, text=saved) == tokens(options, text=FRENCH)


def test_international_mode_reads_the_locale_s_charset(tokens, monkeypatch):
    monkeypatch.setattr(locale, "getencoding", lambda: "KOI8-R")
    assert tokens("-i", text="Да".encode("koi8-r")) == ["да"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("email", "b plain b rich"),
        ("email:noplain", "plain rich"),
        ("email:plain", "b plain b a href site ri i ch i a"),
        ("email:atts", "b plain b rich hidden"),
        ("email -T html:links", "b plain b rich site"),
        ("email:noheaders", "b plain b rich topic"),
        ("email:headers", "b plain b rich topic ann example org firm"),
        ("email:theaders", "b plain b rich topic ann example org from relay"),
        ("email:xheaders", "b plain b rich topic ann example org from relay tool firm"),
    ],
)
def test_what_is_read_of_a_message(tokens, options, expected):
    assert tokens(f"-T {options}", text=TRACE + MIXED) == expected.split()


def test_header_words_never_mix_with_body_words(dbacl):
    dbacl("-T email:headers -l first", text="Subject: alpha\n\nomega\n")
    dbacl("-T email:headers -l second", text="Subject: omega\n\nalpha\n")
    for options in "", "-T email":
        assert dbacl(f"-c first -c second {options}", text="Subject: omega\n\n").status == 2
        assert dbacl(f"-c second -c first {options}", text="Subject:\n\nomega").status == 2


def store_everywhere():
    os.mkdir("loose")
    maildir, mbox = mailbox.Maildir("maildir"), mailbox.mbox("mbox")
    maildir.add_folder("Other").add(f"{HEAD}\nanother folder\n")
    Path("maildir/dovecot-uidlist").write_text("not mail")
    Path("loose/dovecot.index.log").write_text("not mail")
    for number, body in enumerate(BODIES):
        maildir.add(f"{HEAD}\n{body}")
        mbox.add(f"{HEAD}\n{body}")
        Path(f"loose/{number:02}.eml").write_text(f"{HEAD}\n{body}", newline="\r\n")
    mbox.close()
    Path("mbox.gz").write_bytes(gzip.compress(Path("mbox").read_bytes()))


@pytest.fixture
def shared_out(monkeypatch):
    """Makes small inputs count as large."""

    def shrink():
        monkeypatch.setattr(inputs, "BLOCK_BYTES", 32)
        monkeypatch.setattr(inputs, "TASK_BYTES", 128)
        monkeypatch.setattr(inputs, "_TASK_FILES", 3)
        monkeypatch.setattr(mail, "_TASK_MESSAGES", 3)

    return shrink


def test_every_kind_of_mailbox_teaches_the_same(dbacl, shell, shared_out):
    store_everywhere()
    expected = dbacl("-dT email -w 2 -l box mbox")
    assert "     12 " in expected.out
    assert shell("cat mbox | dbacl -dT email -w 2 -l box") == expected
    for _ in range(2):
        for path in "mbox", "mbox.gz", "maildir", "loose":
            assert dbacl(f"-dT email -w 2 -l box {path}") == expected, path
        shared_out()


def test_a_result_for_each_file_in_order(dbacl, learned, shared_out):
    os.mkdir("texts")
    Path("texts/a").write_text("howdy")
    Path("texts/b").write_text("")
    Path("texts/c").write_text("my lord the king\n" * 20)
    os.mkdir("texts/deeper")
    line = "-F -c shake -c twain texts Mark_Twain.txt"
    expected = "texts/a twain\ntexts/b shake\ntexts/c shake\nMark_Twain.txt twain\n"
    for _ in range(2):
        assert dbacl(f"-v {line}") == dbacl(f"-vT email {line}") == (2, expected, "")
        shared_out()


@pytest.mark.parametrize("options", ["-n", "-nF", "-Mn", "-vU", "-Rn -f 1", "-na"])
def test_sharing_out_changes_no_result(dbacl, shared_out, options):
    dbacl("-M -w 2 -l bag Mark_Twain.txt")
    Path("long").write_text("a line longer than any task " * 30 + "\n\n\nend")
    line = f"{options} -c bag William_Shakespeare.txt long Mark_Twain.txt"
    expected = dbacl(line)
    shared_out()
    assert dbacl(line) == expected


def test_a_message_that_kills_the_parser_is_passed_over(dbacl, shared_out, monkeypatch):
    store_everywhere()
    shared_out()
    real = mail.read_mail
    fatal = BODIES[5].encode()
    monkeypatch.setattr(
        mail, "read_mail", lambda raw, x: os._exit(1) if fatal in raw else real(raw, x)
    )
    ran = dbacl("-dT email -l box mbox")
    assert (ran.status, ran.err.count("passed over")) == (0, 1)
    assert [line.split()[2] for line in ran.out.splitlines() if "message" in line] == ["11"]


PIECES = [b"a", b" ", b"\n", b"\r", b"\0", b"\1", b"\xe4\xb8\xad", b"\xe4", b"\xc2\x85", b"<", b"."]


@settings(max_examples=25)
@pytest.mark.parametrize(
    "options", ["-w 3 -e adp", "-Mw 2 -e cef", "-je char", "-g (.) -g (.?)(.)", "-T email:atts"]
)
@given(text=st.lists(st.sampled_from(PIECES)).map(b"".join))
def test_any_bytes_can_be_learned_and_filtered(dbacl, options, text):
    Path("any").unlink(missing_ok=True)
    assert dbacl(f"-d {options} -l any", text=text).status == 0
    ran = dbacl("-n -c any -f 1", text=text)
    assert "error" not in ran.err
    assert ran.out.count("\n") == text.removesuffix(b"\n").count(b"\n") + bool(text)
    assert "nan" not in ran.out and "inf" not in ran.out
