"""An SMTP and LMTP client that sends addresses and bytes as they are, over reused connections."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence

from mailfilter.config.servers import parse_address
from mailfilter.servers.wire import Path, encode_data, parse_reply_line, relayed

# Long enough to bridge a busy site's gaps, and short enough to free the next hop's processes.
_IDLE_SECONDS = 5
_MOST_IDLE = 20
_MOST_REPLY_LINES = 100
_LONGEST_COMMAND = 510  # RFC 5321, 4.5.3.1.4


class Link:
    """One connection. A failure raises `OSError`, and leaves it fit only for `abort`."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, seconds: float
    ) -> None:
        self._reader, self._writer, self._seconds = reader, writer, seconds
        self._extensions: dict[str, list[str]] = {}
        self._in_transaction = False

    async def greet(self, greeting: str) -> None:
        """Wait for the banner, and learn what the server takes."""
        code, texts = await self._read_lines()
        if code == "220":
            self._write([greeting])
            code, texts = await self._read_lines()
        if code != "250":
            raise ConnectionError(f"it answered {relayed(code, texts)}")
        offers = filter(None, (text.upper().split() for text in texts[1:]))
        self._extensions = {name: arguments for name, *arguments in offers}

    def command(self, verb: str, path: Path, needs: Mapping[str, str]) -> str:
        """MAIL or RCPT, with those of its parameters that this server takes."""
        kept = (word for name, word in path.parameters.items() if needs[name] in self._extensions)
        return " ".join([f"{verb}<{path.address}>", *kept])

    async def begin(self, xforward: Mapping[str, str], commands: Sequence[str]) -> list[str]:
        """Start a transaction with MAIL and RCPT commands, and return their replies."""
        first = ["RSET"] if self._in_transaction else []
        self._in_transaction = True
        for name, value in xforward.items():
            if name in self._extensions.get("XFORWARD", ()):
                word = f" {name}={value}"
                if first[-1:] in ([], ["RSET"]) or len(first[-1] + word) > _LONGEST_COMMAND:
                    first.append("XFORWARD")
                first[-1] += word
        replies = await self.exchange([*first, *commands])
        if first[:1] == ["RSET"] and not replies[0].startswith("2"):
            raise ConnectionError(f"it answered RSET with {replies[0]}")
        return replies[len(first) :]

    async def exchange(self, commands: Sequence[str]) -> list[str]:
        """Each command's reply."""
        if "PIPELINING" in self._extensions:
            self._write(commands)
        replies = []
        for command in commands:
            if "PIPELINING" not in self._extensions:
                self._write([command])
            replies.append(await self._read_reply())
        return replies

    async def send(self, pieces: Iterable[bytes], replies: int) -> AsyncIterator[str]:
        """Send the message, and yield the replies as they come."""
        self._write(["DATA"])
        code, texts = await self._read_lines()
        if code != "354":
            if code < "400":
                raise ConnectionError(f"it answered DATA with {code}")
            for _ in range(replies):
                yield relayed(code, texts)
            return
        for number, piece in enumerate(encode_data(pieces)):
            if number:
                async with asyncio.timeout(self._seconds):
                    await self._writer.drain()
                await asyncio.sleep(0)  # Small messages get their turn.
            self._write_bytes(piece)
        self._in_transaction = False
        for _ in range(replies):
            yield await self._read_reply()

    def quit(self) -> None:
        """Close an idle connection."""
        if not self._writer.is_closing():
            self._write(["QUIT"])
            self._writer.close()

    def abort(self) -> None:
        """Close at once, so that the server drops any message that is not whole."""
        self._writer.transport.abort()

    def _write(self, commands: Sequence[str]) -> None:
        self._write_bytes("\r\n".join([*commands, ""]).encode(errors="surrogateescape"))

    def _write_bytes(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionError("it closed the connection")
        self._writer.write(data)

    async def _read_reply(self) -> str:
        code, texts = await self._read_lines()
        if code.startswith("3"):
            raise ConnectionError(f"it answered {code} out of turn")
        return relayed(code, texts)

    async def _read_lines(self) -> tuple[str, list[str]]:
        texts: list[str] = []
        try:
            async with asyncio.timeout(self._seconds):
                while len(texts) < _MOST_REPLY_LINES:
                    parsed = parse_reply_line(await self._reader.readuntil())
                    if parsed is None:
                        break
                    code, more, text = parsed
                    texts.append(text)
                    if code == "421":
                        raise ConnectionError(f"it answered 421 {text}")
                    if not more:
                        return code, texts
        except asyncio.IncompleteReadError:
            raise ConnectionError("it closed the connection") from None
        except asyncio.LimitOverrunError:
            pass
        raise ConnectionError("its reply makes no sense")


class NextHop:
    """One server, and one worker's idle connections to it."""

    def __init__(self, address: str, *, lmtp: bool, hostname: str, seconds: float) -> None:
        self.address = address
        self.lmtp = lmtp
        self._greeting = f"{'LHLO' if lmtp else 'EHLO'} {hostname}"
        self._seconds = seconds
        self._idle: dict[Link, asyncio.TimerHandle] = {}

    async def connect(self) -> Link:
        """A new connection. Raises `OSError`."""
        address = parse_address(self.address)
        async with asyncio.timeout(self._seconds):
            if isinstance(address, str):
                streams = await asyncio.open_unix_connection(address)
            else:
                streams = await asyncio.open_connection(*address)
        link = Link(*streams, self._seconds)
        try:
            await link.greet(self._greeting)
        except OSError:
            link.abort()
            raise
        return link

    def reuse(self) -> Link | None:
        """An idle connection, which the server may have closed meanwhile."""
        if not self._idle:
            return None
        link, timer = self._idle.popitem()
        timer.cancel()
        return link

    def release(self, link: Link) -> None:
        """Keep a sound connection for the next message."""
        if len(self._idle) < _MOST_IDLE:
            timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._expire, link)
            self._idle[link] = timer
        else:
            link.quit()

    def close(self) -> None:
        """Say goodbye on the idle connections."""
        while link := self.reuse():
            link.quit()

    def _expire(self, link: Link) -> None:
        del self._idle[link]
        link.quit()
