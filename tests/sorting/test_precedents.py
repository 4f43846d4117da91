"""One move is enough for the next message like it, however many older examples disagree."""

import pytest

from tests.support.home import Home, bulletin, letter

HEADERS = "X-Mailfilter-Folder: {}\nX-Mailfilter-Status: {}; probability=0.990; v=1\n"


def marked(raw, folder, action="filed"):
    return HEADERS.format(folder, action).encode() + raw


def with_series(root, folder):
    home = Home(root).fill()
    for number in range(60):
        home.file(folder, bulletin(folder, number), 80 - number)
    home.train()
    return home


@pytest.mark.parametrize(
    ("usual", "wanted"),
    [("Junk", "INBOX"), ("INBOX", "Junk"), ("Work", "Travel"), ("Work", "Brand new")],
)
def test_one_correction_decides_and_another_takes_it_back(tmp_path, usual, wanted):
    home = with_series(tmp_path, usual)
    home.move(home.deliver(bulletin(usual, 100), to=usual), wanted, flags="")
    assert home.train().summary.corrections == 1
    assert home.verdict(letter(usual, 100)).folder == usual
    assert home.verdict(bulletin(usual, 101, sender="other@bulletin.example")).folder == usual

    home.move(home.deliver(bulletin(usual, 101), to=wanted), usual)
    home.train()
    assert home.verdict(bulletin(usual, 102)).folder == usual


def test_other_mail_from_the_same_sender_does_not_follow(tmp_path):
    home = with_series(tmp_path, "Work")
    home.move(home.deliver(bulletin("Work", 100)), "Junk")
    home.train()
    assert home.verdict(letter("Travel", 100, sender="news@bulletin.example")).folder != "Junk"


def test_a_keyword_is_a_correction_too(tmp_path):
    home = with_series(tmp_path, "Junk")
    (home.folder("Junk") / "dovecot-keywords").write_text("0 $Label1\n1 $NotJunk\n")
    home.move(home.deliver(bulletin("Junk", 100), to="Junk"), "Junk", flags="b")
    home.train()
    assert home.verdict(bulletin("Junk", 101)).folder == "INBOX"


@pytest.mark.parametrize(("others", "follows"), [("INBOX", True), ("Work", False)])
def test_filing_unsure_mail_counts_unless_its_like_was_filed_elsewhere(tmp_path, others, follows):
    home = with_series(tmp_path, others)
    home.file("Travel", marked(bulletin(others, 100), "INBOX", "unsure"), 0)
    home.train()
    assert (home.verdict(bulletin(others, 101)).folder == "Travel") == follows


def test_sweeping_old_mail_into_a_folder_does_not_send_new_mail_there(tmp_path):
    home = Home(tmp_path).fill()
    for number in range(40):
        folder = "Work/Old" if number < 5 else "Work"
        home.file(folder, marked(bulletin("Work", number), "Work"), 200 - 5 * number)
    home.train()
    assert home.verdict(bulletin("Work", 100)).folder == "Work"


def test_a_move_of_years_ago_sends_nothing_to_a_dead_folder(tmp_path):
    home = Home(tmp_path).fill()
    home.file("Dead", marked(bulletin("Work", 0), "Work"), 900)
    home.train()
    assert home.verdict(bulletin("Work", 1)).folder != "Dead"


def test_a_renamed_folder_keeps_its_mail_and_a_deleted_one_gets_none(tmp_path):
    home = with_series(tmp_path, "Work")
    home.move(home.deliver(bulletin("Work", 100), to="Work"), "Work")
    home.folder("Work").rename(home.maildir / ".Office")
    home.folder("Travel").rename(tmp_path / "deleted")
    assert home.train().summary.corrections == 0
    assert home.verdict(bulletin("Work", 101)).folder == "Office"
    assert home.verdict(letter("Travel", 100)).folder == "INBOX"
