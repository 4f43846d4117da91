import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from mailfilter.cli.main import run
from mailfilter.mailboxes.local import LocalMailbox
from tests.support.daemon import MAILFILTER
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.home import ANN, FOLDERS, Home, letter
from tests.support.instances import OWNER, give_to_owner, public_folder
from tests.support.stored import contents

BACKLOG = 12
BOLD = "[sorting]\nthreshold = 0.7\n"


def with_backlog(home):
    home.fill()
    home.configure(BOLD)
    for number in range(100, 100 + BACKLOG):
        for topic in FOLDERS[1:]:
            home.file("INBOX", letter(topic, number), 115 - number, ["S", "FRS", ""][number % 3])
    return home


@pytest.fixture
def home(tmp_path):
    return with_backlog(Home(tmp_path))


def sizes(home):
    return [len(home.messages(folder)) for folder in FOLDERS]


UNSORTED, SORTED = [30 + 3 * BACKLOG, 30, 30, 30], [30] + [30 + BACKLOG] * 3


@pytest.mark.parametrize("trained", [False, True])
def test_the_plan_moves_nothing_and_is_not_misled_by_the_backlog_itself(home, capsys, trained):
    if trained:
        home.train()
    before = home.snapshot()
    assert home.run("sort", "--json") == 0
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert len(lines) == 3 * BACKLOG
    for line in lines:
        assert f"@{line['folder'].lower()}.example" in Path(line["path"]).read_text()
    assert home.run("sort") == 0
    assert "and leave 30 in INBOX. --apply does it." in capsys.readouterr().out
    assert home.snapshot() == before


def test_applying_keeps_flags_and_dates_and_can_be_undone(home, capsys):
    before = home.snapshot()
    assert home.run("sort", "--apply") == 0
    assert sizes(home) == SORTED
    named = {path.name: found for path, found in home.snapshot().items() if ":2," in path.name}
    assert named == {path.name: found for path, found in before.items()}
    assert home.run("sort", "--undo") == 0
    assert home.snapshot() == before
    assert home.train().summary.corrections == 0
    assert home.run("sort", "--undo") == 1
    assert "no sorting to undo" in capsys.readouterr().err


def test_what_it_moved_is_our_guess_and_moving_it_back_is_a_correction(home):
    home.run("sort", "--apply")
    assert home.train().summary.examples == dict.fromkeys(FOLDERS, 30)
    unread = [path for path in home.messages("Work") if path.name.endswith(",")]
    home.move(unread[0], "Work")
    back = home.move(unread[1], "INBOX")
    summary = home.train().summary
    assert (summary.examples["Work"], summary.corrections) == (31, 1)
    home.run("sort", "--apply")
    assert back.exists()


def test_undo_goes_back_one_run_at_a_time_and_leaves_what_the_user_moved(home, capsys):
    home.run("sort", "--apply")
    refiled = home.move(next(p for p in home.messages("Work") if "FRS" in p.name), "Travel")
    late = home.file("INBOX", letter("Work", 200), 5)
    home.run("sort", "--apply")
    assert not late.exists()
    home.run("sort", "--undo")
    assert late.exists() and sizes(home)[0] == 31
    home.folder("Junk").rename(home.maildir / ".Spam")
    capsys.readouterr()
    home.run("sort", "--undo")
    assert capsys.readouterr().out == "Moved 35 back to INBOX; 1 had been moved or deleted since.\n"
    assert refiled.exists()


