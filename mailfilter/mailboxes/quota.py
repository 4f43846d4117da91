"""Maildir++ quota: the `maildirsize` file that Dovecot and Courier keep.

Its first line holds the limits (`1000000S,500C`), and each other line a change in bytes and
messages. A mailbox with no such file, or no limit in it, has no quota. The sums are only an
estimate, so a message is refused only after the files themselves have been counted.
"""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass

from mailfilter.durable import AnyPath, replacing
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.maildir_writer import require_own

_RECOUNT_BYTES = 5120  # Maildir++: a file this long is replaced by a fresh count.
_RECOUNT_SECONDS = 15 * 60  # Maildir++: how long a fresh count is believed.
_SIZE_IN_NAME = re.compile(r",S=(\d+)")


class OverQuota(MailfilterError):
    """The mailbox has no room for the message."""


@dataclass
class Quota:
    """A mailbox's limits, where 0 is none, and what it holds."""

    maildir: AnyPath
    definition: bytes
    max_bytes: int
    max_messages: int
    used_bytes: int = 0
    used_messages: int = 0
    counted: bool = False

    def reserve(self, size: int) -> bool:
        """Set room aside for one message, if there is any."""
        if not self._fits(size) and not self.counted:
            self.recount()
        if not self._fits(size):
            return False
        self.used_bytes += size
        self.used_messages += 1
        return True

    def record(self, size: int) -> None:
        """Note a stored message. It is safe already, so a failure is left for the next count."""
        with suppress(OSError):
            file = os.open(_path(self.maildir), os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
            with open(file, "wb", buffering=0) as opened:
                opened.write(b"%d 1\n" % size)

    def recount(self) -> None:
        """Count the files in every folder, and start `maildirsize` afresh."""
        self.used_bytes = self.used_messages = 0
        for directory, _, names in os.walk(self.maildir):
            if os.path.basename(directory) not in ("cur", "new"):
                continue
            for name in names:
                stated = _SIZE_IN_NAME.search(name)
                with suppress(FileNotFoundError):
                    size = int(stated[1]) if stated else os.lstat(f"{directory}/{name}").st_size
                    self.used_bytes += size
                    self.used_messages += 1
        self.counted = True
        with suppress(OSError, MailfilterError):
            require_own(self.maildir, os.stat(self.maildir))
            with replacing(_path(self.maildir)) as file:
                used = (self.used_bytes, self.used_messages)
                file.write(b"%b\n%d %d\n" % (self.definition, *used))

    def _fits(self, size: int) -> bool:
        return not (
            0 < self.max_bytes < self.used_bytes + size
            or 0 < self.max_messages <= self.used_messages
        )


def read_quota(maildir: AnyPath) -> Quota | None:
    """The mailbox's quota, if it has one."""
    try:
        descriptor = os.open(_path(maildir), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    with open(descriptor, "rb") as file:
        text = file.read(_RECOUNT_BYTES)
        age = time.time() - os.fstat(descriptor).st_mtime
    definition, *lines = text.splitlines() or [b""]
    limits = {unit: int(number) for number, unit in re.findall(rb"(\d{1,20})([SC])", definition)}
    quota = Quota(maildir, definition, limits.get(b"S", 0), limits.get(b"C", 0))
    quota.counted = len(lines) == 1 and age < _RECOUNT_SECONDS
    changes = [re.fullmatch(rb"\s*(-?\d{1,20})\s+(-?\d{1,20})\s*", line) for line in lines]
    for change in filter(None, changes):
        quota.used_bytes += int(change[1])
        quota.used_messages += int(change[2])
    if definition and (len(text) >= _RECOUNT_BYTES or not changes or None in changes):
        quota.recount()
    return quota


def _path(maildir: AnyPath) -> str:
    return f"{maildir}/maildirsize"
