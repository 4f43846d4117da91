"""Each form that real mail takes gives the same features as the clean form."""

import base64
import quopri
from unicodedata import normalize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.features.counts import Field, spellings
from mailfilter.message.files import read_stored
from mailfilter.message.reading import read_message

HEAD = b"From: Ann <ann@example.org>\nTo: bob@example.org\nSubject: Lunch plans\n"
TEXT = "Shall we meet at the café on Friday? Grüße from everyone.\n"
RUSSIAN = "Здравствуйте, высылаю вам отчёт за прошлый месяц и план работы на следующий."
CHINESE = "请在星期五之前把这个月的报告发给我，我们下周一开会讨论。"
BODY = (Field.LEAD, Field.TEXT)


def words(raw, fields=tuple(Field)):
    return [word for _, field, word in spellings(read_message(raw)) if field in fields]


def mail(body, kind="text/plain; charset=utf-8", encoding="8bit"):
    body = body.encode() if isinstance(body, str) else body
    return HEAD + f"Content-Type: {kind}\nContent-Transfer-Encoding: {encoding}\n\n".encode() + body


def multipart(*parts, subtype="mixed", close=b"--cut--\n"):
    body = b"".join(b"--cut\n" + part.removeprefix(HEAD) + b"\n" for part in parts) + close
    return mail(body, f'multipart/{subtype}; boundary="cut"')


CLEAN = mail(TEXT)
BASE64 = base64.encodebytes(TEXT.encode())


def test_the_clean_form():
    assert words(CLEAN, BODY) == [
        *("shall", "we", "meet", "at", "the", "café", "on", "friday", "grüsse", "from", "everyone")
    ]
    assert words(CLEAN, [Field.SUBJECT]) == ["lunch", "plans"]
    assert words(CLEAN, [Field.SENDER]) == ["ann", "ann@example.org"]


SAME_MESSAGE = {
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "from line": b"From ann@example.org Mon Jan  5 10:00:00 2026\n" + CLEAN,
    "byte-order mark": b"\xef\xbb\xbf" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "quoted-printable": mail(quopri.encodestring(TEXT.encode()), encoding="Quoted-Printable"),
    "base64": mail(BASE64, encoding="BASE64"),
    "base64 that is plain": mail(TEXT, encoding="base64"),
    "no charset": mail(TEXT, "text/plain"),
    "wrong charset": mail(TEXT, "text/plain; charset=us-ascii"),
    "latin-1": mail(TEXT.encode("latin-1"), "text/plain; charset=ISO-8859-1"),
    "utf-16": mail(
        base64.encodebytes(TEXT.encode("utf-16")), "text/plain; charset=utf-16", "base64"
    ),
    "decomposed": mail(normalize("NFD", TEXT)),
    "upper case": mail(TEXT.upper()),
    "typographic": mail("“" + TEXT.replace(" ", "\xa0").replace("meet", "me\u200bet") + "”"),
    "folded subject": CLEAN.replace(b"Lunch plans", b"Lunch\n\tplans"),
    "delivered": b"Return-Path: <a@b>\nDelivered-To: bob@example.org\n"
    b"Received: from mx.example.org by store with LMTP id 1; 5 Jan 2026 10:00:00 +0000\n"
    b"Received: by mx.example.org (Postfix)\n\tid 2; 5 Jan 2026 10:00:00 +0000\n"
    b"X-Mailfilter-Folder: Work\nx-mailfilter-status: filed\nX-Spam-Flag: YES\nX-Bogosity: Spam\n"
    b"Status: RO\nX-Keywords: Junk\nX-UID: 7\nX-Mozilla-Status: 0001\nContent-Length: 9\n" + CLEAN,
}


@pytest.mark.parametrize("form", SAME_MESSAGE)
def test_same_features(form):
    assert words(SAME_MESSAGE[form]) == words(CLEAN)


PAGE = (
    "<html><head><title>ignore</title><style>p {color: red}</style></head><body>"
    "<script>x()</script><p>Shall w<b>e</b> me<!-- x -->et</p>"
    "<div>at&nbsp;the<br>caf&eacute;</div>%s"
    "<table><tr><td>on<td>Friday?</table>Gr&#252;&szlig;e from everyone.</body></html>"
)
SAME_TEXT = {
    "html": mail(PAGE % "", "text/html"),
    "unlabelled html": mail(PAGE % "", "text/plain"),
    "not displayed": mail(PAGE % '<div style="DISPLAY: none">padding</div>', "text/html"),
    "no size": mail(PAGE % '<span style="font-size:0px">padding</span>', "text/html"),
    "white on white": mail(PAGE % '<font color="#FFFFFF">padding</font>', "text/html"),
    "alternative": multipart(mail("padding"), mail(PAGE % "", "text/html"), subtype="alternative"),
    "never closed": multipart(CLEAN, close=b""),
    "no parts": mail(TEXT, "multipart/mixed; boundary=cut"),
    "no alternatives": mail(TEXT, "multipart/alternative; boundary=cut"),
    "no boundary": mail(TEXT, "multipart/mixed"),
    "broken header": CLEAN.replace(b"To: ", b"this line is no header\nTo: "),
    "broken part header": multipart(b" stray\nContent-Type: text/plain\n\n" + TEXT.encode()),
    "undeclared part": multipart(mail(TEXT, "text/plain")),
    "forwarded": multipart(b"Content-Type: message/rfc822\n\n" + CLEAN),
    "attachment": multipart(CLEAN, mail(b"c2VjcmV0", 'application/pdf; name="a.PDF"', "base64")),
    "no headers": TEXT.encode(),
}


