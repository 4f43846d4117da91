"""Durable delivery into Maildir folders.

A message is written in `tmp/`, synced, moved to `new/`, and `new/` is synced. Several messages
share the waiting. After a failure nothing of the failed message is left in either place.
Nothing is written into a directory that another user owns, or through a symlinked `tmp` or `new`.
"""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress

from mailfilter.durable import AnyPath, sync_directory
from mailfilter.errors import MailfilterError

_HOST = os.uname().nodename.translate({ord(c): f"\\{ord(c):03o}" for c in "/:,"})
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL

# Syncing a large file in steps keeps the disk's queue short for the small ones behind it.
_SYNC_EVERY = 1 << 20


def require_own(path: AnyPath, status: os.stat_result) -> None:
    """Refuse a place where the IMAP server could not read, or ought not to find, our files."""
    if status.st_uid != os.geteuid():
        raise MailfilterError(
            f"{path} belongs to uid {status.st_uid}, and mailfilter runs as uid {os.geteuid()}"
        )


def create(path: AnyPath) -> None:
    """Make a Maildir, or the parts of it that are missing. Its parent must exist."""
    parent = os.path.dirname(os.path.abspath(path))
    existing = path if os.path.isdir(path) else parent
    require_own(existing, os.stat(existing))
    for part in ("", "cur", "new", "tmp"):
        with suppress(FileExistsError):
            os.mkdir(os.path.join(path, part), 0o700)
    sync_directory(path)
    sync_directory(existing)


def write(messages: Sequence[tuple[str, Iterable[bytes]]]) -> list[int | Exception]:
    """Store each message, given in pieces that split no CRLF, in its folder, with LF line ends.

    Returns each one's stored size or its failure.
    """
    results: dict[int, int | Exception] = {}
    folders: dict[str, _Folder] = {}
    with ExitStack() as stack:
        for index, (path, pieces) in enumerate(messages):
            try:
                if path not in folders:
                    folders[path] = _Folder(path, stack)
                results[index] = folders[path].draft(index, pieces, len(messages) > 1)
            except (MailfilterError, OSError) as error:
                results[index] = error
        for folder in folders.values():
            results |= folder.move()
        for folder in folders.values():
            results |= folder.sync()
    for index, result in results.items():
        if isinstance(result, OSError):
            result.filename = messages[index][0]
    return list(results.values())


class _Folder:
    def __init__(self, path: str, stack: ExitStack) -> None:
        self._stack = stack
        try:
            self._open(path)
        except FileNotFoundError:  # Backups and copies tend to leave out empty directories.
            if not os.path.isdir(path):
                raise
            create(path)
            self._open(path)
        status = os.fstat(self._new)
        require_own(path, status)
        self._mode = status.st_mode & 0o660  # Dovecot's rule: files are as open as their directory.
        self._drafts: dict[int, tuple[str, int, int]] = {}  # Name, descriptor and size.
        self._moved: dict[int, str] = {}

    def _open(self, path: str) -> None:
        self._tmp = _open_directory(f"{path}/tmp", self._stack)
        self._new = _open_directory(f"{path}/new", self._stack)

    def draft(self, index: int, pieces: Iterable[bytes], has_company: bool) -> int:
        """Write a message in `tmp/`, and return its size."""
        name = _unique_name()
        file = os.open(name, _NEW_FILE, self._mode, dir_fd=self._tmp)
        self._stack.callback(_close, file)
        try:
            size = _fill(file, pieces)
            if has_company and hasattr(os, "posix_fadvise"):
                # This starts the write, so that the syncs wait for the disk together.
                os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        except BaseException:
            _discard(name, self._tmp)
            raise
        self._drafts[index] = name, file, size
        return size

    def move(self) -> dict[int, OSError]:
        """Sync the drafts and move them to `new/`. Returns the failures."""
        failures = {}
        for index, (name, file, size) in self._drafts.items():
            try:
                os.fsync(file)
                os.rename(name, f"{name},S={size}", src_dir_fd=self._tmp, dst_dir_fd=self._new)
                self._moved[index] = f"{name},S={size}"
            except OSError as error:
                failures[index] = error
                _discard(name, self._tmp)
        return failures

    def sync(self) -> dict[int, OSError]:
        """Make the moves durable. Returns the failures."""
        try:
            if self._moved:
                os.fsync(self._new)
        except OSError as error:
            for name in self._moved.values():
                _discard(name, self._new)
            return dict.fromkeys(self._moved, error)
        return {}


def _close(descriptor: int) -> None:
    with suppress(OSError):  # Whatever matters has been reported by the sync.
        os.close(descriptor)


def _open_directory(path: str, stack: ExitStack) -> int:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    stack.callback(_close, descriptor)
    return descriptor


def _unique_name() -> str:
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    return f"{seconds}.M{microseconds:06}R{os.urandom(8).hex()}.{_HOST}"


def _fill(file: int, pieces: Iterable[bytes]) -> int:
    size = synced = 0
    for piece in pieces:
        if size - synced >= _SYNC_EVERY:
            os.fsync(file)
            synced = size
        rest = memoryview(piece.replace(b"\r\n", b"\n"))
        size += len(rest)
        while rest:
            rest = rest[os.write(file, rest) :]
    return size


def _discard(name: str, directory: int) -> None:
    with suppress(OSError):
        os.unlink(name, dir_fd=directory)
