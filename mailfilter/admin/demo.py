"""The whole product in one folder: the sample mailbox, real training and the real daemon."""

import os
import smtplib
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mailfilter.admin import sample
from mailfilter.config.loading import load_config
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.mailbox import INBOX
from mailfilter.mailboxes.names import from_utf7
from mailfilter.message.anatomy import anatomy
from mailfilter.message.reading import read_message
from mailfilter.sorting.explanation import Explanation, explain
from mailfilter.sorting.sorter import judge_for
from mailfilter.sorting.users import Users

_MAILFILTER = (sys.executable, "-m", "mailfilter")
_HOST = "127.0.0.1"
_PATIENCE = 60  # Seconds, for a slow or busy machine.

_CONFIG = """\
state_dir = "state"

[users]
mailbox = "mail/{{domain}}/{{local}}/Maildir"

[lmtp]
listen = "{host}:{port}"

[daemon]
workers = 1
"""


class DemoSite:
    """One user with the sample mailbox, and a configuration, all inside `folder`."""

    def __init__(self, folder: Path) -> None:
        local, _, domain = sample.OWNER.partition("@")
        self.maildir = folder / "mail" / domain / local / "Maildir"
        self.config = folder / "mailfilter.toml"
        self._log = folder / "daemon.log"
        with socket.create_server((_HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        sample.write_mailbox(self.maildir)
        self.config.write_text(_CONFIG.format(host=_HOST, port=self.port))

    def train(self) -> None:
        """Run `mailfilter train`, which prints what it has learned."""
        sys.stdout.flush()
        command = [*_MAILFILTER, "train", "--config", str(self.config), "--user", sample.OWNER]
        if subprocess.run(command).returncode:
            raise MailfilterError("training failed")

    @contextmanager
    def serving(self) -> Iterator[smtplib.LMTP]:
        """Run `mailfilter serve`, and yield a connection to it."""
        command = [*_MAILFILTER, "serve", "--config", str(self.config)]
        with self._log.open("ab") as log, subprocess.Popen(command, stderr=log) as daemon:
            try:
                with self._connect(daemon) as client:
                    yield client
            finally:
                daemon.terminate()

    def send(self, client: smtplib.LMTP, raw: bytes) -> tuple[str, Path]:
        """Deliver a message, and find the folder and the file where it has landed."""
        before = set(self.maildir.glob("**/new/*"))
        client.sendmail("sender@example.net", [sample.OWNER], raw.replace(b"\n", b"\r\n"))
        (stored,) = set(self.maildir.glob("**/new/*")) - before
        directory = stored.parent.parent
        name = from_utf7(directory.name[1:]).replace(".", "/")
        return INBOX if directory == self.maildir else name, stored

    def explain(self, raw: bytes) -> Explanation:
        """What `mailfilter explain` would say."""
        config = load_config(self.config)
        (user,) = Users(config).all()
        return explain(judge_for(config, user), read_message(raw), anatomy(raw))

    def _connect(self, daemon: subprocess.Popen[bytes]) -> smtplib.LMTP:
        deadline = time.monotonic() + _PATIENCE
        while daemon.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError):
                return smtplib.LMTP(_HOST, self.port, "localhost", timeout=_PATIENCE)
            time.sleep(0.05)
        raise MailfilterError(f"the daemon did not start: {os.fsdecode(self._log.read_bytes())}")
