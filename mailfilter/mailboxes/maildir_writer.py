"""Durable delivery into one Maildir folder.

A message is written in `tmp/`, synced, moved to `new/`, and `new/` is synced. Several messages
share that last step. After a failure nothing of the failed message is left in either place.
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


def write(folder: AnyPath, messages: Sequence[Iterable[bytes]]) -> list[int | OSError]:
    """Store messages, each given in pieces that split no CRLF, with LF line ends.

    Returns each one's stored size or its failure. Raises if the folder can take none.
    """
    with ExitStack() as stack:
        tmp, new = (_open_directory(f"{folder}/{part}", stack) for part in ("tmp", "new"))
        status = os.fstat(new)
        require_own(folder, status)
        mode = status.st_mode & 0o660  # Dovecot's rule: files are as open as their directory.
        names = [_unique_name() for _ in messages]
        results: list[int | OSError] = []
        files = {}
        for index, pieces in enumerate(messages):
            try:
                files[index] = os.open(names[index], _NEW_FILE, mode, dir_fd=tmp)
                stack.callback(os.close, files[index])
                results.append(_fill(files[index], pieces))
                if len(messages) > 1 and hasattr(os, "posix_fadvise"):
                    # This starts the write, so the syncs below wait for the disk together.
                    os.posix_fadvise(files[index], 0, 0, os.POSIX_FADV_DONTNEED)
            except OSError as error:
                results[index:] = [error]
        for index, file in files.items():
            if isinstance(results[index], int):
                try:
                    os.fsync(file)
                    final = f"{names[index]},S={results[index]}"
                    os.rename(names[index], final, src_dir_fd=tmp, dst_dir_fd=new)
                    names[index] = final
                    continue
                except OSError as error:
                    results[index] = error
            _discard(names[index], tmp)
        try:
            os.fsync(new)
        except OSError:
            for name in names:
                _discard(name, new)
            raise
    for result in results:
        if isinstance(result, OSError):
            result.filename = os.fspath(folder)
    return results


def _open_directory(path: str, stack: ExitStack) -> int:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    stack.callback(os.close, descriptor)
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
