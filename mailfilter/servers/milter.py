"""The milter: removes forged headers from every message, and adds ours where that is safe.

All recipients share one set of headers, so a verdict is added only if they are all the same local
user. It never rejects mail, and keeps no more of a message than the analysis reads.
"""

import asyncio
import socket
from collections import deque
from contextlib import suppress
from typing import cast

from mailfilter.message.document import ANALYSED_BYTES
from mailfilter.message.splicing import PREFIX, encode_value, strip_ours, tagged_value
from mailfilter.servers import log
from mailfilter.servers import milter_wire as wire
from mailfilter.servers.services import Services
from mailfilter.servers.transaction import Origin, Outcome
from mailfilter.servers.wire import Path
from mailfilter.sorting.delivery import subject_tag
from mailfilter.sorting.verdict import Verdict

_ACTIONS = wire.ADD_HEADERS | wire.CHANGE_HEADERS
_STEPS = wire.SKIPPED | wire.LEADING_SPACE | sum(wire.NO_REPLY.values())
_IDLE_SECONDS = 7210  # libmilter's. The MTA is silent for as long as its own client is slow.
_QUICK_ACK = getattr(socket, "TCP_QUICKACK", None)


class _Message:
    def __init__(self, sender: str) -> None:
        self.sender = sender
        self.recipients: list[str] = []
        self.head: list[bytes] = []
        self.body: list[bytes] = []
        self.size = 0
        self.occurrences: dict[bytes, int] = {}
        self.removals: list[bytes] = []
        self.subject: tuple[bytes, bytes] | None = None

    def add_header(self, name: bytes, value: bytes, space: bytes) -> None:
        key = name.lower()
        self.occurrences[key] = occurrence = self.occurrences.get(key, 0) + 1
        line = b"%b:%b%b\n" % (name, space, value)
        if PREFIX in line.lower() and (clean := strip_ours(line)) != line:
            line, value = clean, clean[len(name) + 1 + len(space) : -1]
            self.removals.append(wire.change_header(name, occurrence, value))
        if key == b"subject" and occurrence == 1:
            self.subject = name, value
        if self.size < ANALYSED_BYTES:
            self.head.append(line)
        self.size += len(name) + len(value) + 3

    def add_body(self, chunk: bytes) -> None:
        if self.size < ANALYSED_BYTES:
            self.body.append(chunk)
        self.size += len(chunk)