@pytest.mark.parametrize(("then", "expected"), [("--apply", SORTED), ("--undo", UNSORTED)])
def test_an_interrupted_run_teaches_nothing_and_can_go_on(home, monkeypatch, then, expected):
    real = LocalMailbox.move

    def half(mailbox, source, moves):
        real(mailbox, source, moves[::2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(LocalMailbox, "move", half)
        assert home.run("sort", "--apply") == 130
    summary = home.train().summary
    assert (summary.corrections, summary.examples["Work"]) == (0, 30)
    assert home.run("sort", then) == 0
    assert sizes(home) == expected


def test_it_leaves_what_the_user_wants_in_inbox(home):
    home.file("Work", letter("Work", 200))
    (home.maildir / "dovecot-keywords").write_text("0 $NotJunk\n")
    ours = b"X-Mailfilter-Folder: Work\nX-Mailfilter-Status: filed; probability=0.9; v=1\n"
    kept = [
        home.file("INBOX", letter("Work", 200)),
        home.file("INBOX", ours + letter("Work", 201)),
        home.file("INBOX", letter("Work", 202), flags="ST"),
        home.file("INBOX", letter("Work", 203), flags="D"),
        home.file("INBOX", letter("Junk", 204), flags="Sa"),
        home.file("INBOX", letter("Garden", 205)),
    ]
    home.run("sort", "--apply")
    assert all(path.exists() for path in kept)
    assert sizes(home)[0] == 30 + len(kept)


def test_mail_left_while_the_user_was_still_filing_is_moved_only_afresh(tmp_path):
    home = Home(tmp_path, settings=BOLD).fill(["Work", "Travel"])
    for number in range(60):
        home.file("INBOX", letter("Work", 100 + number), 80 - number)
    home.run("sort", "--apply")
    assert len(home.messages("INBOX")) == 60
    home.run("sort", "--apply", "--afresh")
    assert len(home.messages("Work")) == 90


def test_rules_apply_and_tag_mode_does_not_stop_it(home):
    home.configure(
        BOLD + 'mode = "tag"\nrules = [{ domain = "work.example", folder = "INBOX" },\n'
        '{ domain = "travel.example", folder = "Nowhere" }]'
    )
    home.run("sort", "--apply")
    assert sizes(home) == [30 + 2 * BACKLOG, 30, 30, 30 + BACKLOG]


def test_another_mailboxs_model_decides_alone(home, tmp_path, capsys):
    other = Home(tmp_path, "bob@example.org").fill(["INBOX", "Work", "Garden"])
    other.train()
    assert run(["sort", str(home.maildir), "--model", str(other.user.model), "--apply"]) == 0
    assert sizes(home) == [30 + 2 * BACKLOG, 30 + BACKLOG, 30, 30]
    assert run(["sort", str(home.maildir), "--model", str(tmp_path / "missing")]) == 1
    assert "missing" in capsys.readouterr().err


def test_mboxes(home, tmp_path):
    boxes = tmp_path / "boxes"
    boxes.mkdir()
    for name, path in [(each, path) for each in FOLDERS for path in home.messages(each)]:
        with open(boxes / name, "ab") as box:
            line = f"From {ANN} {time.ctime(path.stat().st_mtime)}\n"
            box.write(line.encode() + path.read_bytes() + b"\n")
    before = contents(boxes)
    assert run(["sort", str(boxes), "--apply"]) == 0
    assert [len(contents(boxes)[folder]) for folder in FOLDERS] == SORTED
    assert run(["sort", str(boxes), "--undo"]) == 0
    assert {k: set(v) for k, v in contents(boxes).items()} == {k: set(v) for k, v in before.items()}


@pytest.mark.parametrize("folders", [[], ["INBOX"], ["Work"]])
def test_nothing_to_sort_or_nothing_to_sort_by(tmp_path, capsys, folders):
    assert Home(tmp_path).fill(folders).run("sort", "--apply") == 0
    assert capsys.readouterr().out.startswith("Nothing to move")


def test_root_acts_as_the_owner():
    with public_folder() as root:
        home = with_backlog(Home(root))
        give_to_owner(root / "mail")
        for command in (["sort", "--apply"], ["train"], ["train", "--force"], ["rollback"]):
            subprocess.run([*MAILFILTER, *command, *home.flags], check=True, capture_output=True)
        assert sizes(home) == SORTED
        assert {os.stat(path).st_uid for path in root.glob("*/**/*")} == {OWNER.pw_uid}


@pytest.mark.real_servers
def test_over_imap():
    with public_folder() as root, Dovecot(root, [ANN]) as dovecot:
        home = with_backlog(Home(root))
        give_to_owner(root / "mail")
        (root / "password").write_text(PASSWORD)
        home.config_file.write_text(
            f'mailbox = "imap://{ANN}@127.0.0.1:{dovecot.imap_port}"\nstate_dir = "{root}/state"\n'
            f'[imap]\npassword_file = "{root}/password"\nplaintext = true\n'
        )

        def marks():
            fields = "hdr.message-id flags date.received"
            lines = dovecot.doveadm("-f", "tab", "fetch", "-u", ANN, fields, "all").splitlines()
            return sorted(line.replace("\\Recent", "").split() for line in lines)

        before = marks()
        assert run(["sort", "--config", str(home.config_file), "--apply"]) == 0
        assert (sizes(home), marks()) == (SORTED, before)
        assert run(["sort", "--config", str(home.config_file), "--undo"]) == 0
        assert (sizes(home), marks()) == (UNSORTED, before)


def test_afresh_junks_no_mail_that_was_left_while_the_user_was_still_filing(tmp_path):
    home = Home(tmp_path, settings=BOLD).fill(["Work", "Travel", "Junk"])
    for number in range(60):
        home.file("INBOX", letter("Junk", 100 + number), 80 - number)
    home.run("sort", "--apply", "--afresh")
    assert len(home.messages("INBOX")) == 60


def test_a_missing_model_is_named_with_its_cure(home, tmp_path, capsys):
    assert run(["sort", str(home.maildir), "--model", str(tmp_path / "none")]) == 1
    assert "none: 'mailfilter train' makes one" in capsys.readouterr().err
