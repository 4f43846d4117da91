"""The cache, what the state holds, and training's faults."""

import os
import re
import shutil
import signal
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.local import LocalMailbox
from mailfilter.parallel import parallel_map
from mailfilter.sorting import retraining
from mailfilter.sorting.store import open_store
from tests.support.home import FOLDERS, Home, bulletin, letter
from tests.support.texts import DAY

PROBES = [letter(topic, 500) for topic in (*FOLDERS, "Garden")] + [bulletin("Work", 500)]


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path).fill()
    home.train()
    return home


def later(monkeypatch, days):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + days * DAY)


def test_training_never_writes_to_the_mailbox(tmp_path):
    home = Home(tmp_path).fill()
    before = home.snapshot()
    assert home.train().summary.examples == dict.fromkeys(FOLDERS, 30)
    assert home.snapshot() == before


def test_an_unchanged_mailbox_is_not_even_listed(home, monkeypatch):
    monkeypatch.delattr(LocalMailbox, "entries")
    assert home.train().note == "nothing has changed"


def test_only_new_mail_is_read(home, monkeypatch):
    surveys, real = [], retraining.survey
    monkeypatch.setattr(
        retraining, "survey", lambda *a, **k: surveys.append(real(*a, **k)) or surveys[-1]
    )
    home.file("Work", letter("Work", 100))
    home.move(home.messages("Travel")[0], "Work", flags="FS")
    assert home.train().summary.examples["Work"] == 32
    assert surveys[0].read == 1


def test_time_alone_brings_a_training(home, monkeypatch):
    home.deliver(letter("Work", 100), to="Work")
    assert home.train().summary.examples["Work"] == 30
    later(monkeypatch, 8)
    assert home.train().summary.examples["Work"] == 31


def test_the_cache_changes_no_verdict(home):
    home.move(home.deliver(bulletin("Work", 100)), "Travel")
    home.file("Sent", letter("Work", 101))
    home.train()
    home.messages("Work")[0].unlink()
    home.move(home.messages("Junk")[0], "INBOX")
    home.move(home.messages("INBOX")[3], "Sent")
    shutil.copy2(home.messages("Work")[0], home.folder("Travel") / "cur")
    home.fill(["Garden"], 12)
    home.train()
    cached = list(map(home.probabilities, PROBES))
    shutil.rmtree(home.user.state_dir)
    home.train()
    assert list(map(home.probabilities, PROBES)) == cached


def test_other_settings_rebuild_the_cache(home):
    home.configure("[training]\nheaders = false")
    assert home.train().changed
    stripped = b"\n" + PROBES[1].partition(b"\n\n")[2]
    assert home.probabilities(PROBES[1]) == home.probabilities(stripped)


def test_expired_spam_teaches_for_the_stated_time(home, monkeypatch):
    first, second, *rest = home.messages("Junk")
    home.move(first, "INBOX")
    home.move(second, "Trash")
    for path in rest:
        path.unlink()
    assert home.train().summary.examples["Junk"] == 29
    later(monkeypatch, 179)
    home.file("Work", letter("Work", 100))
    assert home.train().summary.examples["Junk"] == 29
    assert home.verdict(letter("Junk", 100)).best == "Junk"
    later(monkeypatch, 2)
    home.file("Work", letter("Work", 101))
    assert "Junk" not in home.train().summary.examples


@pytest.mark.parametrize("learner", ["svm", "multinomial", "maxent"])
def test_the_state_is_private_and_holds_no_readable_text(tmp_path, learner):
    home = Home(tmp_path, settings=f'[training]\nlearner = "{learner}"').fill()
    secret = "From: zebedee@quokka.example\nTo: xanthippe@x\nSubject: marzipan\n\nrutabaga {}\n"
    for number, folder in enumerate(["Work", "Work", "Sent", "Junk"]):
        home.file(folder, secret.format(number).encode())
    home.train()
    home.move(home.deliver(secret.format(9).encode()), "Travel")
    home.train()
    for path in home.user.state_dir.iterdir():
        assert not re.search(rb"zebedee|quokka|xanthippe|marzipan|rutabaga", path.read_bytes())
        assert path.stat().st_mode & 0o077 == 0


