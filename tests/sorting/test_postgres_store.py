import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

import psycopg
import pytest

from mailfilter.admin import sample
from mailfilter.config.loading import load_config
from mailfilter.errors import MailfilterError
from mailfilter.sorting.journal import Journal
from mailfilter.sorting.model import Model
from mailfilter.sorting.postgres_follower import start_following
from mailfilter.sorting.store import open_store
from mailfilter.sorting.training import train_user
from mailfilter.sorting.undoing import forget, rollback
from mailfilter.sorting.users import Users
from tests.support.clients import Client
from tests.support.daemon import Daemon
from tests.support.instances import give_to_owner, public_folder, wait_for
from tests.support.postgres import Postgres
from tests.support.sample_site import MAILFILTER, mailfilter
from tests.support.serving import Site, message

pytestmark = pytest.mark.real_servers

ANN = "ann@example.org"


@pytest.fixture(scope="module")
def postgres():
    with public_folder() as root, Postgres(root) as server:
        yield server


@pytest.fixture
def address(postgres):
    return postgres.new_database()


class Node:
    """A machine with its own state, whose users all have the one sample mailbox."""

    def __init__(self, folder, address, users=(ANN,)):
        self.maildir = folder.parent / "Maildir"
        if not self.maildir.exists():
            sample.write_mailbox(self.maildir)
        text = f'state_dir = "{folder}"\n[store]\npostgres = "{address}"\n'
        text += "".join(f'[user."{user}"]\nmailbox = "{self.maildir}"\n' for user in users)
        self.path = folder.with_suffix(".toml")
        self.path.write_text(text)
        self.config = load_config(self.path)
        self.user = Users(self.config).all()[0]

    def train(self, **options):
        return train_user(self.config, self.user, **options)

    def model(self):
        with suppress(FileNotFoundError):
            return self.user.model.read_bytes()

    @contextmanager
    def following(self):
        thread = start_following(self.config, stop := threading.Event())
        try:
            yield
        finally:
            stop.set()
            thread.join()


@pytest.fixture
def nodes(tmp_path, address):
    return Node(tmp_path / "one", address), Node(tmp_path / "two", address)


def query(address, text):
    with psycopg.connect(address) as connection:
        cursor = connection.execute(text)
        return cursor.fetchall() if cursor.description else None


def test_any_node_carries_on_from_what_another_did(nodes):
    one, two = nodes
    assert one.train().changed
    first = one.model()
    assert not two.train().changed
    assert two.model() == first
    with open_store(two.config).claim(two.user):
        Journal(two.user.state_dir).record([(7, "Work")])
    assert one.train().changed
    assert Journal(one.user.state_dir).placements()[7].folder == "Work"
    rollback(two.config, two.user)
    assert not one.train().changed
    assert Model.load(one.user.model).summary == Model.load(two.user.model).summary
    assert one.model() == first


def test_a_follower_catches_up_after_an_outage_and_forgets_when_told(nodes, postgres, address):
    one, two = nodes
    one.train()
    two.train()
    with two.following():
        postgres.restart()
        one.train(force=True)
        wait_for(lambda: two.model() == one.model(), "the new model")
        forget(one.config, one.user)
        wait_for(lambda: not os.listdir(two.user.state_dir), "the erasure")
        assert query(address, "SELECT count(content) FROM mailfilter_files") == [(0,)]
        one.train()
        wait_for(lambda: two.model() == one.model(), "the model after it")


def test_a_damaged_copy_is_mended_and_does_not_spread(nodes):
    one, two = nodes
    one.train()
    good = one.model()
    one.user.model.write_bytes(good[:100])
    assert not one.train().changed
    assert not two.train().changed
    assert one.model() == two.model() == good


def test_models_from_the_file_store_are_taken_in(nodes):
    one, two = nodes
    train_user(replace(one.config, store=type(one.config.store)()), one.user)
    assert not one.train().changed
    with two.following():
        wait_for(lambda: two.model() == one.model(), "the model")


def test_a_row_cannot_lead_outside_the_state_or_hold_up_others(nodes, address, tmp_path):
    one, two = nodes
    one.train()
    query(address, "INSERT INTO mailfilter_files VALUES ('../out', 'model', 'v', 0, 'x')")
    query(address, f"INSERT INTO mailfilter_files VALUES ('users/{ANN}', '../out', 'v', 0, 'x')")
    with two.following():
        wait_for(two.model, "the model")
    two.train()
    assert not list(tmp_path.rglob("out"))


