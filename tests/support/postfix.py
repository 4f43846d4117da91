"""A private Postfix on loopback. Every transport is `error:` unless a test names another."""

import json
import os
import re
import shutil
import signal
import smtplib
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.support.instances import Instance, free_port, is_listening, text_of, wait_for
from tests.support.programs import require, require_root

_MAIN = """
compatibility_level = 3.6
queue_directory = {self.queue_directory}
data_directory = {self.folder}/data
maillog_file = {self.folder}/log
maillog_file_prefixes = {self.folder}
myhostname = postfix.test
mydestination =
mynetworks = 127.0.0.0/8
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
smtp_dns_support_level = disabled
smtpd_peername_lookup = no
alias_maps =
alias_database =
local_header_rewrite_clients =
default_transport = error:this instance sends nothing out
relay_transport = error:this instance sends nothing out
local_transport = error:this instance has no local users
virtual_transport = error:no virtual_transport is set
virtual_mailbox_domains = {domains}
recipient_delimiter = +
smtputf8_enable = yes
in_flow_delay = 0
minimal_backoff_time = 1s
maximal_backoff_time = 2s
queue_run_delay = 1s
"""

_MASTER = """
127.0.0.1:{self.port} inet n - n - - smtpd
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
smtp unix - - n - - smtp
lmtp unix - - n - - lmtp
local unix - n n - - local
virtual unix - n n - - virtual
showq unix n - n - - showq
error unix - - n - - error
retry unix - - n - - error
discard unix - - n - - discard
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""

_QUEUES = ("maildrop", "incoming", "active", "deferred", "hold")
_DELIVERY = re.compile(r": to=<(.*?)>,(?: orig_to=<.*?>,)? relay=(\S+),.* status=(\w+)")


class Postfix(Instance):
    """`main` and `master` are added to main.cf and master.cf. `domains` take any recipient."""

    def __init__(self, root, *, main="", master="", domains=("example.org",)):
        require("postfix")
        require_root()
        self._process = None
        self.folder = Path(tempfile.mkdtemp(prefix="postfix", dir=root))
        self.folder.chmod(0o755)
        self.port = free_port()
        self.queue_directory = self.folder / "queue"
        self.config = self.folder / "etc"
        for name in ("etc", "queue", "data", "queue/pid"):
            (self.folder / name).mkdir()
        for name in ("data", *(f"queue/{q}" for q in _QUEUES)):
            self._make(name)
        for name in ("private", "public", "bounce", "defer", "trace", "flush", "corrupt"):
            self._make(f"queue/{name}")
        settings = _MAIN.format(self=self, domains=", ".join(domains))
        # Each daemon warns of a repeated key as it starts. Those warnings can fill postlogd's
        # socket before it reads any, and then its own warning blocks it and all the rest.
        lines = re.findall(r"(?m)^((\w+).*(?:\n[ \t].*)*)", settings + main)
        for name, text in (
            ("main", "\n".join({key: line for line, key in lines}.values())),
            ("master", _MASTER.format(self=self) + master),
        ):
            path = self.config / f"{name}.cf"
            path.write_text(text + "\n")
            os.utime(path, (time.time() - 10,) * 2)  # Postfix waits for a fresh file to settle.

    def _make(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        shutil.chown(self.folder / name, "postfix", "postdrop")

    def run(self, program, *arguments):
        """The output of one of Postfix's commands, run on this instance."""
        command = [require(program), "-c", self.config, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def start(self):
        # `postfix start` would spend seconds on checking an installation that is not ours.
        master = Path(self.run("postconf", "-h", "daemon_directory").strip(), "master")
        with open(self.folder / "log", "ab") as log:
            self._process = subprocess.Popen([master, "-c", self.config], stdout=log, stderr=log)
        wait_for(
            lambda: self._process.poll() is not None or "daemon started" in self.log(), self.log
        )
        wait_for(lambda: self._process.poll() is not None or is_listening(self.port), self.log)
        assert self._process.poll() is None, self.log()

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()
            with suppress(ProcessLookupError):  # The master leads a process group of its own.
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process = None

    def send(self, sender, recipients, raw, options=()):
        """Hand in a message with LF or CRLF line ends. Returns the recipients refused."""
        with smtplib.SMTP("127.0.0.1", self.port, "client.test", timeout=60) as client:
            return client.sendmail(sender, recipients, re.sub(rb"\r?\n", b"\r\n", raw), options)

    def queue(self):
        """The queued messages, as `postqueue -j` describes them."""
        return [json.loads(line) for line in self.run("postqueue", "-j").splitlines()]

    def queued(self, queues=_QUEUES):
        """How many messages are queued. It is much cheaper than `queue`."""
        walks = (os.walk(self.queue_directory / name) for name in queues)
        return sum(len(names) for walk in walks for _, _, names in walk)

    def flush(self):
        # A message that was flushed while still locked is dated a minute ahead.
        for path in (self.queue_directory / "incoming").iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime > time.time() + 5:
                    os.utime(path)
        self.run("postqueue", "-f")

    def drain(self, seconds=60):
        """Retry deferred mail until the queue is empty."""

        def is_empty():
            if self.queued(["deferred", "incoming"]) and not self.queued(["active"]):
                self.flush()
            # A message that moves between queues can slip past one count.
            return not self.queued() and not self.queue() and not self.queued()

        wait_for(is_empty, lambda: f"an empty queue:\n{self.log()[-4000:]}", seconds)

    def log(self):
        return text_of(self.folder / "log")

    def deliveries(self):
        """(recipient, relay, status) of each attempt logged so far."""
        return _DELIVERY.findall(self.log())
