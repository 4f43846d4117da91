"""One user of a site, with a Maildir to file in, deliver to, train on and judge with."""

import itertools
import os
import time
from pathlib import Path

from mailfilter.cli.main import run
from mailfilter.config.loading import load_config
from mailfilter.message.reading import read_message
from mailfilter.sorting.delivery import Parcel, store
from mailfilter.sorting.model import Model
from mailfilter.sorting.sorter import Sorter, judge_for
from mailfilter.sorting.training import train_user
from mailfilter.sorting.users import Recipient, Users
from tests.support.stored import lay_out
from tests.support.texts import DAY, prose

ANN = "ann@example.org"
FOLDERS = ("INBOX", "Work", "Travel", "Junk")

_serials = itertools.count()


def letter(topic, number, sender=None, headers="", text=None):
    """Each topic has words and senders of its own."""
    domain = "".join(filter(str.isalnum, topic)).lower()
    return (
        f"From: {sender or f'writer{number % 5}@{domain}.example'}\nTo: {ANN}\n"
        f"Message-ID: <{domain}.{number}@mail.example>\nSubject: {prose(topic, -number, 3)}\n"
        f"{headers}\n{text or prose(topic, number, 60)}\n"
    ).encode()


def bulletin(topic, number, sender="news@bulletin.example"):
    """One of a series of near-identical messages."""
    return (
        f"From: {sender}\nTo: {ANN}\nMessage-ID: <bulletin.{number}@mail.example>\n"
        f"Subject: The weekly bulletin, number {number}\n\n{prose(topic, 0, 60)} issue{number}\n"
    ).encode()


class Home:
    """Several can share a `root`, and with it a configuration."""

    def __init__(self, root, address=ANN, settings=None):
        local, _, domain = address.partition("@")
        self.root, self.address = Path(root), address
        self.maildir = self.root / "mail" / domain / local / "Maildir"
        self.config_file = self.root / "mailfilter.toml"
        self.flags = ["--config", self.config_file, "--user", address]
        self.folder("INBOX")
        if settings is not None or not self.config_file.exists():
            self.configure(settings or "")

    def configure(self, settings):
        self.config_file.write_text(
            f'state_dir = "{self.root}/state"\n'
            f'[users]\nmailbox = "{self.root}/mail/{{domain}}/{{local}}/Maildir"\n{settings}\n'
        )

    @property
    def config(self):
        return load_config(self.config_file)

    @property
    def user(self):
        return Users(self.config).find(self.address).user

    @property
    def model(self):
        return Model.load(self.user.model)

    def folder(self, name):
        path = self.maildir if name == "INBOX" else self.maildir / f".{name.replace('/', '.')}"
        return lay_out(path, {"+": None})

    def file(self, folder, raw, days_ago=20, flags="S"):
        arrived = time.time() - days_ago * DAY
        path = self.folder(folder) / "cur" / f"{arrived:.0f}.M{next(_serials)}.test:2,{flags}"
        path.write_bytes(raw)
        os.utime(path, (arrived, arrived))
        return path

    def fill(self, folders=FOLDERS, each=30, days_ago=20):
        """Read mail that we never saw, spread over the 60 days before `days_ago`."""
        for number, folder in itertools.product(range(each), folders):
            self.file(folder, letter(folder, number), days_ago + 60 * (1 - number / each))
        return self

    def messages(self, folder):
        return sorted(self.folder(folder).glob("[cn][ue][rw]/*"))

    def snapshot(self):
        files = (path for path in self.maildir.rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    def train(self, **options):
        return train_user(self.config, self.user, **options)

    def verdict(self, raw, tag=None):
        return Sorter(self.config).judge(raw, [Recipient(self.user, tag)])[0]

    def probabilities(self, raw):
        return judge_for(self.config, self.user).judge([read_message(raw)])[0].probabilities

    def deliver(self, raw, to=None):
        """The new file, which is checked to be in the folder `to`."""
        (verdict,) = store(self.user, [Parcel(raw, self.verdict(raw))])
        assert to in (None, verdict.folder), verdict
        return next(p for p in self.messages(verdict.folder) if p.read_bytes().endswith(raw))

    def move(self, path, folder, flags="S"):
        return path.rename(self.folder(folder) / "cur" / f"{path.name.split(':')[0]}:2,{flags}")

    def run(self, command, *arguments):
        """A command for this user, in this process. It gives the exit status."""
        return run([command, *map(str, [*self.flags, *arguments])])
