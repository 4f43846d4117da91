"""Paths from a command line, as batches of messages that forked workers read on their own."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from typing import IO

from mailfilter.errors import MailfilterError, describe
from mailfilter.mailboxes.compression import MAGIC, expanded
from mailfilter.mailboxes.files import MAX_MESSAGE_BYTES, Place, read_files, read_start
from mailfilter.mailboxes.mbox_format import (
    HEAD_BYTES,
    Span,
    check_line_ends,
    is_mbox,
    read_span,
    spans,
    unwrap,
)

Message = tuple[str, bytes | Exception]

_PIECE = 1 << 20


@dataclass(frozen=True)
class _Files:
    """Files in one directory. `prefix` is its path and a slash, or nothing."""

    prefix: str
    items: list[str]

    def names(self) -> list[str]:
        return [self.prefix + name for name in self.items]

    def read(self, limit: int) -> Iterator[bytes | Exception | None]:
        return read_files(Place(self.prefix or "."), self.items, limit)


@dataclass(frozen=True)
class _Spans:
    """Messages in an mbox, by their numbers. Standard input and compressed files have a `copy`."""

    name: str
    copy: IO[bytes] | None
    spans: list[Span]
    items: range

    def names(self) -> list[str]:
        if len(self.spans) == 1:
            return [self.name]
        return [f"{self.name}:{index + 1}" for index in self.items]

    def read(self, limit: int) -> Iterator[bytes | Exception | None]:
        with nullcontext(self.copy.fileno()) if self.copy else Place(self.name).opened() as file:
            for index in self.items:
                stored = read_span(file, span := self.spans[index], limit)
                if stored.startswith(b"From "):
                    yield unwrap(stored, limit, span[2])
                else:
                    yield MailfilterError(f"{self.name} was rewritten while we were reading it")


@dataclass(frozen=True)
class _Held:
    """A message that cannot be read twice."""

    name: str
    items: list[bytes]

    def names(self) -> list[str]:
        return [self.name]

    def read(self, limit: int) -> Iterator[bytes | Exception | None]:
        yield self.items[0][:limit]


_Run = _Files | _Spans | _Held


def _part(run: _Run, start: int, end: int) -> _Run:
    return replace(run, items=run.items[start:end])  # type: ignore[arg-type]


@dataclass(frozen=True)
class Batch:
    """Some messages, in order, not yet read."""

    _runs: list[_Run]

    def __len__(self) -> int:
        return sum(len(run.items) for run in self._runs)

    @property
    def names(self) -> list[str]:
        """A file's path, `path:3` in an mbox of several messages, or `-` for standard input."""
        return [name for run in self._runs for name in run.names()]

    def read(self, limit: int) -> list[Message]:
        """Each message's name and first `limit` bytes or its failure, unless it has vanished."""
        return [
            (name, data)
            for run in self._runs
            for name, data in zip(run.names(), run.read(limit), strict=True)
            if data is not None
        ]

    def split(self) -> list["Batch"]:
        """A batch for each message."""
        return _grouped(self._runs, 1)


def batches(paths: Sequence[str], size: int = 128) -> list[Batch]:
    """The messages in files, folders, mailboxes and mboxes. No path, or `-`, is standard input."""
    runs: list[_Run] = []
    try:
        for path in paths or ["-"]:
            for run in _runs_at(path):
                last = runs[-1] if runs else None
                if (
                    isinstance(run, _Files)
                    and isinstance(last, _Files)
                    and run.prefix == last.prefix
                ):
                    last.items.extend(run.items)
                else:
                    runs.append(run)
    except OSError as error:
        raise MailfilterError(describe(error)) from error
    return _grouped(runs, size)


def _grouped(runs: list[_Run], size: int) -> list[Batch]:
    parts, count = [], 0
    for run in runs:
        start = 0
        while start < len(run.items):
            part = _part(run, start, start + size - count % size)
            parts.append((count // size, part))
            start += len(part.items)
            count += len(part.items)
    return [Batch([part for _, part in some]) for _, some in groupby(parts, lambda pair: pair[0])]


def _runs_at(path: str) -> Iterator[_Run]:
    if path == "-":
        yield _stream(path, 0)
        return
    mode = os.stat(path).st_mode
    if stat.S_ISDIR(mode):
        yield from _folders(path)
    elif not stat.S_ISREG(mode):
        with open(path, "rb") as pipe:
            yield _stream(path, pipe.fileno())
    elif path.endswith(".eml") or not _starts_as_mbox(path):
        cut = path.rfind("/") + 1
        yield _Files(path[:cut], [path[cut:]])
    else:
        yield _mbox(path)


def _starts_as_mbox(path: str) -> bool:
    try:
        with Place(path).opened() as descriptor:
            start = read_start(descriptor, path, HEAD_BYTES)
    except (OSError, MailfilterError):  # It is reported in its turn, and the others are judged.
        return False
    check_line_ends(path, start)
    return is_mbox(start) or (not start and path.endswith(".mbox"))


def _folders(path: str) -> Iterator[_Run]:
    # Imported here, so that one message on standard input does not wait for them.
    from mailfilter.mailboxes.discovery import discover
    from mailfilter.mailboxes.loose import LooseFolder
    from mailfilter.mailboxes.maildir import PARTS, MaildirFolder

    for found in discover(Place(path.rstrip("/") or path), documents=True):
        folder = found.folder
        if isinstance(folder, LooseFolder):
            yield _Files(folder.place.below("").path, folder.names)
        elif isinstance(folder, MaildirFolder):
            for part in reversed(PARTS):  # Older mail first.
                prefix = folder.place.below(part, "").path
                if os.path.isdir(prefix):
                    with os.scandir(prefix) as entries:
                        names = [e.name for e in entries if e.is_file() and e.name[0] != "."]
                    yield _Files(prefix, sorted(names))
        else:
            yield _mbox(folder.place.path)


def _mbox(path: str) -> _Run:
    with Place(path).opened() as descriptor:
        if os.pread(descriptor, 16, 0).startswith(MAGIC):
            copy = expanded(descriptor, path)
            return _scanned(path, copy, copy.fileno())
        return _scanned(path, None, descriptor)


def _scanned(name: str, copy: IO[bytes] | None, descriptor: int) -> _Run:
    check_line_ends(name, os.pread(descriptor, HEAD_BYTES, 0))
    found = spans(descriptor)
    return _Spans(name, copy, found, range(len(found)))


def _stream(name: str, descriptor: int) -> _Run:
    """A pipe is read to its end, whatever we need of it, so that its writer does not fail."""
    with open(descriptor, "rb", closefd=False) as pipe:
        start = pipe.read(_PIECE)
        check_line_ends(name, start)
        is_whole = len(start) < _PIECE
        if not start.startswith(MAGIC):
            if not is_mbox(start):
                start += pipe.read(0 if is_whole else 15 * _PIECE)
                while not is_whole and pipe.read(_PIECE):
                    pass
                return _Held(name, [start])
            if is_whole and b"\nFrom " not in start:
                return _Held(name, [unwrap(start.lstrip(), None)])
        import shutil
        import tempfile

        copy: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        copy.write(start)
        shutil.copyfileobj(pipe, copy, _PIECE)
        copy.flush()
    if start.startswith(MAGIC):
        with copy as compressed:
            copy = expanded(compressed.fileno(), name)
        start = os.pread(copy.fileno(), HEAD_BYTES, 0)
        check_line_ends(name, start)
        if not is_mbox(start):
            with copy:
                copy.seek(0)
                return _Held(name, [copy.read(MAX_MESSAGE_BYTES)])
    return _scanned(name, copy, copy.fileno())
