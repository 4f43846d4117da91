"""An ordered map over all cores that outlives a task which kills or hangs its process.

Workers are forked, so the function and the tasks need not be picklable; results and errors must.
"""

import fcntl
import os
import pickle
import select
import signal
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, NoReturn, TypeVar

from mailfilter.errors import MailfilterError

Task = TypeVar("Task")
Result = TypeVar("Result")

_NUMBER = struct.Struct("<Q")
_AHEAD = 16  # Tasks a worker may be ahead of the consumer, which bounds the results held.
_QUEUED = 2  # With one task waiting, a worker never idles while we read its last result.


def cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, where it would map and clear new ones for every batch.

    Its limit for that rises to the largest block that has been freed. This one is never touched.
    """
    bytes(30 << 20)


class _Worker(Generic[Task, Result]):
    def __init__(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> None:
        (requests, self._requests), (self._replies, replies) = os.pipe(), os.pipe()
        with suppress(AttributeError, OSError):  # With room for a whole result, it need not wait.
            fcntl.fcntl(replies, fcntl.F_SETPIPE_SZ, 1 << 20)
        self.pid = os.fork()
        for end in (requests, replies) if self.pid else (self._requests, self._replies):
            os.close(end)
        if not self.pid:
            self._serve(function, tasks, requests, replies)
        self.queue: list[int] = []
        self.since = time.monotonic()

    @staticmethod
    def _serve(
        function: Callable[[Task], Result], tasks: Sequence[Task], requests: int, link: int
    ) -> NoReturn:
        try:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            keep_freed_memory()
            with open(link, "wb") as replies:
                while request := os.read(requests, _NUMBER.size):
                    outcome: tuple[Any, Exception | None]
                    try:
                        outcome = function(tasks[_NUMBER.unpack(request)[0]]), None
                    except Exception as error:
                        outcome = None, error
                    reply = pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL)
                    replies.writelines((_NUMBER.pack(len(reply)), reply))
                    replies.flush()
        finally:
            os._exit(0)

    def fileno(self) -> int:
        return self._replies

    def give(self, index: int) -> None:
        if not self.queue:
            self.since = time.monotonic()
        self.queue.append(index)
        try:
            os.write(self._requests, _NUMBER.pack(index))
        except OSError:
            return  # It has died, as `take` will find.

    def _receive(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := os.readv(self._replies, [rest])):
                raise ConnectionError
            rest = rest[count:]
        return data

    def take(self) -> tuple[Result, Exception | None] | None:
        """The outcome of the first task in the queue, or None if the worker has died."""
        try:
            reply = self._receive(_NUMBER.unpack(self._receive(_NUMBER.size))[0])
        except OSError:
            return None
        self.since = time.monotonic()
        outcome: tuple[Result, Exception | None] = pickle.loads(reply)
        return outcome

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self._requests)
        os.close(self._replies)


def _fail(task: object) -> NoReturn:
    raise MailfilterError("a worker process crashed, hung or ran out of memory")


def parallel_map(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    rescue: Callable[[Task], Result] = _fail,
    timeout: float | None = None,
    workers: int | None = None,
    reuse: bool = True,
) -> Iterator[Result]:
    """Yield `function(task)` for each task, in order. An exception is raised in its turn.

    If a task kills its worker or takes over `timeout` seconds, `rescue(task)` runs in this process
    and gives the result. Without `reuse`, each task has a process of its own.
    """
    size = min(workers or cores(), len(tasks))
    pool: list[_Worker[Task, Result]] = []
    waiting = list(range(len(tasks)))[::-1]
    finished: dict[int, tuple[Result, Exception | None] | None] = {}
    try:
        for wanted in range(len(tasks)):
            while wanted not in finished:
                while waiting and len(pool) < size:
                    pool.append(_Worker(function, tasks))
                while waiting and waiting[-1] < wanted + _AHEAD * size:
                    idlest = min(pool, key=lambda worker: len(worker.queue))
                    if len(idlest.queue) >= (_QUEUED if reuse and len(waiting) > size else 1):
                        break
                    idlest.give(waiting.pop())
                busy = [worker for worker in pool if worker.queue]
                ready = select.select(busy, [], [], timeout and timeout / 4)[0]
                for worker in busy:
                    if worker in ready:
                        outcome = worker.take()
                    elif timeout and time.monotonic() - worker.since > timeout:
                        outcome = None
                    else:
                        continue
                    finished[worker.queue.pop(0)] = outcome
                    if outcome is None or not reuse:
                        pool.remove(worker)
                        worker.stop()
                        waiting = sorted(waiting + worker.queue, reverse=True)
            result, error = finished.pop(wanted) or (rescue(tasks[wanted]), None)
            if error:
                raise error
            yield result
    finally:
        for worker in pool:
            worker.stop()
