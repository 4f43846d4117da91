"""aiosmtpd's command loop, made safe for mail: how a connection reads, replies, waits and ends.

A fault of ours is a 451 that resets the envelope. A client that goes away interrupts nothing. Only
time spent waiting for the client counts as idle.
"""

import asyncio
from collections import defaultdict
from typing import Any, AnyStr

from aiosmtpd.smtp import SMTP

from mailfilter.servers import log
from mailfilter.servers.services import Services
from mailfilter.servers.transaction import LOCAL_ERROR
from mailfilter.servers.wire import Refusal
from mailfilter.terminal import printable

LONGEST_COMMAND = 4096
SHUTTING_DOWN = "421 4.3.2 Shutting down, try again"
_CHUNK = 128 << 10
_LINGER_SECONDS = 0.5  # A client that spoke this recently is about to send its message.


class _Hangup(Exception):
    """Ends the connection, with its text as the last reply."""


class _Inbound(asyncio.StreamReader):
    """A stream that can be looked into, and given back what was read too far."""

    _buffer: bytearray

    def has_line(self) -> bool:
        return b"\n" in self._buffer

    def unread(self, data: bytes) -> None:
        self._buffer[:0] = data

    async def readuntil(self, separator: Any = b"\n") -> bytes:
        try:
            return await super().readuntil(separator)
        except asyncio.LimitOverrunError:  # aiosmtpd would read on for ever.
            raise _Hangup("500 5.5.2 Line too long") from None


class MailConnection(SMTP):
    """The part of a session that knows nothing of messages."""

    line_length_limit = _CHUNK
    command_size_limit = LONGEST_COMMAND

    def __init__(self, services: Services, ident: str) -> None:
        loop = asyncio.get_running_loop()
        limits = services.config.daemon
        super().__init__(
            None,
            data_size_limit=limits.max_message_size,
            enable_SMTPUTF8=True,
            hostname=services.hostname,
            ident=ident,
            timeout=limits.idle_timeout,
            loop=loop,
        )
        self._inbound = _Inbound(_CHUNK, loop)
        asyncio.StreamReaderProtocol.__init__(self, self._inbound, self._cb_client_connected, loop)
        self.command_size_limits = defaultdict(lambda: LONGEST_COMMAND)
        self._services = services
        self._replies: list[str] = []
        self._idle_since: float | None = None  # None while the client waits for us.
        self._finishing = False

    def __dir__(self) -> list[str]:
        """aiosmtpd searches this for commands on each connection, slowly unless it is short."""
        return [name for name in dir(type(self)) if name.startswith("smtp_")]

    def is_between_messages(self) -> bool:
        """Whether closing now would interrupt nothing."""
        raise NotImplementedError

    def _set_post_data_state(self) -> None:
        """Forget the transaction. aiosmtpd calls this too."""
        raise NotImplementedError

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._services.opened(self)

    def connection_lost(self, error: Exception | None) -> None:
        asyncio.StreamReaderProtocol.connection_lost(self, None)
        self.transport = None

    def eof_received(self) -> bool | None:
        return asyncio.StreamReaderProtocol.eof_received(self)

    def finish(self, reloading: bool) -> None:
        self._finishing = True
        idle = self.loop.time() - (self._idle_since or self.loop.time())
        if self.is_between_messages() and idle > _LINGER_SECONDS:
            self._hang_up(SHUTTING_DOWN)

    async def push(self, status: AnyStr) -> None:
        """Send a reply, after those that were held back."""
        text = status if isinstance(status, str) else status.decode()
        if text:
            self._replies.append(printable(text))
        self._flush()
        self._idle_since = self.loop.time()
        if self.transport and self._writer.transport.get_write_buffer_size() > _CHUNK:
            await self._drain()

    async def _push_in_group(self, status: str) -> None:
        """Replies to pipelined commands travel together (RFC 2920)."""
        if self._inbound.has_line() and len(self._replies) < 100:
            self._replies.append(status)
        else:
            await self.push(status)

    async def _read_chunk(self) -> bytes:
        self._idle_since = self.loop.time()
        chunk = await self._inbound.read(_CHUNK)
        self._idle_since = None
        if not chunk:
            raise _Hangup
        return chunk

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, Refusal):
            return str(error)
        self._set_post_data_state()
        if isinstance(error, _Hangup | EOFError) or not self.transport:
            self._hang_up(str(error) if isinstance(error, _Hangup) else "")
            return ""
        log.fault(error)
        return LOCAL_ERROR

    async def _handle_client(self) -> None:
        try:
            await super()._handle_client()
        finally:
            self._set_post_data_state()
            self._hang_up("")
            if self._timeout_handle:
                self._timeout_handle.cancel()
            self._smtp_methods.clear()  # Breaks a cycle, so that memory is freed sooner.
            self._services.closed(self)

    def _reset_timeout(self, duration: float | None = None) -> None:
        """aiosmtpd calls this before each command. One timer serves the whole connection."""
        self._idle_since = None
        if self._timeout_handle is None:
            self._timeout_cb()

    def _timeout_cb(self) -> None:
        left = self._timeout_duration
        if self._idle_since is not None:
            left -= self.loop.time() - self._idle_since
        if left > 0.001:
            self._timeout_handle = self.loop.call_later(left, self._timeout_cb)
        else:
            self._hang_up("421 4.4.2 Idle for too long")

    def _flush(self) -> None:
        if self._replies and self.transport and not self.transport.is_closing():
            self._writer.write("\r\n".join([*self._replies, ""]).encode())
        self._replies.clear()

    async def _drain(self) -> None:
        try:
            await self._writer.drain()
        except OSError:
            self._hang_up("")

    def _hang_up(self, reply: str) -> None:
        if self.transport:
            if reply:
                self._replies.append(reply)
            self._flush()
            self._writer.close()
            if self._writer.transport.get_write_buffer_size():  # The client may never read it.
                self.loop.call_later(_LINGER_SECONDS, self._writer.transport.abort)
            self.transport = None
