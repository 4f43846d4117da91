"""The real `mailfilter serve`, as a child process that says when it is ready."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.instances import Instance, children, descendants, is_alive, text_of, wait_for

MAILFILTER = (sys.executable, "-m", "mailfilter")


class Daemon(Instance):
    """`command` stands in for `mailfilter`. Other keywords go to `subprocess.Popen`."""

    def __init__(self, config, *, command=MAILFILTER, env=None, **options):
        self.config = Path(config)
        self.process = None
        self.notices = []  # What it has told systemd.
        self._command = [*command, "serve", "--config", self.config]
        self._options = options
        self._log = self.config.with_suffix(".log")
        self._name = f"mailfilter-test-{os.urandom(8).hex()}"
        self._env = os.environ | {"NOTIFY_SOCKET": f"@{self._name}"} | (env or {})
        self._systemd = None

    def start(self):
        if self._systemd is None:
            self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            self._systemd.bind(f"\0{self._name}")
            self._systemd.setblocking(False)
        with open(self._log, "ab") as log:
            self.process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=self._env, **self._options
            )
        self.await_notice("READY=1")

    def await_notice(self, wanted):
        def has_come():
            with suppress(BlockingIOError):
                while True:
                    lines = self._systemd.recv(4096).decode().splitlines()
                    self.notices += lines
                    if wanted in lines:
                        return True
            assert self.process.poll() is None, self.log()
            return False

        wait_for(has_come, self.log, 60)

    def reload(self):
        self.process.send_signal(signal.SIGHUP)
        self.await_notice("READY=1")

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        if self.process is None:
            return None
        family = descendants(self.process.pid)
        self.process.terminate()
        try:
            return self.process.wait(40)
        finally:
            self._kill([self.process.pid, *family] if self.process.returncode is None else family)
            self._systemd.close()
            self._systemd = self.process = None

    def kill(self):
        """SIGKILL the supervisor and all its processes."""
        self._kill([self.process.pid, *descendants(self.process.pid)])
        self.process.wait()

    @staticmethod
    def _kill(pids):
        for pid in filter(is_alive, pids):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def workers(self):
        return children(self.process.pid)

    def log(self):
        return text_of(self._log)
