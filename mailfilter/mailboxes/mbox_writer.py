"""Changing an mbox under its locks.

An append is synced before it returns, and cut off again if it fails. If we are killed in the middle
of one, the next of ours to take the lock cuts it off. Mail leaves an mbox only once it is safe in
another, and then by the rename of a whole new file.
"""

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from mailfilter.durable import replacing, sync_directory
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.files import adopt
from mailfilter.mailboxes.locks import DotLock, is_open_only_here, try_fcntl, wait_for
from mailfilter.mailboxes.maildir_writer import require_own
from mailfilter.mailboxes.mbox_format import MAX_LINE, WINDOW, is_mbox

Range = tuple[int, int]

_TO_QUOTE = re.compile(rb"\n(?=>*From )")
_UNFIT_IN_SENDER = re.compile(r"[^!-~]")
_ANOTHER_SEPARATOR = re.compile(rb"\nFrom |From \S+ +\w{3} \w{3} +\d")  # Even in mid-line.
_STRAGGLER_SECONDS = 10  # Longer than programs pause between tries at a lock.
_NOTE = re.compile(r"appending (\d+) (\d+) (\d+)")


class Locked(NamedTuple):
    """An mbox that is ours to change."""

    path: str
    descriptor: int
    dot_lock: DotLock


@contextmanager
def locked(path: str, *, create: bool = False) -> Iterator[Locked]:
    """Hold both locks, or fcntl's alone where we may not write beside the file, as in /var/mail.

    Programs take the two in either order, so we never wait for one while holding the other.
    """
    dot_lock = DotLock(path)
    flags = os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK | (os.O_CREAT if create else 0)
    with ExitStack() as stack:
        descriptor = -1

        def attempt() -> bool:
            nonlocal descriptor
            stack.callback(dot_lock.release)
            try:
                free = dot_lock.attempt()
            except PermissionError:
                free = not os.path.lexists(path + ".lock")
            if free:
                descriptor = os.open(path, flags, 0o600)
                stack.callback(os.close, descriptor)
                if try_fcntl(descriptor) and os.path.samestat(os.fstat(descriptor), os.lstat(path)):
                    return True
            stack.close()
            return False

        wait_for(attempt, path)
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            raise MailfilterError(f"{path} is not a regular file with one name")
        _cut_unfinished(descriptor, dot_lock.inherited)
        start = os.pread(descriptor, MAX_LINE, 0)
        if start.strip() and not is_mbox(start):
            raise MailfilterError(f"{path} is not a plain mbox, so we will not write to it")
        yield Locked(path, descriptor, dot_lock)


@contextmanager
def rewriting(path: str) -> Iterator[Locked]:
    """Like `locked`, for a file that may be replaced.

    A program that opened it and then waited for the lock will append to the old file, which has
    no name any more. So we wait for such programs, and carry over what they wrote.
    """
    with ExitStack() as stack, locked(path) as mbox:
        old = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        stack.callback(os.close, old)
        stack.callback(_salvage, old, os.fstat(old).st_size, path)
        yield mbox


def _salvage(old: int, size: int, path: str) -> None:
    if os.path.samestat(os.fstat(old), os.lstat(path)):
        return
    deadline = time.monotonic() + _STRAGGLER_SECONDS
    while not is_open_only_here(old) and time.monotonic() < deadline:
        time.sleep(0.02)
    wait_for(lambda: try_fcntl(old), path)
    if (end := os.fstat(old).st_size) > size:
        with locked(path) as mbox:
            _extend(mbox, _copied(old, [(size, end)]))


