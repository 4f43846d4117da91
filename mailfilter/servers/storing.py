"""LMTP's transaction when we store the mail ourselves.

Threads do the writing, so a slow disk or a locked mbox holds up only its own user. Messages that
arrive for a user while another is being written share the next sync.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from mailfilter.errors import MailfilterError, describe
from mailfilter.mailboxes.quota import OverQuota
from mailfilter.servers.services import Services
from mailfilter.servers.transaction import Content, Origin, Outcome
from mailfilter.servers.wire import Path
from mailfilter.sorting.delivery import Parcel, Stored, store
from mailfilter.sorting.users import NoMailbox, NoSuchUser, Recipient, User

_THREADS = 16
_BATCH = 32  # Each message of a batch holds a file descriptor.

_Queue = tuple[User, bool]  # Large messages have queues of their own.
_Waiting = list[tuple[Parcel, asyncio.Future[Stored]]]


class Writers:
    """One worker's threads, and the messages that wait for them."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._threads = {large: ThreadPoolExecutor(_THREADS) for large in (False, True)}
        self._queues: dict[_Queue, _Waiting] = {}

    def store(self, user: User, parcel: Parcel) -> asyncio.Future[Stored]:
        """Store a message."""
        result = self._loop.create_future()
        queue = user, bool(parcel.rest)
        if queue not in self._queues:
            self._queues[queue] = []
            self._loop.call_soon(self._start, queue)
        self._queues[queue].append((parcel, result))
        return result

    def _start(self, queue: _Queue) -> None:
        user, large = queue
        batch, self._queues[queue] = self._queues[queue][:_BATCH], self._queues[queue][_BATCH:]
        parcels = [parcel for parcel, _ in batch]
        try:
            written = self._loop.run_in_executor(self._threads[large], store, user, parcels)
        except RuntimeError as error:  # No thread could be started.
            written = self._loop.create_future()
            written.set_result([error] * len(batch))
        written.add_done_callback(partial(self._finish, queue, batch))

    def _finish(
        self, queue: _Queue, batch: _Waiting, written: asyncio.Future[list[Stored]]
    ) -> None:
        for (_, result), stored in zip(batch, written.result(), strict=True):
            result.set_result(stored)
        if self._queues[queue]:
            self._start(queue)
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