def test_a_trainer_that_has_lost_its_claim_publishes_nothing(nodes, address):
    one, _ = nodes
    one.train()
    versions = "SELECT name, version FROM mailfilter_files ORDER BY name"
    before, store = query(address, versions), open_store(one.config)
    with pytest.raises(MailfilterError, match="PostgreSQL"), store.claim(one.user):
        query(address, "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE objsubid = 1")
        os.utime(one.user.model, (1, 1))
        store.publish(one.user)
    assert query(address, versions) == before


def test_what_cannot_work_is_refused_with_its_cause(nodes, address, tmp_path):
    one, _ = nodes
    one.train()
    with pytest.raises(MailfilterError, match="system accounts"):
        train_user(one.config, replace(one.user, uid=1000))
    query(address, "INSERT INTO mailfilter_schema VALUES (99)")
    for name, wrong, cause in [
        ("newer", address + " connect_timeout=9", "newer mailfilter"),
        ("away", f"host={tmp_path} password=hunter2", "PostgreSQL: connection"),
        ("garbled", "postgres:/ann:hunter2@db", "not a PostgreSQL connection string"),
    ]:
        with pytest.raises(MailfilterError, match=cause) as caught:
            Node(tmp_path / name, wrong).train()
        assert "hunter2" not in str(caught.value)


def test_two_trainers_share_fifty_users_and_one_takes_over_from_the_dead(tmp_path, address):
    users = [f"user{n}@example.org" for n in range(50)]
    nodes = [Node(tmp_path / name, address, users) for name in ("one", "two")]
    locks = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted = %s"

    def start(node):
        command = [MAILFILTER, "train", "--config", node.path, "--all"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)

    def freeze_with_a_claim():
        os.killpg(doomed.pid, signal.SIGSTOP)
        time.sleep(0.05)  # For the database to act on what was sent last.
        if query(address, locks % "true") != [(0,)]:
            return True
        return os.killpg(doomed.pid, signal.SIGCONT)

    with start(nodes[0]) as doomed:
        try:
            wait_for(lambda: len(list(tmp_path.glob("one/users/*/model"))) >= 5, "five models", 90)
            wait_for(freeze_with_a_claim)
            survivor = start(nodes[1])
            wait_for(lambda: query(address, locks % "false") != [(0,)], "the second pass", 120)
        finally:
            os.killpg(doomed.pid, signal.SIGKILL)
    total = survivor.communicate()[0].decode().splitlines()[-1]
    assert survivor.returncode == 0
    assert 0 < int(total.split()[0]) < 50, total
    models = "SELECT count(content) FROM mailfilter_files WHERE name = 'model'"
    assert query(address, models) == [(50,)]


def test_a_node_serves_anothers_model_and_goes_on_without_the_database(postgres, address):
    with public_folder() as root:
        site = Site(root)
        sample.write_mailbox(site.maildir(ANN))
        give_to_owner(root / "mail")
        text = site.configure(more=f'[store]\npostgres = "{address}"\n').read_text()
        (root / "elsewhere").mkdir()
        give_to_owner(root / "elsewhere")
        (root / "trainer.toml").write_text(text.replace(str(site.state), f"{root}/elsewhere"))

        def send(count):
            with Client(site.lmtp) as client:
                return [client.send(message("Travel"), ANN) for _ in range(count)]

        with Daemon(site.config) as daemon, ThreadPoolExecutor(4) as pool:
            assert send(1) == [["250"]]
            trained = mailfilter("train", "--config", root / "trainer.toml", "--all")
            assert trained.returncode == 0, trained.stderr
            wait_for(site.model(ANN).exists, daemon.log, seconds=2)
            load = [pool.submit(send, 50) for _ in range(4)]
            wait_for(lambda: ".Travel" in site.stored(ANN))
            postgres.stop()
            try:
                wait_for(lambda: "models at hand" in daemon.log(), daemon.log)
                load.append(pool.submit(send, 50))
                assert [each.result() for each in load] == [[["250"]] * 50] * 5
            finally:
                postgres.start()
        counts = {folder: len(mail) for folder, mail in site.stored(ANN).items()}
        assert counts == {"INBOX": 1, ".Travel": 250}
