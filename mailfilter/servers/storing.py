"""LMTP's transaction when we store the mail ourselves.

Threads do the writing. Small messages for Maildirs that are ready together are written together,
and wait for the disk once. A user with a locked mbox occupies one thread, and holds up nobody else.
"""

import asyncio
import os
from contextlib import suppress
from functools import lru_cache
from queue import SimpleQueue
from threading import Thread

from mailfilter.errors import MailfilterError, describe
from mailfilter.mailboxes.quota import OverQuota
from mailfilter.servers.services import Services
from mailfilter.servers.transaction import Content, Origin, Outcome
from mailfilter.servers.wire import Path
from mailfilter.sorting.delivery import Parcel, Stored, store_all
from mailfilter.sorting.users import NoMailbox, NoSuchUser, Recipient, User

_THREADS = 32
_BATCH = 32  # Each message of a batch holds a file descriptor.

_Queue = tuple[User, bool]  # Large messages have queues of their own.
_Batch = list[tuple[User, Parcel, asyncio.Future[Stored]]]


@lru_cache(maxsize=4096)
def _takes_no_locks(user: User) -> bool:
    return user.inbox is None and os.path.isdir(f"{user.mailbox}/cur")


class Writers:
    """One worker's threads, and the messages that wait for them."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[_Batch, bool]] = SimpleQueue()
        self._threads = self._free = 0
        self._queues: dict[_Queue, _Batch] = {}
        self._ready: list[_Queue] = []
        self._add_thread()

    def store(self, user: User, parcel: Parcel) -> asyncio.Future[Stored]:
        """Store a message."""
        result = self._loop.create_future()
        queue = user, bool(parcel.rest)
        if queue not in self._queues:
            self._queues[queue] = []
            self._schedule(queue)
        self._queues[queue].append((user, parcel, result))
        return result

    def _schedule(self, queue: _Queue) -> None:
        if not self._ready:
            self._loop.call_soon(self._dispatch)
        self._ready.append(queue)

    def _dispatch(self) -> None:
        ready, self._ready = self._ready, []
        shared: _Batch = []
        for queue in ready:
            user, large = queue
            batch, self._queues[queue] = self._queues[queue][:_BATCH], self._queues[queue][_BATCH:]
            if large or not _takes_no_locks(user):
                self._start(batch, large)
            elif len(shared := shared + batch) >= _BATCH:
                self._start(shared, large)
                shared = []
        if shared:
            self._start(shared, False)

    def _start(self, batch: _Batch, large: bool) -> None:
        self._jobs.put((batch, large))
        self._free -= 1
        if self._free < 0 and self._threads < _THREADS:
            with suppress(RuntimeError):  # Then it waits for one of those that we have.
                self._add_thread()

    def _add_thread(self) -> None:
        Thread(target=self._write, daemon=True).start()
        self._threads += 1
        self._free += 1

    def _write(self) -> None:
        while True:
            batch, large = self._jobs.get()
            results = store_all([(user, parcel) for user, parcel, _ in batch])
            self._loop.call_soon_threadsafe(self._finish, batch, large, results)
            del batch, results  # An idle thread holds no mail.

    def _finish(self, batch: _Batch, large: bool, results: list[Stored]) -> None:
        self._free += 1
        for (_, _, result), stored in zip(batch, results, strict=True):
            result.set_result(stored)
        for queue in {(user, large) for user, _, _ in batch}:
            if self._queues[queue]:
                self._schedule(queue)
            else:
                del self._queues[queue]


class Storing:
    """A `Transaction`."""

    def __init__(self, services: Services, writers: Writers, origin: Origin) -> None:
        self._services = services
        self._writers = writers
        self._origin = origin
        self._recipients: list[tuple[str, Recipient]] = []

    async def add(self, recipient: Path) -> Outcome:
        try:
            found = self._services.directory.for_delivery(recipient.address)
        except (MailfilterError, OSError) as error:
            return _failure(error)
        self._recipients.append((recipient.address, found))
        return Outcome("250 2.1.5 Ok")

    async def deliver(self, content: Content) -> list[Outcome]:
        judging, sender = self._services.judging, self._origin.sender.address
        verdicts = await judging.judge(content.head, dict(self._recipients), stores=True)
        copies = {}  # Two spellings of one address get one copy.
        for address, recipient in self._recipients:
            if recipient not in copies:
                parcel = Parcel(content.head, verdicts.get(address), sender, address, content.rest)
                copies[recipient] = self._writers.store(recipient.user, parcel)
        return [self._outcome(await copies[recipient]) for _, recipient in self._recipients]

    def close(self) -> None:
        pass

    def _outcome(self, stored: Stored) -> Outcome:
        if isinstance(stored, Exception):
            return _failure(stored)
        return Outcome(f"250 2.0.0 Stored as {self._origin.id}", stored)


def _failure(error: Exception) -> Outcome:
    reply = "451 4.3.0 The message could not be stored, try again later"
    if isinstance(error, NoSuchUser):
        reply = "550 5.1.1 No such user"
    elif isinstance(error, NoMailbox):
        reply = "450 4.2.0 The mailbox is not available"
    elif isinstance(error, OverQuota):
        reply = "452 4.2.2 The mailbox is full"
    return Outcome(reply, cause=describe(error))