@pytest.mark.parametrize("form", SAME_TEXT)
def test_same_text(form):
    assert words(SAME_TEXT[form], BODY) == words(CLEAN, BODY)


def test_an_attachment_gives_its_type_and_extension():
    assert words(SAME_TEXT["attachment"], [Field.STRUCTURE]) == ["application", "pdf", "pdf"]


@pytest.mark.parametrize("wrap", [bytes, multipart])
def test_a_footer_after_base64(wrap):
    raw = wrap(mail(BASE64 + b"____\nlist footer\n", encoding="base64"))
    assert words(raw, BODY) == [*words(CLEAN, BODY), "list", "footer"]


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        ("朱镕基" + CHINESE, "gbk", "gb2312"),
        (CHINESE, "gbk", "x-gbk"),
        (CHINESE, "gbk", None),
        ("안녕하세요 똠방각하", "cp949", "ks_c_5601-1987"),
        ("สวัสดีครับ", "cp874", "windows-874"),
        ("שלום עולם", "iso-8859-8", "iso-8859-8-i"),
        ("会議は金曜日です", "iso-2022-jp", "ISO-2022-JP"),
        (RUSSIAN, "koi8-r", "unknown-8bit"),
        (RUSSIAN, "cp1251", None),
    ],
)
def test_charsets(text, codec, label):
    kind = f'text/plain; charset="{label}"' if label else "text/plain"
    assert read_message(mail(text.encode(codec), kind)).text.decode() == text


@pytest.mark.parametrize(
    ("text", "codec"), [(CHINESE, "gbk"), (TEXT[:-1], "latin-1"), (RUSSIAN, "utf-8")]
)
def test_raw_and_encoded_subjects(text, codec):
    data = text.encode(codec)
    halves = [b"=?%b?B?%b?=" % (codec.encode(), base64.b64encode(h)) for h in (data[:7], data[7:])]
    for subject in (data, b"\n ".join(halves)):
        raw = mail("", f"text/plain; charset={codec}").replace(b"Lunch plans", subject)
        assert read_message(raw).subject.decode() == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("报告书 Q3", ["报", "报告", "告", "告书", "书", "q3"]),
        (normalize("NFD", "한글"), ["한", "한글", "글"]),
        ("ОТЧЁТ—Готов", ["отчёт", "готов"]),
        ("ΟΔΟΣ οδος", ["οδοσ", "οδοσ"]),
        ("ＦＲＥＥ 𝐦𝐨𝐧𝐞𝐲™", ["free", "money"]),
        ("हिन्दी में", ["हिन्दी", "में"]),
    ],
)
def test_scripts(text, expected):
    assert words(mail(text), BODY) == expected
    assert words(mail("plain " * 40 + text), BODY)[40:] == expected


HUGE = {
    "empty": b"",
    "no body": HEAD,
    "one line": b"x" * (1 << 20),
    "encoded words": b"Subject: " + b"=?utf-8?q?a?= " * 100_000 + b"\n\nhi",
    "recipients": b"To: " + b"a@b, " * 2_000_000 + b"\n\nhi",
    "unclosed fonts": mail("".join(f"<p><font size={n}>" for n in range(20_000)), "text/html"),
    "nesting": mail("<div>" * 100_000, "text/html"),
    "parts": multipart(*[b"\nx"] * 100_000),
    "forwards": b"Content-Type: message/rfc822\n\n" * 50_000,
}


@pytest.mark.parametrize("form", HUGE)
def test_extreme_mail_gives_a_bounded_document(form):
    assert sum(map(len, read_message(HUGE[form])[:7])) < 200_000


PIECES = [line + b"\n" for raw in SAME_TEXT.values() for line in raw.split(b"\n")]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=20), max_size=25).map(b"".join))
def test_any_bytes_give_text(raw):
    for field in read_message(raw)[:7]:
        assert field.decode().encode() == field


def test_files_named_as_text_are_not_mail():
    assert read_stored("a.txt", b"Note: hello\n\nthere").text == b"Note: hello\n\nthere"
    assert read_stored("a.txt", CLEAN) == read_message(CLEAN)
    assert read_stored("a.html", b"<p>hello</p>").text.split() == [b"hello"]
