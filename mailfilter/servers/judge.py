"""A process that gives verdicts, and that may hang, crash or run out of memory without harm.

Parsers in native code cannot be interrupted, so the kernel ends a judge whose time is up. A judge
holds no client's connection and writes no mail.
"""

import asyncio
import gc
import os
import pickle
import resource
import signal
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from mailfilter.config.site import Config
from mailfilter.errors import describe
from mailfilter.servers import log
from mailfilter.servers.directory import Directory
from mailfilter.sorting.sorter import Sorter
from mailfilter.sorting.verdict import Verdict

Case = tuple[bytes, Sequence[str], bool]
"""A message, its recipients' addresses, and whether we store it ourselves."""
Verdicts = list[Verdict | None]

_LENGTH = struct.Struct("<I")
_GRACE_SECONDS = 1  # For a judge that has not even started its clock.
_MEMORY = 1 << 30  # Beyond what it starts with. Mapped models don't count.


class Judge:
    """The worker's handle on the process. It is started when first needed, and after a failure."""

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter | None = None

    def __init__(self, config: Config, niceness: int = 0) -> None:
        self._config = config
        self._niceness = niceness
        self._pid = 0

    async def start(self) -> asyncio.StreamWriter:
        """Start the process, unless it runs. Raises `OSError`."""
        if self._writer and not self._reader.at_eof():
            return self._writer
        self.stop()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._pid = os.fork() or _run(self._config, theirs, self._niceness)
            self._reader, self._writer = await asyncio.open_unix_connection(sock=ours.dup())
        return self._writer

    async def ask(self, cases: Sequence[Case], seconds: float) -> list[Verdicts] | None:
        """The verdicts, or None if the judge died or ran out of time."""
        try:
            async with asyncio.timeout(seconds + _GRACE_SECONDS):
                (await self.start()).writelines(_framed((cases, seconds)))
                (length,) = _LENGTH.unpack(await self._reader.readexactly(_LENGTH.size))
                verdicts: list[Verdicts] = pickle.loads(await self._reader.readexactly(length))
        except Exception:
            self.stop()
            return None
        return verdicts

    def stop(self) -> None:
        """End the process."""
        if self._writer:
            self._writer.transport.abort()
            self._writer = None
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
            self._pid = 0


def _framed(value: object) -> tuple[bytes, bytes]:
    data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(data)), data


def _run(config: Config, link: socket.socket, niceness: int) -> NoReturn:
    try:
        _detach(link.fileno(), niceness)
        _answer(config, link)
    except ConnectionError:
        pass  # The worker has gone.
    except Exception as error:
        log.warning(f"the analysis failed: {describe(error)}")
    finally:
        os._exit(0)


def _detach(link: int, niceness: int) -> None:
    gc.freeze()  # The worker's objects must never be finalised here.
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # It ends when the worker does.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    os.closerange(3, link)
    os.closerange(link + 1, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold mail.
        with open("/proc/self/statm") as sizes:
            limit = int(sizes.read().split()[5]) * resource.getpagesize() + _MEMORY
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        os.nice(niceness)


def _answer(config: Config, link: socket.socket) -> None:
    signal.setitimer(signal.ITIMER_REAL, config.daemon.analysis_timeout)
    directory = Directory(config)
    kinds = {config.lmtp.next_hop is None} if config.lmtp else set()
    if config.smtp or config.milter:
        kinds.add(False)
    sorters = {stores: Sorter(config, stores=stores) for stores in kinds}
    signal.setitimer(signal.ITIMER_REAL, 0)
    requests = link.makefile("rb", 1 << 16)
    while length := requests.read(_LENGTH.size):
        cases, seconds = pickle.loads(requests.read(*_LENGTH.unpack(length)))
        signal.setitimer(signal.ITIMER_REAL, seconds)
        verdicts = _judge(cases, sorters, directory)
        signal.setitimer(signal.ITIMER_REAL, 0)
        link.sendall(b"".join(_framed(verdicts)))


def _judge(cases: list[Case], sorters: dict[bool, Sorter], directory: Directory) -> list[Verdicts]:
    found = [[directory.find(address) for address in addresses] for _, addresses, _ in cases]
    results: list[Verdicts] = [[] for _ in cases]
    for stores, sorter in sorters.items():
        chosen = [index for index, case in enumerate(cases) if case[2] == stores]
        jobs = [(cases[index][0], list(filter(None, found[index]))) for index in chosen]
        for index, verdicts in zip(chosen, sorter.judge_many(jobs) if jobs else [], strict=True):
            each = iter(verdicts)
            results[index] = [next(each) if recipient else None for recipient in found[index]]
    return results
