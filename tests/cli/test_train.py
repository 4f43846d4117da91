import json
import os
import pwd
import shutil
import subprocess
from typing import get_args

import pytest

from mailfilter.classifiers.choices import LearnerName
from mailfilter.cli.main import run
from tests.support.daemon import MAILFILTER
from tests.support.home import FOLDERS, Home, letter
from tests.support.instances import OWNER, give_to_owner, public_folder
from tests.support.stored import mbox


@pytest.mark.parametrize("learner", get_args(LearnerName))
def test_every_learner_trains_classifies_and_explains(tmp_path, capsys, learner):
    home, model, box = Home(tmp_path).fill(), f"{tmp_path}/model", tmp_path / "box"
    box.write_bytes(mbox(*(letter(topic, 100) for topic in FOLDERS)))
    mailbox = ["--mailbox", str(home.maildir)]
    assert run(["train", *mailbox, "--model", model, "--learner", learner]) == 0
    assert "120 messages in 4 folders" in capsys.readouterr().out

    assert run(["classify", "--model", model, "--json", str(box)]) == 0
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
    for line, topic in zip(lines, FOLDERS, strict=True):
        assert line["best"] == topic and line["folder"] in (topic, "INBOX")
        assert sum(line["probabilities"].values()) == pytest.approx(1)
        assert run(["explain", "--model", model, "--json", line["path"]]) == 0
        found = json.loads(capsys.readouterr().out)
        assert found["probabilities"] == pytest.approx(line["probabilities"], abs=1e-5)
        assert any(topic.lower() in word["word"] for word in found["words_for"][:3])


def test_one_failing_user_stops_nobody_else(tmp_path, capsys):
    homes = [Home(tmp_path, f"{name}@example.org").fill(each=12) for name in ("al", "bo", "cy")]
    command = ["train", "--config", str(homes[0].config_file), "--all"]
    assert run(command) == 0
    shutil.rmtree(homes[1].maildir)
    homes[2].file("Work", letter("Work", 100))
    capsys.readouterr()
    assert run(command) == 1
    output, errors = capsys.readouterr()
    assert output.endswith("1 trained, 1 unchanged, 1 failed\n")
    assert errors.startswith("mailfilter train: bo@example.org: cannot open the mailbox")
    assert [home.model.summary.examples["Work"] for home in homes] == [12, 12, 13]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become other accounts")
def test_root_reads_each_system_accounts_mail_as_that_account():
    other = pwd.getpwnam("daemon")
    with public_folder() as root:
        homes = [Home(root, f"{each.pw_name}@host").fill(each=12) for each in (OWNER, other)]
        give_to_owner(homes[0].maildir)
        homes[1].maildir.chmod(0o700)  # It is root's, so its account cannot read it.
        config = homes[0].config_file
        config.write_text(
            f'state_dir = "{root}/state"\n[users]\nsystem = true\n'
            f'mailbox = "{root}/mail/host/{{local}}/Maildir"\n'
            f'[user."{OWNER.pw_name}"]\n[user."{other.pw_name}"]\n'
        )

        def command(*arguments):
            line = [*MAILFILTER, *arguments, "--config", config]
            return subprocess.run(line, capture_output=True, text=True)

        done = command("train", "--all")
        assert done.stdout.endswith("1 trained, 0 unchanged, 1 failed\n"), done.stderr
        assert "daemon: " in done.stderr and "Permission denied" in done.stderr
        state = root / "state/users" / OWNER.pw_name
        status = (state / "model").stat()
        assert (status.st_uid, status.st_mode & 0o777) == (OWNER.pw_uid, 0o640)

        user = ["--user", OWNER.pw_name]
        done = command("explain", *user, homes[0].messages("Junk")[0])
        assert done.stdout.startswith("Goes to"), done.stderr
        assert command("forget", *user).returncode == 0
        assert not state.exists()


def test_a_named_mailbox_and_model_need_no_home(tmp_path, capsys, monkeypatch):
    home, model = Home(tmp_path).fill(), f"{tmp_path}/model"
    monkeypatch.setenv("XDG_STATE_HOME", "/dev/null/state")
    for _ in range(2):
        assert run(["train", "--mailbox", str(home.maildir), "--model", model]) == 0
        output, errors = capsys.readouterr()
        assert "120 messages in 4 folders" in output and "no cache is kept" in errors
    assert run(["classify", "--model", model, str(home.maildir)]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 120
