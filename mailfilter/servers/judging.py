"""Verdicts for a worker's messages, such that no message holds the others up for long.

Ordinary messages go in batches to one judge, which gets little time. Large messages, and those of
a batch that failed, go one by one to the slow judges. What fails there stays unjudged.
"""

import asyncio
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from mailfilter.config.site import Config
from mailfilter.message.document import ANALYSED_BYTES
from mailfilter.servers.judge import Case, Judge, Verdicts
from mailfilter.servers.metrics import Row
from mailfilter.sorting.users import Recipient
from mailfilter.sorting.verdict import Verdict, unjudged

_BATCH = 32
_ENOUGH = 8
_GATHER_SECONDS = 0.002
_QUICK_BYTES = 256 << 10
_QUICK_SECONDS = 1  # A hundred times what a full batch of ordinary mail takes.
_SLOW_JUDGES = 3
_SLOW_NICENESS = 10
_SLOW_IDLE_SECONDS = 60


class _Job(NamedTuple):
    case: Case
    verdicts: asyncio.Future[Verdicts]


class Judging:
    """One worker's judges."""

    def __init__(self, config: Config, counts: Row) -> None:
        self._loop = asyncio.get_running_loop()
        self._seconds = config.daemon.analysis_timeout
        self._counts = counts
        self._quick = Judge(config)
        self._waiting: deque[_Job] = deque()
        self._arrival = asyncio.Event()
        self._batches: asyncio.Task[None] | None = None
        self._slow = [Judge(config, _SLOW_NICENESS) for _ in range(_SLOW_JUDGES)]
        self._free: asyncio.LifoQueue[Judge] = asyncio.LifoQueue()
        self._retirements: dict[Judge, asyncio.TimerHandle] = {}
        for judge in self._slow:
            self._free.put_nowait(judge)

    async def start(self) -> None:
        """Have a judge ready for the first message."""
        await self._quick.start()

    def stop(self) -> None:
        """End all judges."""
        for judge in (self._quick, *self._slow):
            judge.stop()

    async def judge(
        self, raw: bytes, recipients: Mapping[str, Recipient | None], *, stores: bool
    ) -> dict[str, Verdict | None]:
        """A verdict for each address whose user's mode is not "off"."""
        addresses = [
            address
            for address, recipient in recipients.items()
            if recipient and recipient.user.sorting.mode != "off"
        ]
        if not addresses:
            return {}
        case = raw[:ANALYSED_BYTES], addresses, stores
        verdicts = []
        if len(raw) <= _QUICK_BYTES:
            job = _Job(case, self._loop.create_future())
            self._waiting.append(job)
            self._arrival.set()
            self._batches = self._batches or self._loop.create_task(self._judge_batches())
            verdicts = await job.verdicts
        return dict(zip(addresses, verdicts or await self._judge_slowly(case), strict=True))

    async def _judge_batches(self) -> None:
        while self._waiting:
            await self._gather()
            jobs = [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
            seconds = min(self._seconds, _QUICK_SECONDS)
            results = await self._quick.ask([job.case for job in jobs], seconds)
            for index, job in enumerate(jobs):
                job.verdicts.set_result(results[index] if results else [])
        self._batches = None

    async def _gather(self) -> None:
        """Give the other connections a moment to join the batch: four cost as much as two alone."""
        deadline = self._loop.time() + _GATHER_SECONDS
        timer = self._loop.call_at(deadline, self._arrival.set)
        while len(self._waiting) < min(self._counts["connections"], _ENOUGH):
            if self._loop.time() >= deadline - 1e-4:
                break
            self._arrival.clear()
            await self._arrival.wait()
        timer.cancel()

    async def _judge_slowly(self, case: Case) -> Verdicts:
        try:
            async with asyncio.timeout(self._seconds):
                judge = await self._free.get()
        except TimeoutError:
            return self._give_up(case, "the analysis is busy with other messages")
        if retirement := self._retirements.pop(judge, None):
            retirement.cancel()
        try:
            results = await judge.ask([case], self._seconds)
        finally:
            self._retirements[judge] = self._loop.call_later(_SLOW_IDLE_SECONDS, judge.stop)
            self._free.put_nowait(judge)
        if results is None:
            return self._give_up(case, f"the analysis crashed or took over {self._seconds:g} s")
        return results[0]

    def _give_up(self, case: Case, reason: str) -> Verdicts:
        self._counts.add("analysis_failures_total")
        return [unjudged(reason)] * len(case[1])
