"""An LMTP or SMTP session: the commands that make up a transaction.

Addresses and parameters stay as they were sent. Over LMTP each accepted recipient gets one reply
after DATA, in order, whatever happens.
"""

from collections.abc import Callable
from contextlib import AsyncExitStack

from aiosmtpd.lmtp import LMTP
from aiosmtpd.smtp import syntax

from mailfilter.message.document import ANALYSED_BYTES
from mailfilter.servers import log, wire
from mailfilter.servers.connection import SHUTTING_DOWN, MailConnection
from mailfilter.servers.services import Services
from mailfilter.servers.transaction import (
    LOCAL_ERROR,
    Origin,
    Outcome,
    Transaction,
    assemble,
    one_reply,
)
from mailfilter.servers.wire import Refusal

_TOO_LARGE = "552 5.3.4 The message is too large"
_EXTENSIONS = (
    "PIPELINING",
    "ENHANCEDSTATUSCODES",
    "8BITMIME",
    "SMTPUTF8",
    f"XFORWARD {' '.join(wire.XFORWARD_NAMES)}",
)


class SmtpSession(MailConnection):
    """`begin` makes the transaction that takes each message."""

    server = "smtp"
    _ident = "ESMTP mailfilter"
    _extensions: tuple[str, ...] = (*_EXTENSIONS, "DSN")

    def __init__(self, services: Services, begin: Callable[[Origin], Transaction]) -> None:
        super().__init__(services, self._ident)
        self._limits = services.config.daemon
        self._begin = begin
        self._current: tuple[Origin, Transaction] | None = None
        self._recipients: list[str] = []
        self._xforward: dict[str, str] = {}

    def is_between_messages(self) -> bool:
        return self._current is None

    def _set_post_data_state(self) -> None:
        if self._current:
            self._current[1].close()
        self._current, self._recipients, self._xforward = None, [], {}

    @syntax("EHLO hostname")
    async def smtp_EHLO(self, hostname: str) -> None:
        await self._greet(hostname)

    async def _greet(self, hostname: str) -> None:
        if not (hostname and self.session):
            raise Refusal("501 5.5.4 Say who you are")
        self._set_post_data_state()
        self.session.host_name, self.session.extended_smtp = hostname, True
        self._replies += [f"250-{line}" for line in (self.hostname, *self._extensions)]
        await self.push(f"250 SIZE {self.data_size_limit}")

    @syntax("XFORWARD attribute=value...")
    async def smtp_XFORWARD(self, arg: str | None) -> None:
        self._require_no_transaction()
        self._xforward |= wire.parse_xforward(arg)
        await self._push_in_group("250 2.0.0 Ok")

    @syntax("MAIL FROM:<address>")
    async def smtp_MAIL(self, arg: str | None) -> None:
        self._require_no_transaction()
        sender = wire.parse_path(arg, "FROM:", wire.MAIL_PARAMETERS)
        size = sender.value("SIZE") if "SIZE" in sender.parameters else "0"
        if not (size.isascii() and size.isdigit()):
            raise Refusal("501 5.5.4 SIZE takes a number")
        if int(size) > self._limits.max_message_size:
            raise Refusal(_TOO_LARGE)
        origin = Origin(self._services.new_id(), sender, self._xforward)
        self._current = origin, self._begin(origin)
        await self._push_in_group("250 2.1.0 Ok")

    @syntax("RCPT TO:<address>")
    async def smtp_RCPT(self, arg: str | None) -> None:
        origin, transaction = self._transaction()
        recipient = wire.parse_path(arg, "TO:", wire.RCPT_PARAMETERS)
        if not recipient.address:
            raise Refusal("501 5.1.3 The recipient is empty")
        if len(self._recipients) >= self._limits.max_recipients:
            raise Refusal("452 4.5.3 Too many recipients")
        try:
            outcome = await transaction.add(recipient)
        except Exception as error:  # A reset would turn pipelined commands' replies into 503s.
            log.fault(error)
            outcome = Outcome(LOCAL_ERROR)
        if outcome.accepted:
            self._recipients.append(recipient.address)
        else:
            self._services.report(self.server, origin, recipient.address, 0, outcome)
        await self._push_in_group(outcome.reply)

    @syntax("DATA")
    async def smtp_DATA(self, arg: str | None) -> None:
        origin, transaction = self._transaction()
        if not self._recipients:
            raise Refusal("503 5.5.1 No valid recipients")
        if arg:
            raise Refusal("501 5.5.4 Syntax: DATA")
        await self.push("354 End with <CR><LF>.<CR><LF>")
        async with AsyncExitStack() as held:
            pieces, size = await self._read_message(held)
            start = self.loop.time()
            if size > self._limits.max_message_size:
                outcomes = [Outcome(_TOO_LARGE)] * len(self._recipients)
            else:
                outcomes = await self._deliver(transaction, pieces)
            pieces.clear()
        self._replies += self._final_replies(outcomes)
        self._flush()  # First of all, since a crash before the reply makes a duplicate.
        for address, outcome in zip(self._recipients, outcomes, strict=True):
            self._services.report(self.server, origin, address, size, outcome)
        self._services.counts.add("message_bytes_total", size)
        self._services.counts.observe(self.loop.time() - start)
        self._set_post_data_state()
        if self._finishing:
            self._hang_up(SHUTTING_DOWN)
        await self.push("")

    @syntax("RSET")
    async def smtp_RSET(self, arg: str) -> None:
        self._set_post_data_state()
        await self.push("250 2.0.0 Ok")

    @syntax("QUIT")
    async def smtp_QUIT(self, arg: str) -> None:
        self._hang_up("221 2.0.0 Bye")

    @syntax("VRFY address")
    async def smtp_VRFY(self, arg: str) -> None:
        await self.push("252 2.0.0 Send the message and see")

    async def _read_message(self, held: AsyncExitStack) -> tuple[list[bytes], int]:
        """The pieces and their size. Of a message past the limit, only the size is kept."""
        decoder = wire.DataDecoder()
        pieces: list[bytes] = []
        size, after = 0, None
        try:
            while after is None:
                piece, after = decoder.feed(await self._read_chunk())
                if size <= ANALYSED_BYTES < size + len(piece):
                    await held.enter_async_context(self._services.large_messages)
                size += len(piece)
                pieces.append(piece)
                if size > self._limits.max_message_size:
                    pieces.clear()
                    await held.aclose()
        except MemoryError:
            self._hang_up("421 4.3.1 Out of memory")  # The rest must not be read as commands.
            raise
        self._inbound.unread(after)
        return pieces, size

    async def _deliver(self, transaction: Transaction, pieces: list[bytes]) -> list[Outcome]:
        try:
            return await transaction.deliver(assemble(pieces))
        except Exception as error:
            log.fault(error)
            return [Outcome(LOCAL_ERROR)] * len(self._recipients)

    def _final_replies(self, outcomes: list[Outcome]) -> list[str]:
        return [one_reply(outcomes)]

    def _transaction(self) -> tuple[Origin, Transaction]:
        if self._current is None:
            raise Refusal("503 5.5.1 Send MAIL first")
        return self._current

    def _require_no_transaction(self) -> None:
        if not (self.session and self.session.host_name):
            raise Refusal("503 5.5.1 Greet first")
        if self._current:
            raise Refusal("503 5.5.1 A transaction is in progress")


class LmtpSession(LMTP, SmtpSession):
    """DSN is not offered, so that the client goes on sending notices of success itself."""

    server = "lmtp"
    _ident = "LMTP mailfilter"
    _extensions = _EXTENSIONS

    @syntax("LHLO hostname")
    async def smtp_LHLO(self, arg: str) -> None:
        await self._greet(arg)

    def _final_replies(self, outcomes: list[Outcome]) -> list[str]:
        return [outcome.reply for outcome in outcomes]
