import subprocess

import pytest
from bs4 import BeautifulSoup

from mailfilter.cli.main import run
from tests.support.programs import require
from tests.support.texts import DAY, START, mail, write, write_mail

SUBJECT = '<script>document.write("ran")</script> & <img src=x> 猫'
FOLDER = '<b>"cats" & co'


@pytest.fixture
def mailbox(tmp_path):
    """The newest half has 40 messages in each folder, and one about dogs among the cats."""
    root = write_mail(tmp_path / "mail", ["INBOX", FOLDER, "dogs", "Junk"], 321)
    (root / "INBOX" / "0320.eml").unlink()
    write(root / FOLDER / "0320.eml", mail("dogs", 320, START + 32 * DAY, SUBJECT))
    write(root / "Trash" / "0321.eml", mail("Junk", 321, START + 33 * DAY))
    write(root / "Sent" / "0322.eml", mail("Sent", 322, START + 33 * DAY))
    return root


def report(mailbox):
    path = mailbox.parent / "report.html"
    assert run(["report", str(mailbox), "-o", str(path)]) == 0
    return path


def tables(html):
    found = BeautifulSoup(html, "html.parser").find_all("table")
    return [[[cell.text for cell in row("td")] for row in table("tr")[1:]] for table in found]


def test_the_page_says_what_would_have_happened(mailbox, capsys):
    before = {path: path.stat().st_ctime_ns for path in mailbox.rglob("*")}
    path = report(mailbox)
    assert {path: path.stat().st_ctime_ns for path in mailbox.rglob("*")} == before
    assert not path.stat().st_mode & 0o077
    assert "100.0% of spam caught: 40 of 40" in capsys.readouterr().out
    folders, thresholds, _, confusions, suspects = tables(path.read_text())
    rows = {row[0]: row[2:] for row in folders}
    assert rows.keys() == {"INBOX", FOLDER, "dogs", "Junk"}
    assert rows["INBOX"][:4] == ["39", "0", "0", "39"]
    assert rows["Junk"] == ["40", "40", "0", "0", "0"]
    filed = [float(row[2].rstrip("%")) for row in thresholds]
    assert filed == sorted(filed, reverse=True)
    assert filed[0] > 60
    assert [row[:3] for row in confusions] == [[FOLDER, "dogs", "1"]]
    assert [row[1:3] for row in suspects] == [[FOLDER, "dogs"]]


def test_in_a_browser_subjects_and_folder_names_stay_text(mailbox, tmp_path):
    flags = "--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"
    command = [require("chromium"), *flags, f"--user-data-dir={tmp_path}", report(mailbox).as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, text=True, timeout=60).stdout
    assert not BeautifulSoup(dom, "html.parser").select("script, img, b, link, [src], [href]")
    (suspect,) = tables(dom)[-1]
    assert suspect[0].startswith(SUBJECT)
    assert suspect[1] == FOLDER


def test_a_mailbox_that_is_nearly_all_inbox_would_have_nothing_filed(tmp_path, capsys):
    root = write_mail(tmp_path / "mail", ["INBOX"], 40)
    write(root / "news" / "0040.eml", mail("news", 40, START + 4 * DAY))
    assert "Gets no mail for now: too few examples" in report(root).read_text()
    assert "0.0% would have been filed: 0 of 20" in capsys.readouterr().out


def test_too_little_mail_is_explained(tmp_path, capsys):
    assert run(["report", str(write_mail(tmp_path / "mail", ["a", "b"], 3))]) == 1
    assert "needs 20 messages" in capsys.readouterr().err
