"""A private Dovecot on loopback, with IMAP and LMTP. It can send no mail."""

import grp
import imaplib
import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.instances import (
    OWNER,
    Instance,
    free_port,
    give_to_owner,
    is_listening,
    text_of,
    wait_for,
)
from tests.support.programs import require

PASSWORD = "correct-horse"
MASTER = "master"

_SETTINGS = """
base_dir = {self.folder}/run
state_dir = {self.folder}/state
log_path = {self.folder}/log
protocols = imap lmtp
listen = 127.0.0.1
hostname = dovecot.test
postmaster_address = postmaster@dovecot.test
sendmail_path = /bin/false
ssl = no
disable_plaintext_auth = no
auth_mechanisms = plain login
auth_master_user_separator = *
auth_failure_delay = 0
first_valid_uid = 1
first_valid_gid = 1
mail_location = {location}
mail_max_userip_connections = 100
passdb {{
  driver = passwd-file
  master = yes
  args = {self.folder}/masters
  result_success = continue
}}
passdb {{
  driver = passwd-file
  args = {self.folder}/passwd
}}
userdb {{
  driver = passwd-file
  args = {self.folder}/passwd
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {self.imap_port}
  }}
  inet_listener imaps {{
    port = {self.imaps_port}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {self.lmtp_port}
  }}
}}
"""


class Dovecot(Instance):
    """Keeps its own files in `root`, and the users' homes in `root/mail/DOMAIN/LOCAL`."""

    def __init__(self, root, users=(), *, settings="", tls=False, location="maildir:~/Maildir"):
        self._program = require("dovecot")
        self._process = None
        self.folder = Path(tempfile.mkdtemp(prefix="dovecot", dir=root))
        self.folder.chmod(0o755)
        self.mail = Path(root, "mail")
        self.template = f"{self.mail}/{{domain}}/{{local}}/Maildir"
        self.imap_port, self.lmtp_port = free_port(), free_port()
        self.imaps_port = free_port() if tls else 0
        self.lmtp_socket = self.folder / "run/lmtp"
        self.certificate = self.folder / "certificate.pem"
        self.config = self.folder / "dovecot.conf"
        text = _SETTINGS.format(self=self, location=location)
        if os.geteuid() != 0:
            text += f"default_internal_user = {OWNER.pw_name}\n"
            text += f"default_login_user = {OWNER.pw_name}\n"
            text += f"default_internal_group = {grp.getgrgid(OWNER.pw_gid).gr_name}\n"
        self.config.write_text(text + (self._tls() if tls else "") + settings + "\n")
        (self.folder / "masters").write_text(f"{MASTER}:{{PLAIN}}{PASSWORD}\n")
        (self.folder / "passwd").touch()
        for address in users:
            self.add_user(address)

    def _tls(self):
        key = self.folder / "key.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
        files = ["-keyout", key, "-out", self.certificate]
        command = [require("openssl"), *request.split(), *names.split(), *files]
        subprocess.run(command, check=True, capture_output=True)
        return f"ssl = yes\nssl_cert = <{self.certificate}\nssl_key = <{key}\n"

    def home(self, address):
        local, _, domain = address.partition("@")
        return self.mail / domain / local

    def maildir(self, address):
        return self.home(address) / "Maildir"

    def add_user(self, address):
        """A running Dovecot notices within a second."""
        home = self.home(address)
        home.mkdir(parents=True, exist_ok=True)
        give_to_owner(home)
        with open(self.folder / "passwd", "a") as file:
            file.write(f"{address}:{{PLAIN}}{PASSWORD}:{OWNER.pw_uid}:{OWNER.pw_gid}::{home}\n")

    def start(self):
        with open(self.folder / "log", "ab") as log:
            command = [self._program, "-F", "-c", self.config]
            self._process = subprocess.Popen(
                command, stdout=log, stderr=log, start_new_session=True
            )
        wait_for(lambda: self._process.poll() is not None or is_listening(self.imap_port), self.log)
        assert self._process.poll() is None, self.log()

    def stop(self):
        """End all its processes at once, as a crash would. A polite stop takes seconds."""
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
            (self.folder / "run/master.pid").unlink(missing_ok=True)
            wait_for(lambda: not (is_listening(self.imap_port) or is_listening(self.lmtp_port)))

    @property
    def pid(self):
        return self._process.pid

    def log(self):
        return text_of(self.folder / "log")

    def doveadm(self, *arguments):
        command = [require("doveadm"), "-c", self.config, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def imap(self, address):
        client = imaplib.IMAP4("127.0.0.1", self.imap_port, timeout=60)
        client.login(address, PASSWORD)
        return client

    def messages(self, address):
        """The messages in each folder that has any, by the folder's name in IMAP."""
        found = {}
        with self.imap(address) as client:
            for line in client.list()[1]:
                name = re.fullmatch(r"\(.*?\) \S+ (.*)", line.decode())[1]
                status, (count,) = client.select(name, readonly=True)
                if status == "OK" and int(count):
                    parts = client.fetch("1:*", "(BODY.PEEK[])")[1]
                    found[name.strip('"')] = [part[1] for part in parts if isinstance(part, tuple)]
        return found
