"""The FILE arguments, as tasks that any process can turn into passages of text.

A directory stands for its files, and a Maildir for its messages. Neither includes its subfolders.
Large files are shared out among the cores; a pipe is read as its lines arrive.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import BinaryIO, NamedTuple, TypeVar

from mailfilter.dbacl.settings import Format
from mailfilter.errors import MailfilterError

Result = TypeVar("Result")

STDIN = "-"
BLOCK_BYTES = 1 << 19  # The arrays made from this much text stay in the processor's cache.
_TASK_BLOCKS = 8
TASK_BYTES = _TASK_BLOCKS * BLOCK_BYTES
_TASK_FILES = 256
_FEW_FILES = 1000  # A directory with more holds small files, whose sizes aren't worth asking for.
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


class Source(NamedTuple):
    """One input file."""

    path: str
    size: int | None
    """None for a pipe or a terminal, and 0 where it is not known."""

    @property
    def name(self) -> str:
        return "stdin" if self.path == STDIN else self.path

    def open(self) -> BinaryIO:
        return open(0, "rb", closefd=False) if self.path == STDIN else open(self.path, "rb")


class Passage(NamedTuple):
    """A whole message, or some whole lines of a text."""

    source: int
    body: bytes
    headers: bytes = b""


Passages = Iterator[Passage]


class Task(NamedTuple):
    read: Callable[[], Passages]
    is_stream: bool = False
    """Whether it must be read by the main process, with each passage dealt with at once."""
    read_warily: Callable[[], Passages] | None = None
    """A slow way that outlives a parser's crash."""


def _directory(path: str, only_mail: bool) -> list[Source]:
    parts = [os.path.join(path, part, "") for part in ("cur", "new")]
    maildir = [part for part in parts if os.path.isdir(part)]
    paths = []
    for prefix in maildir or [os.path.join(path, "")]:
        with os.scandir(prefix) as entries:
            names = sorted(entry.name for entry in entries if entry.is_file())
        if only_mail and not maildir:
            from mailfilter.mailboxes.files import Place
            from mailfilter.mailboxes.sniffing import sort_files

            messages, mboxes = sort_files(Place(path), names)
            names = messages + mboxes
        paths += [prefix + name for name in names if name[0] != "."]
    if maildir or len(paths) > _FEW_FILES:
        return [Source(each, 0) for each in paths]
    return [Source(each, os.path.getsize(each)) for each in paths]


def list_sources(paths: Sequence[str], only_mail: bool = False) -> list[Source]:
    """With `only_mail`, the index files that mail programs keep in a directory are left out."""
    found = []
    for path in paths or [STDIN]:
        status = os.stat(0 if path == STDIN else path)
        if stat.S_ISDIR(status.st_mode):
            found += _directory(path, only_mail)
        elif stat.S_ISREG(status.st_mode) and not (path == STDIN and os.lseek(0, 0, os.SEEK_CUR)):
            found.append(Source(path, status.st_size))
        else:
            found.append(Source(path, None))
    return found


def _as_they_arrive(descriptor: int, data: bytes) -> Iterator[bytes]:
    import fcntl

    with suppress(AttributeError, OSError):  # On Linux, let a fast writer fill a whole block.
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, BLOCK_BYTES)
    waiting: list[bytes] = []
    while data:
        if end := data.rfind(b"\n") + 1:
            yield b"".join([*waiting, data[:end]])
            waiting = []
        waiting.append(data[end:])
        data = os.read(descriptor, BLOCK_BYTES)
    if rest := b"".join(waiting):
        yield rest


def blocks(source: Source, eager: bool = False) -> Iterator[bytes]:
    """Whole lines: a block's worth at a time, or if `eager`, as soon as they can be had."""
    with source.open() as file:
        data = os.read(file.fileno(), BLOCK_BYTES) if eager else file.read(BLOCK_BYTES)
        if data.startswith(_UTF16_MARKS):  # Its lines cannot be told apart until it is decoded.
            from mailfilter.message.charsets import to_utf8

            yield to_utf8(data + file.read())
        elif eager:
            yield from _as_they_arrive(file.fileno(), data)
        else:
            while data:
                yield data + file.readline()
                data = file.read(BLOCK_BYTES)


