"""A site for the daemon's tests and trials: users with models, and a configuration to serve."""

import itertools
import os
import sys
import urllib.request
from functools import cache
from pathlib import Path

from tests.support import faulty, sample_site
from tests.support.daemon import Daemon
from tests.support.instances import free_port, give_to_owner


class Site:
    """Its mail is where `Dovecot(root)` looks for it."""

    def __init__(self, root):
        self.root = root
        self.state, self.faults = root / "state", root / "faults"
        for folder in (self.state, self.faults, root / "mail"):
            folder.mkdir(exist_ok=True)
            give_to_owner(folder)
        self.lmtp, self.smtp, self.milter, self.metrics = (free_port() for _ in range(4))
        self.config = root / "mailfilter.toml"
        self._serials = itertools.count()

    def maildir(self, address):
        local, _, domain = address.partition("@")
        return self.root / "mail" / domain / local / "Maildir"

    def model(self, address):
        return self.state / "users" / address / "model"

    def add_user(self, address=None, *, trained=True):
        """A user with the sample mailbox's folders and model, or with just a home."""
        address = address or f"user{next(self._serials)}@example.org"
        home = self.maildir(address).parent
        home.mkdir(parents=True, exist_ok=True)
        if trained:
            sample_site.furnish(self.maildir(address), self.model(address))
            give_to_owner(self.state)
        give_to_owner(home)
        return address

    def stored(self, address):
        return sample_site.stored(self.maildir(address))

    def leftovers(self):
        """Half-written messages."""
        return list(self.root.glob("mail/**/tmp/*"))

    def configure(self, *, daemon="workers = 1", proxy_to=None, filter_to=None, more=""):
        """All servers: LMTP stores unless it has `proxy_to`, and the filter needs `filter_to`."""
        text = f'state_dir = "{self.state}"\n[daemon]\n{daemon}\n'
        text += f'[users]\nmailbox = "{self.root}/mail/{{domain}}/{{local}}/Maildir"\n'
        hops = {"lmtp": proxy_to, "smtp": filter_to}
        for name in ("lmtp", "milter", "metrics", *(["smtp"] if filter_to else [])):
            place = getattr(self, name)
            text += f'[{name}]\nlisten = "{"127.0.0.1:" * isinstance(place, int)}{place}"\n'
            if hops.get(name):
                text += f'next_hop = "127.0.0.1:{hops[name]}"\n'
        self.config.write_text(text + more)
        return self.config

    def daemon(self, **options):
        """The daemon, with the faults of `faulty` at hand."""
        command = (sys.executable, "-P", faulty.__file__)
        return Daemon(self.config, command=command, env={"FAULTS": str(self.faults)}, **options)

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics}{path}", timeout=30) as response:
            return response.read().decode()

    def metric(self, name):
        lines = (line.rpartition(" ") for line in self.get("/metrics").splitlines())
        return next(float(value) for key, _, value in lines if key == f"mailfilter_{name}")


def anonymous_megabytes(pids):
    """The processes' anonymous memory, with each shared page counted once."""
    total = 0
    for pid in pids:
        sizes = Path(f"/proc/{pid}/smaps_rollup").read_text()
        total += int(sizes.partition("Pss_Anon:")[2].split()[0])
    return total / 1024


def uid_of(pid):
    return os.stat(f"/proc/{pid}").st_uid


@cache
def message(folder):
    """One that the sample model has learned, so that its verdict is never a close call."""
    return max((sample_site._trained()[1] / f"Maildir/.{folder}/cur").iterdir()).read_bytes()
