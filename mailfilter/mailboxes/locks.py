"""The locks that mutt, procmail, Postfix and Dovecot honour: a dot-lock file, and fcntl's."""

import errno
import fcntl
import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.files import READ

PATIENCE = 30.0
"""Seconds to wait for another program's lock."""

_STALE_SECONDS = 500  # Postfix's stale_lock_time.
_HOST = os.uname().nodename


def wait_for(attempt: Callable[[], bool], path: str) -> None:
    """Repeat an attempt to lock until it succeeds."""
    deadline, pause = time.monotonic() + PATIENCE, 0.001
    while not attempt():
        if time.monotonic() > deadline:
            raise MailfilterError(f"{path} is locked by another program")
        time.sleep(pause)
        pause = min(2 * pause, 0.05)


def try_fcntl(descriptor: int) -> bool:
    """Lock a whole file until this descriptor is closed."""
    try:
        if hasattr(fcntl, "F_OFD_SETLK"):  # The same lock to others, and it excludes our threads.
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, struct.pack("h62x", fcntl.F_WRLCK))
        else:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        return False
    return True


def is_open_only_here(descriptor: int) -> bool:
    """Whether no other program has the file open. Only Linux can tell, by granting a lease."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        return True
    return False


class DotLock:
    """`PATH.lock`. As Dovecot's does, it holds `pid:host`, so a dead holder's lock is broken."""

    def __init__(self, path: str) -> None:
        self._path = path + ".lock"
        self._descriptor: int | None = None
        self.inherited = ""
        """The `note` of a dead holder whose lock we broke."""

    @property
    def held(self) -> bool:
        return self._descriptor is not None

    def attempt(self) -> bool:
        """Take the lock if it is free. Raises `PermissionError` in a directory that isn't ours."""
        for _ in range(2):
            try:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
            except FileExistsError:
                self._break_if_stale()
                continue
            with suppress(OSError):  # On a full disk, an empty lock is still a lock.
                os.write(self._descriptor, f"{os.getpid()}:{_HOST}".encode())
            return True
        return False

    def note(self, text: str) -> None:
        """Leave word for whoever finds the lock after our death."""
        if self._descriptor is not None:
            os.write(self._descriptor, f"\n{text}".encode())

    def release(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                if os.path.samestat(os.fstat(self._descriptor), os.lstat(self._path)):
                    os.unlink(self._path)
            os.close(self._descriptor)
            self._descriptor = None

    def _break_if_stale(self) -> None:
        with suppress(FileNotFoundError):
            status, text = os.lstat(self._path), ""
            with suppress(OSError), open(os.open(self._path, READ | os.O_NOFOLLOW), "rb") as file:
                text = (file.read(1024) or b"").decode(errors="replace")
            holder, _, note = text.partition("\n")
            stale = _has_died(holder) or time.time() - status.st_mtime > _STALE_SECONDS
            if stale and os.lstat(self._path) == status:
                os.unlink(self._path)
                self.inherited = note if status.st_uid == os.geteuid() else ""


def _has_died(holder: str) -> bool:
    pid, _, host = holder.partition(":")
    if host == _HOST and pid.isdecimal() and len(pid) < 10:
        try:
            os.kill(int(pid), 0)
        except OSError as error:
            return error.errno == errno.ESRCH
    return False


@contextmanager
def dot_locked(path: str) -> Iterator[None]:
    """Hold `PATH.lock`."""
    lock = DotLock(path)
    wait_for(lock.attempt, path)
    try:
        yield
    finally:
        lock.release()
