"""A private PostgreSQL, on a Unix socket in its own folder."""

import glob
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.instances import OWNER, Instance, give_to_owner, text_of, wait_for
from tests.support.programs import require

_FOLDERS = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
_AS_OWNER = {"user": OWNER.pw_uid, "group": OWNER.pw_gid} if os.geteuid() == 0 else {}


class Postgres(Instance):
    """Keeps its files in `root`, which must be a `public_folder`."""

    def __init__(self, root):
        self._program = require("postgres", *_FOLDERS)
        self._process = None
        self._databases = 0
        self.folder = Path(tempfile.mkdtemp(prefix="postgres", dir=root))
        give_to_owner(self.folder)
        options = ["--no-sync", "--auth=trust", "--username=mail", "--no-locale", "-E", "UTF8"]
        command = [require("initdb", *_FOLDERS), *options, self.folder / "data"]
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder, **_AS_OWNER)

    def start(self):
        settings = ["--listen_addresses=", "--fsync=off", "--shared_buffers=16MB"]
        command = [self._program, "-D", self.folder / "data", "-k", self.folder, *settings]
        with open(self.folder / "log", "ab") as log:
            self._process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self.folder, **_AS_OWNER
            )
        wait_for(self._answers, lambda: text_of(self.folder / "log"))

    def stop(self):
        """At once, as a crash would."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def new_database(self):
        """The connection string of an empty database."""
        self._databases += 1
        with psycopg.connect(self._address("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE site{self._databases}")
        return self._address(f"site{self._databases}")

    def _address(self, database):
        return f"host={self.folder} user=mail dbname={database}"

    def _answers(self):
        try:
            psycopg.connect(self._address("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True
