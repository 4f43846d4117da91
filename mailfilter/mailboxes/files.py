"""Opening and reading the files of a mailbox, without being led out of it."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.compression import FIRST_BYTES, MAGIC, expand

MAX_MESSAGE_BYTES = 128 << 20
"""The most that is ever read, or decompressed, of one stored message."""

READ = os.O_RDONLY | os.O_NONBLOCK  # A FIFO in place of a message must not hang us.
_FIRST_READ = 1 << 16  # Holds nearly every message, and is cheap to allocate.
_GONE = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR, errno.ESTALE)


class Place(NamedTuple):
    """A file or directory in a mailbox."""

    root: str
    """The path that we were given, which may itself pass through symlinks."""
    levels: tuple[str, ...] = ()
    confined: bool = False
    """Whether symlinks below `root` are refused, as they must be in other people's mailboxes."""

    @property
    def path(self) -> str:
        return os.path.join(self.root, *self.levels)

    @property
    def flags(self) -> int:
        """For opening whatever lies below `root`."""
        return READ | os.O_NOFOLLOW if self.confined else READ

    def below(self, *levels: str) -> "Place":
        return Place(self.root, self.levels + levels, self.confined)

    @contextmanager
    def opened(self) -> Iterator[int]:
        """A descriptor to read, reached one level at a time."""
        try:
            descriptor = _open_quietly(self.root, READ, None)
            for level in self.levels:
                parent = descriptor
                try:
                    descriptor = _open_quietly(level, self.flags, parent)
                finally:
                    os.close(parent)
        except OSError as error:
            error.filename = self.path
            raise
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def _open_quietly(name: str, flags: int, parent: int | None) -> int:
    """Keep the access time if we may: by it, mutt and the shell tell that an mbox has new mail."""
    try:
        return os.open(name, flags | getattr(os, "O_NOATIME", 0), dir_fd=parent)
    except PermissionError:
        return os.open(name, flags, dir_fd=parent)


@contextmanager
def unless_gone() -> Iterator[None]:
    """Leave the block quietly if its file has vanished, or is a symlink that we don't follow."""
    try:
        yield
    except OSError as error:
        if error.errno not in _GONE:
            raise


def read_start(descriptor: int, name: str, limit: int | None) -> bytes:
    """The first `limit` bytes of a newly opened file, uncompressed."""
    limit = MAX_MESSAGE_BYTES if limit is None else limit
    data = os.read(descriptor, _FIRST_READ)
    if data[:2] in FIRST_BYTES and data.startswith(MAGIC):
        whole = bytearray()
        for piece in expand(descriptor, name):
            whole += piece
            if len(whole) >= limit:
                break
        return bytes(whole[:limit])
    if len(data) == _FIRST_READ < limit:
        data = os.pread(descriptor, min(limit, os.fstat(descriptor).st_size), 0)
    return data[:limit]


def read_files(
    directory: Place, names: list[str], limit: int | None
) -> Iterator[bytes | Exception | None]:
    """The start of each file in a directory, or its failure, or None if it has gone."""
    flags, done = directory.flags, 0
    with unless_gone(), directory.opened() as parent:
        for name in names:
            result: bytes | Exception | None
            try:
                descriptor = os.open(name, flags, dir_fd=parent)
                try:
                    result = read_start(descriptor, name, limit)
                finally:
                    os.close(descriptor)
            except OSError as error:
                error.filename = directory.below(name).path
                result = None if error.errno in _GONE else error
            except MailfilterError as error:
                result = MailfilterError(os.path.join(directory.path, str(error)))
            done += 1
            yield result
    yield from [None] * (len(names) - done)


def read_messages(directory: Place, names: list[str], limit: int | None) -> Iterator[bytes | None]:
    """Like `read_files`, for learning: a damaged file is passed over, an unreadable one raises."""
    for result in read_files(directory, names, limit):
        if isinstance(result, OSError):
            raise result
        yield None if isinstance(result, Exception) else result


def statuses(directory: Place, names: list[str] | None = None) -> dict[str, os.stat_result]:
    """Those of `names`, or of all that a directory holds, that are still regular files."""
    found = {}
    follow = not directory.confined
    with unless_gone(), directory.opened() as parent:
        for name in os.listdir(parent) if names is None else names:
            try:
                status = os.stat(name, dir_fd=parent, follow_symlinks=follow)
            except FileNotFoundError:
                continue
            if stat.S_ISREG(status.st_mode):
                found[name] = status
    return found


def file_key(name: str, status: os.stat_result) -> str:
    """Inodes are reused and names can be, but not with the same size and time as well."""
    return f"{name}/{status.st_ino}.{status.st_size}.{status.st_mtime_ns}"


def small_text(file: Place) -> str:
    """A list that a mail program keeps beside the messages, or nothing if there is none."""
    with unless_gone(), file.opened() as descriptor:
        return os.fsdecode(read_start(descriptor, file.path, 1 << 24))
    return ""


def adopt(descriptor: int, like: os.stat_result) -> None:
    """Give a file that we made the owner and the mode of its neighbours, even under root."""
    with suppress(PermissionError):
        os.fchown(descriptor, like.st_uid, like.st_gid)
    os.fchmod(descriptor, like.st_mode & 0o666)