def test_a_second_trainer_passes_by_or_waits(home):
    home.file("Work", letter("Work", 100))
    with ThreadPoolExecutor() as pool:
        with open_store(home.config).claim(home.user):
            assert home.train(wait=False).busy
            waiting = pool.submit(home.train)
            time.sleep(0.1)
            assert not waiting.done()
        assert waiting.result().changed


def test_of_several_trainers_at_once_just_one_does_the_work(tmp_path):
    home = Home(tmp_path).fill()
    changed = parallel_map(lambda _: home.train().changed, range(3), workers=3)
    assert sorted(changed) == [False, False, True]
    assert home.verdict(PROBES[1]).folder == "Work"


def test_a_trainer_killed_at_any_step_leaves_a_whole_model(home, tmp_path):
    def train_until(last):
        steps, trainer = iter(range(last, -1, -1)), os.getpid()

        def fatal(real):
            def step(*arguments, **options):
                if os.getpid() == trainer and not next(steps):
                    os.kill(trainer, signal.SIGKILL)
                return real(*arguments, **options)

            return step

        os.fsync, os.replace, os.link = map(fatal, (os.fsync, os.replace, os.link))
        return home.train().changed

    state = home.user.state_dir
    home.file("Work", letter("Work", 100))
    names = {*os.listdir(state), "previous"}
    shutil.copytree(state, tmp_path / "before")
    seen = set()
    for last in range(100):
        if next(parallel_map(train_until, [last], rescue=lambda _: False)):
            break
        seen.add(home.model.summary.examples["Work"])
        home.train()
        assert home.model.summary.examples["Work"] == 31
        assert set(os.listdir(state)) == names
        shutil.rmtree(state)
        shutil.copytree(tmp_path / "before", state)
    assert seen == {30, 31}


DAMAGE = {
    "truncated": lambda data: data[: len(data) // 2],
    "damaged": lambda data: data[:-100] + bytes([data[-100] ^ 1]) + data[-99:],
    "newer": lambda data: data[:16] + struct.pack("<I", 999) + data[20:],
    "not a mailfilter": lambda data: b"",
}


@pytest.mark.parametrize("fault", DAMAGE)
@pytest.mark.parametrize("name", ["model", "cache"])
def test_a_bad_file_is_named_and_mended(home, name, fault):
    path, before = home.user.state_dir / name, home.probabilities(PROBES[1])
    path.write_bytes(DAMAGE[fault](path.read_bytes()))
    if name == "model":
        verdict = home.verdict(PROBES[1])
        assert (verdict.folder, verdict.action) == ("INBOX", "unjudged")
        assert fault in verdict.reason
    else:
        home.move(home.messages("Work")[0], "Work", flags="FS")
    note = home.train().note
    assert fault in note and str(path) in note
    assert home.probabilities(PROBES[1]) == before


@pytest.mark.parametrize("name", ["ledger", "journal", "previous"])
def test_garbage_in_the_other_files_stops_nothing(home, name):
    (home.user.state_dir / name).write_bytes(b"\xff\x00{")
    home.file("Work", letter("Work", 100))
    assert home.train().summary.examples["Work"] == 31


def test_a_newer_journal_leaves_the_model_as_it_is(home):
    before = home.user.model.read_bytes()
    (home.user.state_dir / "journal").write_text('{"version": 99}')
    with pytest.raises(MailfilterError, match="newer mailfilter"):
        home.train()
    assert home.user.model.read_bytes() == before


def test_a_new_user_with_no_mail_is_no_failure(tmp_path):
    home = Home(tmp_path)
    assert home.train().note == "no mail to learn from yet"
    assert home.verdict(PROBES[1]).folder == "INBOX"