class Milter(asyncio.Protocol):
    """One connection from the MTA."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._loop = asyncio.get_running_loop()
        self._decoder = wire.PacketDecoder()
        self._packets: deque[tuple[bytes, bytes]] = deque()
        self._version = self._steps = 0
        self._message: _Message | None = None
        self._queue_id: dict[str, str] = {}
        self._ending: asyncio.Task[None] | None = None
        self._finishing = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._socket = transport.get_extra_info("socket")
        self._timer = self._loop.call_later(_IDLE_SECONDS, self._transport.abort)
        self._services.opened(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        self._services.closed(self)

    def finish(self, reloading: bool) -> None:
        # The MTA does not reconnect within an SMTP session, so a reload lets that run its course.
        self._finishing = not reloading
        self._work()

    def pause_writing(self) -> None:
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        try:
            self._packets += self._decoder.feed(data)
        except wire.ProtocolError as error:
            self._give_up(error)
        if self._ending:
            self._transport.pause_reading()
        self._work()
        if _QUICK_ACK and not self._ending and self._socket.family != socket.AF_UNIX:
            # With no reply to carry it, a delayed ACK would hold the next packet up for 40 ms.
            with suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)

    def _work(self) -> None:
        try:
            while self._packets and not (self._ending or self._transport.is_closing()):
                self._handle(*self._packets.popleft())
        except wire.ProtocolError as error:
            self._give_up(error)
        if self._finishing and not (self._message or self._ending):
            self._transport.close()

    def _give_up(self, error: wire.ProtocolError) -> None:
        log.warning(f"milter: closing a connection after {error}")
        self._transport.abort()

    def _handle(self, command: bytes, data: bytes) -> None:
        if command == wire.NEGOTIATE:
            self._negotiate(*wire.parse_options(data))
        elif not self._version:
            raise wire.ProtocolError("a command that came before the negotiation")
        elif command in wire.NO_REPLY:
            self._collect(command, data)
            if not self._steps & wire.NO_REPLY[command]:
                self._transport.write(wire.CONTINUE)
        elif command == wire.MACROS:
            words = data[1:].split(b"\0")
            for name, value in zip(words[::2], words[1::2], strict=False):
                if name in (b"i", b"{i}"):
                    self._queue_id = {"IDENT": _text(value)}
        elif command == wire.END:
            self._collect(wire.BODY, data)
            self._ending = self._loop.create_task(self._end(self._current()))
        elif command in (wire.ABORT, wire.NEW_SESSION):
            self._message, self._queue_id = None, {}
        elif command == wire.QUIT:
            self._transport.close()
        else:
            raise wire.ProtocolError(f"the unknown command {command!r}")

    def _negotiate(self, version: int, actions: int, steps: int) -> None:
        if version < 2 or actions & _ACTIONS != _ACTIONS:
            raise wire.ProtocolError("an offer that does not let us add and remove headers")
        self._version, self._steps = min(version, 6), steps & _STEPS
        self._transport.write(wire.options(self._version, _ACTIONS, self._steps))

    def _current(self) -> _Message:
        self._message = self._message or _Message("")
        return self._message

    def _collect(self, command: bytes, data: bytes) -> None:
        if command == wire.HEADER:
            name, _, value = data.removesuffix(b"\0").partition(b"\0")
            space = b"" if self._steps & wire.LEADING_SPACE else b" "
            message = self._current()
            message.add_header(name, value, space)
            if message.size > self._services.config.daemon.max_message_size:
                raise wire.ProtocolError("headers larger than max_message_size")
        elif command == wire.BODY:
            self._current().add_body(data)
        elif command == wire.MAIL:
            self._message = _Message(_address(data))
        elif command == wire.RCPT:
            recipients = self._current().recipients
            if len(recipients) <= self._services.config.daemon.max_recipients:
                recipients.append(_address(data))

    async def _end(self, message: _Message) -> None:
        start = self._loop.time()
        # From the last up, or each deletion would renumber the headers after it.
        replies = message.removals[::-1]
        verdict = None
        try:
            verdict, additions = await self._judge(message)
            replies += additions
        except Exception as error:
            log.fault(error)
        self._timer.cancel()
        if not self._transport.is_closing():
            self._transport.write(b"".join([*replies, wire.CONTINUE]))
            self._transport.resume_reading()
            self._timer = self._loop.call_later(_IDLE_SECONDS, self._transport.abort)
        origin = Origin(self._services.new_id(), Path(message.sender, {}), self._queue_id)
        outcome = Outcome("250 tagged" if verdict else "250 not tagged", verdict)
        for address in message.recipients:
            self._services.report("milter", origin, address, message.size, outcome)
        self._services.counts.add("message_bytes_total", message.size)
        self._services.counts.observe(self._loop.time() - start)
        self._message, self._queue_id, self._ending = None, {}, None
        self._work()

    async def _judge(self, message: _Message) -> tuple[Verdict | None, list[bytes]]:
        """The verdict that all recipients may see, if any, and the packets that add it."""
        found = {address: self._services.directory.find(address) for address in message.recipients}
        recipient, *others = set(found.values()) or {None}
        complete = len(message.recipients) <= self._services.config.daemon.max_recipients
        if recipient is None or others or not complete:
            return None, []
        address = message.recipients[0]
        raw = b"".join([*message.head, b"\n", *message.body])
        verdicts = await self._services.judging.judge(raw, {address: recipient}, stores=False)
        if (verdict := verdicts.get(address)) is None:
            return None, []
        space = b" " if self._steps & wire.LEADING_SPACE else b""
        headers, packets = verdict.headers(), []
        if tag := subject_tag(verdict, recipient.user.sorting):
            if message.subject:
                name, value = message.subject
                packets = [wire.change_header(name, 1, space + tagged_value(value.lstrip(), tag))]
            else:
                headers.append(("Subject", tag))
        return verdict, packets + [
            wire.add_header(name.encode(), space + encode_value(value), self._version)
            for name, value in reversed(headers)
        ]


def _text(data: bytes) -> str:
    return data[:1024].decode(errors="surrogateescape")


def _address(data: bytes) -> str:
    return _text(data.partition(b"\0")[0]).removeprefix("<").removesuffix(">")