def _stretch(number: int, source: Source, start: int, length: int) -> Passages:
    """The lines that start within `length` bytes, a number of whole blocks, of `start`."""
    import mmap

    with source.open() as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        edges = range(start, start + length + 1, BLOCK_BYTES)
        at = start and (data.find(b"\n", start - 1, edges[-1]) + 1 or len(data))
        for edge in edges[1:]:
            if at < min(edge, len(data)):
                end = data.find(b"\n", edge - 1) + 1 or len(data)
                yield Passage(number, data[at:end])
                at = end


def _texts(sources: Iterable[tuple[int, Source]], form: Format, eager: bool = False) -> Passages:
    for number, source in sources:
        if form.kind == "text":
            is_empty = True
            for block in blocks(source, eager):
                is_empty = False
                yield Passage(number, block)
            if is_empty:
                yield Passage(number, b"")
        else:
            from mailfilter.dbacl.extras import read_markup

            with source.open() as file:
                yield Passage(number, read_markup(file.read(), form.extras))


def _is_utf16(source: Source) -> bool:
    with source.open() as file:
        return os.pread(file.fileno(), 2, 0) in _UTF16_MARKS


def _small_files(sources: Sequence[tuple[int, Source]]) -> Iterator[list[tuple[int, Source]]]:
    some, size = [], 0
    for numbered in sources:
        some.append(numbered)
        size += numbered[1].size or 0
        if len(some) == _TASK_FILES or size >= TASK_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some


def list_tasks(sources: Sequence[Source], form: Format, eager: bool = False) -> list[Task]:
    """Every source that still exists gives at least one passage, in order."""
    if form.kind == "email":
        from mailfilter.dbacl import mail

    def stands_alone(numbered: tuple[int, Source]) -> bool:
        path, size = numbered[1]
        return size is None or size > 2 * BLOCK_BYTES or path == STDIN

    tasks = []
    for alone, group in groupby(enumerate(sources), stands_alone):
        if not alone:
            for some in _small_files(list(group)):
                is_mail = form.kind == "email"
                tasks.append(
                    mail.files_task(some, form) if is_mail else Task(partial(_texts, some, form))
                )
            continue
        for number, source in group:
            if form.kind == "email":
                tasks += mail.mailbox_tasks(number, source, form)
            elif form.kind == "text" and source.size and not _is_utf16(source):
                length = min(source.size // TASK_BYTES + 1, _TASK_BLOCKS) * BLOCK_BYTES
                starts = range(0, source.size, length)
                tasks += [Task(partial(_stretch, number, source, at, length)) for at in starts]
            else:
                tasks.append(Task(partial(_texts, [(number, source)], form, eager), is_stream=True))
    return tasks


def _bundles(passages: Passages) -> Iterator[list[Passage]]:
    bundle, size = [], 0
    for passage in passages:
        bundle.append(passage)
        size += len(passage.body) + len(passage.headers)
        if size >= BLOCK_BYTES // 2:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle


def process(
    tasks: Sequence[Task], work: Callable[[Iterator[list[Passage]]], Iterable[Result]]
) -> Iterator[Result]:
    """The results of `work` on each task's passages, which it gets in bundles, in order."""

    def whole(task: Task) -> list[Result]:
        return list(work(_bundles(task.read())))

    for is_stream, group in groupby(tasks, lambda task: task.is_stream):
        some = list(group)
        if is_stream:
            for task in some:
                yield from work([passage] for passage in task.read())
        elif len(some) == 1:
            yield from work(_bundles(some[0].read()))
        else:
            from mailfilter.parallel import parallel_map

            for results in parallel_map(whole, some, rescue=partial(_rescue, whole)):
                yield from results


def _rescue(whole: Callable[[Task], Result], task: Task) -> Result:
    if task.read_warily is None:
        raise MailfilterError("a worker process was killed, perhaps for lack of memory")
    return whole(Task(task.read_warily))
