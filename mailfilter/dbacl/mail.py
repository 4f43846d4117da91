"""Tasks for -T email, where a file is one message or an mbox, and may be compressed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from mailfilter.dbacl.formats import read_mail
from mailfilter.dbacl.inputs import Passage, Passages, Source, Task
from mailfilter.dbacl.running import warn
from mailfilter.dbacl.settings import Format
from mailfilter.mailboxes.files import Place, read_files
from mailfilter.message.document import ANALYSED_BYTES

if TYPE_CHECKING:
    from mailfilter.mailboxes.batches import Batch

_Messages = Iterator[tuple[int, bytes]]  # Each with the number of its source.

_TASK_MESSAGES = 256


def _batches(source: Source) -> "list[Batch]":
    from mailfilter.mailboxes.batches import batches

    return batches([source.path], _TASK_MESSAGES)


def _in_batches(number: int, batches: "Iterable[Batch]") -> _Messages:
    is_empty = True
    for batch in batches:
        for _, raw in batch.read(ANALYSED_BYTES):
            if isinstance(raw, Exception):
                raise raw
            is_empty = False
            yield number, raw
    if is_empty:
        yield number, b""


def _may_be_several(raw: bytes) -> bool:
    if b"From " not in raw[:128]:
        return False
    # The last test is for the message in which some programs keep a folder's internal data.
    return len(raw) == ANALYSED_BYTES or b"\nFrom " in raw or b"FOLDER INTERNAL" in raw[:1024]


def _in_files(sources: Sequence[tuple[int, Source]]) -> _Messages:
    for prefix, group in groupby(sources, lambda each: each[1].path[: each[1].path.rfind("/") + 1]):
        some = list(group)
        names = [source.path[len(prefix) :] for _, source in some]
        contents = read_files(Place(prefix or "."), names, ANALYSED_BYTES)
        for (number, source), raw in zip(some, contents, strict=True):
            if isinstance(raw, Exception):
                raise raw
            if raw is None:
                continue
            if _may_be_several(raw) and not prefix.endswith(("/cur/", "/new/")):
                yield from _in_batches(number, _batches(source))
            else:
                yield number, raw


def _task(messages: Callable[[], _Messages], form: Format) -> Task:
    def passage(message: tuple[int, bytes]) -> Passage:
        return Passage(message[0], *read_mail(message[1], form.extras))

    def passed_over(message: tuple[int, bytes]) -> Passage:
        warn("a message crashed the parser, and was passed over")
        return Passage(message[0], b"")

    def read_warily() -> Passages:
        from mailfilter.parallel import parallel_map

        return parallel_map(passage, list(messages()), rescue=passed_over, workers=1)

    return Task(lambda: map(passage, messages()), read_warily=read_warily)


def files_task(sources: Sequence[tuple[int, Source]], form: Format) -> Task:
    """For small files."""
    return _task(partial(_in_files, sources), form)


def mailbox_tasks(number: int, source: Source, form: Format) -> list[Task]:
    """For a large file or a pipe."""
    shares = [[batch] for batch in _batches(source)] or [[]]
    return [_task(partial(_in_batches, number, share), form) for share in shares]
