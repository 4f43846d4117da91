import pytest

from mailfilter.classifiers.recipe import Recipe
from mailfilter.evaluation import corpus
from mailfilter.evaluation.schedule import received
from mailfilter.features.counts import Field
from mailfilter.mailboxes.mailbox import Entry
from mailfilter.mailboxes.opening import open_mailbox
from tests.support.texts import START, mail, write

CHINESE = "我們研究生命的起源，這是一個很重要的問題。經濟發展與環境保護必須同時進行。"
ENGLISH = "Note: the first line counts\n\nand so does the café"


def read(root, **choices):
    mailbox = open_mailbox(str(root))
    return corpus.read(mailbox, corpus.classes_of(mailbox.folders(), **choices), Recipe())


def words(counts, body=False):
    return sorted(counts.only([Field.LEAD, Field.TEXT] if body else list(Field)).ids)


@pytest.mark.parametrize(
    ("text", "name", "data"),
    [
        *(
            (CHINESE, "b.txt", CHINESE.encode(c))
            for c in ("gb18030", "big5", "utf-16", "utf-8-sig")
        ),
        (CHINESE, "b.html", f"<meta charset=big5><p>{CHINESE}".encode("big5")),
        (ENGLISH, "b.txt", ENGLISH.replace("\n", "\r\n").encode("cp1252")),
        (ENGLISH, "b", ENGLISH.encode()),
        (ENGLISH, "b.htm", f"<style>p {{}}</style><p>{ENGLISH}<script>go()</script>".encode()),
        (ENGLISH, "b", f"<!DOCTYPE html><p>{ENGLISH.replace('é', '&eacute;')}".encode()),
    ],
)
def test_text_files_as_people_save_them(tmp_path, text, name, data):
    write(tmp_path / "one" / "a.txt", text)
    write(tmp_path / "two" / name, data)
    counts = read(tmp_path).examples.batch.counts
    assert words(counts.take([0]), body=True) == words(counts.take([1]), body=True)
    assert not counts.sizes[:, Field.SUBJECT :].any()


def test_mail_in_a_text_file_keeps_its_headers(tmp_path):
    write(tmp_path / "one" / "a.txt", mail("x", 1))
    write(tmp_path / "two" / "a.eml", mail("x", 1))
    counts = read(tmp_path).examples.batch.counts
    assert words(counts.take([0])) == words(counts.take([1]))


@pytest.mark.parametrize(
    ("choices", "classes", "labels", "spam"),
    [
        ({}, ["INBOX", "Junk", "Work"], [0, 1, 1, 2], 1),
        ({"spam_only": True}, ["Ham", "Spam"], [0, 1, 1, 0], 1),
        ({"wanted": ["sent", "Work/"]}, ["Sent", "Work"], [0, 1], None),
    ],
)
def test_which_folders_are_classes(tmp_path, choices, classes, labels, spam):
    for number, folder in enumerate(["INBOX", "Junk", "Spam", "Sent", "Trash", "Work"]):
        write(tmp_path / folder / f"{number}.eml", mail(folder, number))
    (tmp_path / "Empty").mkdir()
    found = read(tmp_path, **choices)
    assert (found.examples.classes, list(found.examples.labels)) == (classes, labels)
    assert found.spam == spam


def test_a_message_counts_once_in_each_folder(tmp_path):
    for name in ("a/1.eml", "a/2.eml", "b/3.eml"):
        write(tmp_path / name, mail("x", 1))
    assert list(read(tmp_path).examples.labels) == [0, 1]


def test_each_text_file_counts(tmp_path):
    for name in ("a/1.txt", "a/2.txt"):
        write(tmp_path / name, "the same")
    assert list(read(tmp_path).examples.labels) == [0, 0]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ("Received: by a;\n 13 Sep 2020 14:26:41 +0200\nReceived: by b; 1 Jan 2001 0:0 GMT", 1),
        ("Date: 1 Jan 2001 00:00 GMT\nReceived: by a (x; y); Sun, 13 Sep 2020 12:26:42 GMT", 2),
        ("Received: by a\nDate: 13 Sep 2020 12:26:43", 3),
        ("Date: 1 Jan 99999 00:00 GMT", 9),
        ("Subject: none", 9),
    ],
)
def test_the_time_of_receipt(headers, expected):
    assert received(f"{headers}\n\n".encode(), Entry("", "", 0, START + 9)) == START + expected
