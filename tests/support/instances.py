"""What private instances of servers share: folders, ports, an owner for mail, and waiting."""

import os
import pwd
import random
import socket
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

OWNER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
"""Who owns the tests' mail. Dovecot refuses root."""

IN_MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None
"""A parent for `public_folder`, where there are many files and the disk is not on trial."""

_PORTS = range(12_000, 32_000)  # Below the ports that the kernel hands to outgoing connections.
_claims = []


@contextmanager
def public_folder(parent=None):
    """A new folder that other accounts can reach, with a path short enough for Unix sockets."""
    with tempfile.TemporaryDirectory(prefix="mf-", dir=parent, ignore_cleanup_errors=True) as name:
        os.chmod(name, 0o755)
        yield Path(name)


def give_to_owner(path):
    """Make a folder and all that is in it `OWNER`'s."""
    if os.geteuid() == 0:
        for entry in [path, *Path(path).rglob("*")]:
            with suppress(FileNotFoundError):
                os.chown(entry, OWNER.pw_uid, OWNER.pw_gid, follow_symlinks=False)


def free_port():
    """A TCP port on loopback. Its UDP twin stays bound, which keeps parallel tests off it."""
    while True:
        address = ("127.0.0.1", random.SystemRandom().choice(_PORTS))
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError:
            claim.close()
            continue
        _claims.append(claim.detach())
        if len(_claims) > 200:
            os.close(_claims.pop(0))
        return address[1]


def wait_for(condition, what="the condition", seconds=30):
    """The first true value of `condition()`. `what` may be a function, for a log read late."""
    deadline = time.monotonic() + seconds
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def text_of(path):
    """A log's text so far."""
    return path.read_text(errors="replace") if path.exists() else ""


def children(pid):
    """The living processes that `pid` started."""
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, listing.read_text().split())
    return [child for child in found if is_alive(child)]


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


class Instance:
    """Runs from `start` to `stop`, or for a `with` block."""

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def restart(self):
        self.stop()
        self.start()
