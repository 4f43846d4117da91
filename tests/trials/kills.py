"""Mail through real Postfix while the daemon is killed again and again and models are retrained.

    python -m tests.trials.kills [WAY...] [--messages 20000] [--kills 60]

It needs root, Postfix and Dovecot.
"""

import argparse
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from mailfilter.admin import sample
from tests.support.clients import Client
from tests.support.daemon import MAILFILTER, Daemon
from tests.support.instances import IN_MEMORY, public_folder, wait_for
from tests.support.serving import Site, message
from tests.support.ways import WAYS, mail_system

USERS = ["ann@example.org", "bob@example.org", "cat@example.org"]
_SENDERS = 4
_BACKLOG = 300  # Senders wait for Postfix's queue, so that the kills fall among deliveries.


class Result(NamedTuple):
    copies: int
    kills: int
    new_models: int
    lost: int
    damaged: int
    bounced: int
    duplicates: int

    def passed(self):
        return not (self.lost or self.damaged or self.bounced)


class _Trial:
    def __init__(self, site, postfix, daemon, messages):
        self.site, self.postfix, self.daemon, self.messages = site, postfix, daemon, messages
        self.samples = [message(name) for name in ("Work", "Junk", "Travel")] + [b"A: b\n\n"]
        self.sent = []
        self.found = Counter()
        self.over = threading.Event()

    def message(self, serial):
        filler = b".%075d\n" % serial * random.Random(serial).choice([0, 5, 20, 50, 1000])
        return b"X-Serial: %d\n%b%bThe end\n" % (serial, self.samples[serial % 4], filler)

    @staticmethod
    def recipients(serial):
        return USERS if serial % 10 == 0 else [USERS[serial % 3]]

    def send(self, first):
        """Like any SMTP client, it tries again after a temporary failure."""
        serials = list(range(first, self.messages, _SENDERS))[::-1]
        while serials and not self.over.is_set():
            wait_for(lambda: self.postfix.queued() < _BACKLOG, "Postfix's queue", 120)
            with Client(self.postfix.port, "EHLO") as client:
                for serial in serials[:-21:-1]:
                    if not self.hand_in(client, serial):
                        time.sleep(0.1)
                        break
                    self.sent.append(serials.pop())

    def hand_in(self, client, serial):
        recipients = self.recipients(serial)
        commands = ["MAIL FROM:<sam@sender.test>", *(f"RCPT TO:<{x}>" for x in recipients), "DATA"]
        data = self.message(serial).replace(b"\n.", b"\n..").decode().replace("\n", "\r\n")
        for command in [*commands, data + "."]:
            reply = client.say(command)
            assert not reply.startswith("5"), reply
            if not reply.startswith(("2", "3")):
                return False
        return True

    def kill(self, count):
        """In turn: one worker, the other, the supervisor alone, and everything."""
        for number in range(count):
            due = self.messages * (number + 1) // (count + 1)
            wait_for(lambda due=due: len(self.sent) >= due, self.postfix.log, 300)
            if number % 4 < 2:
                os.kill(wait_for(self.daemon.workers)[-(number % 2)], signal.SIGKILL)
                continue
            if number % 4 == 2:
                self.daemon.process.kill()
                self.daemon.process.wait()
            else:
                self.daemon.kill()
            self.daemon.start()

    def retrain(self):
        """Returns how often a model was replaced."""
        count = 0
        while not (count and self.over.wait(6)):
            model = self.site.model(USERS[count % 3])
            before = model.stat().st_ino
            # The user reads a message, so there is something to learn.
            moved = self.site.maildir(USERS[count % 3]) / f".Work/cur/{time.time_ns()}.trial:2,S"
            moved.write_bytes(b"Message-ID: <%d@trial>\n%b" % (time.time_ns(), self.samples[0]))
            arguments = [
                "train",
                "--force",
                "--config",
                self.site.config,
                "--user",
                USERS[count % 3],
            ]
            subprocess.run([*MAILFILTER, *arguments], check=True, stdout=subprocess.DEVNULL)
            count += model.stat().st_ino != before
            if self.over.is_set():
                break
        return count

    def read_mail(self):
        """Like users who fetch their mail, it keeps the folders small."""
        while not self.over.wait(1):
            self.collect(older_than=time.time() - 2)

    def collect(self, older_than):
        for user in USERS:
            for path in self.site.maildir(user).glob("**/new/*"):
                if path.stat().st_mtime < older_than:
                    text = path.read_bytes()
                    path.unlink()
                    serial = re.search(rb"\nX-Serial: (\d+)\n", text)
                    is_whole = serial and text.endswith(self.message(int(serial[1])))
                    self.found[user, int(serial[1]) if is_whole else None] += 1

    def tally(self):
        """Copies expected, lost, damaged (or with the wrong user) and duplicated."""
        self.collect(older_than=float("inf"))
        wanted = {(to, n) for n in range(self.messages) for to in self.recipients(n)}
        damaged = sum(self.found[key] for key in self.found.keys() - wanted)
        duplicates = sum(self.found[key] - 1 for key in self.found.keys() & wanted)
        return len(wanted), len(wanted - self.found.keys()), damaged, duplicates


def run(way, messages, kills):
    with public_folder(IN_MEMORY) as root:
        site = Site(root)
        sample.write_mailbox(root / "sample")
        for user in USERS:
            site.add_user(user)
            shutil.copytree(root / "sample", site.maildir(user), dirs_exist_ok=True)
        with (
            mail_system(site, way, USERS, workers=2) as (postfix, _),
            Daemon(site.config) as daemon,
            ThreadPoolExecutor(_SENDERS + 2) as threads,
        ):
            trial = _Trial(site, postfix, daemon, messages)
            try:
                training = threads.submit(trial.retrain)
                reading = threads.submit(trial.read_mail)
                senders = threads.map(trial.send, range(_SENDERS))
                trial.kill(kills)
                list(senders)
                postfix.drain(300)
            finally:
                trial.over.set()
            reading.result()
            new_models = training.result()
            bounced = sum(status == "bounced" for _, _, status in postfix.deliveries())
        copies, lost, damaged, duplicates = trial.tally()
    return Result(copies, kills, new_models, lost, damaged, bounced, duplicates)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ways", nargs="*", help=f"any of {', '.join(WAYS)} (default: all)")
    parser.add_argument("--messages", type=int, default=20_000)
    parser.add_argument("--kills", type=int, default=60)
    arguments = parser.parse_args()
    if not set(arguments.ways) <= set(WAYS):
        parser.error(f"the ways are {', '.join(WAYS)}")
    passed = True
    for way in arguments.ways or WAYS:
        result = run(way, arguments.messages, arguments.kills)
        print(way, *(f"{name}={value}" for name, value in result._asdict().items()), flush=True)
        passed &= result.passed()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