def append(path: str, pieces: Iterable[bytes], sender: str = "", *, create: bool = False) -> None:
    """Add one message, with LF line ends and its `From ` lines quoted as mboxrd has it."""
    sender = _UNFIT_IN_SENDER.sub("_", sender[:256]).lstrip(":") or "MAILER-DAEMON"
    separator = f"From {sender} {time.asctime()}".encode()
    text = _TO_QUOTE.sub(b"\n>", b"".join([b"\n", *pieces]).replace(b"\r\n", b"\n"))
    ending = b"\n" if text.endswith(b"\n") else b"\n\n"
    if create and not os.path.lexists(path):
        directory = os.path.dirname(os.path.abspath(path))
        if os.geteuid() == 0:  # The file would be root's, and of no use to the directory's owner.
            require_own(directory, os.stat(directory))
    with locked(path, create=create) as mbox:
        require_own(path, os.fstat(mbox.descriptor))
        _extend(mbox, (separator, text, ending), len(separator) + len(text) + len(ending))


def transfer(source: Locked, leaving: Mapping[str, list[Range]]) -> None:
    """Move messages, byte for byte, to the mboxes that are named."""
    if not source.dot_lock.held:
        raise MailfilterError(f"cannot make the lock {source.path}.lock")
    gone: list[Range] = []
    try:
        for path, some in leaving.items():
            with locked(path) as target:
                _extend(target, _copied(source.descriptor, sorted(some), apart=True))
            gone += some
    finally:
        if gone:
            _remove(source, sorted(gone))


def _extend(mbox: Locked, pieces: Iterable[bytes], length: int | None = None) -> None:
    descriptor = mbox.descriptor
    before = os.fstat(descriptor)
    size = before.st_size
    gap = _missing_gap(descriptor, size)
    try:
        if length is not None:
            mbox.dot_lock.note(f"appending {before.st_ino} {size} {size + len(gap) + length}")
        with open(descriptor, "wb", closefd=False) as file:
            file.write(gap)
            file.writelines(pieces)
        os.fsync(descriptor)
        if not size:
            sync_directory(os.path.dirname(os.path.abspath(mbox.path)))
    except BaseException as error:
        with suppress(OSError):
            os.ftruncate(descriptor, size)
        if isinstance(error, OSError):
            error.filename = mbox.path
        raise
    with suppress(OSError):  # Read before it was last written: that is how "new mail" is shown.
        written = os.fstat(descriptor).st_mtime_ns
        os.utime(descriptor, ns=(min(before.st_atime_ns, written - 10**9), written))


def _missing_gap(descriptor: int, end: int) -> bytes:
    """What must follow the bytes before `end` for them to end in a blank line."""
    tail = os.pread(descriptor, min(end, 3), max(end - 3, 0))
    if not tail or tail.endswith((b"\n\n", b"\n\r\n")):
        return b""
    return b"\n" if tail.endswith(b"\n") else b"\n\n"


def _copied(descriptor: int, ranges: Iterable[Range], *, apart: bool = False) -> Iterator[bytes]:
    for start, end in ranges:
        for at in range(start, end, WINDOW):
            yield os.pread(descriptor, min(WINDOW, end - at), at)
        if apart:
            yield _missing_gap(descriptor, end)


def _remove(source: Locked, gone: list[Range]) -> None:
    status = os.fstat(source.descriptor)
    edges = [0, *(edge for span in gone for edge in span), status.st_size]
    with replacing(source.path) as file:
        adopt(file.fileno(), status)
        file.writelines(_copied(source.descriptor, zip(edges[::2], edges[1::2], strict=True)))
        if os.fstat(source.descriptor).st_size != status.st_size:
            raise MailfilterError(f"{source.path} was changed by a program that ignores its locks")


def _cut_unfinished(descriptor: int, note: str) -> None:
    """Remove the part of a message that a killed process left, unless other mail follows it."""
    if found := _NOTE.fullmatch(note):
        inode, start, end = map(int, found.groups())
        status = os.fstat(descriptor)
        if status.st_ino == inode and start < status.st_size < end:
            rest = os.pread(descriptor, status.st_size - start, start).lstrip(b"\n")
            if rest.startswith(b"From ") and not _ANOTHER_SEPARATOR.search(rest, 1):
                os.ftruncate(descriptor, start)
