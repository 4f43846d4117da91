"""How a worker takes connections: its fair share, from the allowed networks, within its limits."""

import asyncio
import errno
import ipaddress
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

from mailfilter.config.servers import Listener
from mailfilter.servers import log
from mailfilter.servers.metrics import Row
from mailfilter.servers.services import Services

_DEFERENCE_SECONDS = 0.002  # Time for a less busy worker to take the connection.
_RETRY_SECONDS = 0.1


class Acceptor:
    """Serves one listening socket. `peers` are the rows of the workers that share it."""

    def __init__(
        self,
        services: Services,
        name: str,
        section: Listener,
        listener: socket.socket,
        protocol: Callable[[], asyncio.Protocol],
        peers: Sequence[Row],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._services, self._name, self._listener = services, name, listener
        self._protocol, self._peers = protocol, peers
        self._networks = [ipaddress.ip_network(each, strict=False) for each in section.allow]
        self._pause: asyncio.TimerHandle | None = None
        self._spare: int | None = None  # Given up to answer a client when no descriptor is left.
        self.starting: set[asyncio.Task[None]] = set()
        listener.setblocking(False)
        self._resume()

    def close(self) -> None:
        """Take no more connections."""
        if self._pause:
            self._pause.cancel()
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    def _on_readable(self) -> None:
        # Postfix keeps its connections for long, so an uneven start would leave cores idle.
        counts = [row["connections"] for row in self._peers if row["workers"]]
        if self._services.counts["connections"] > min(counts, default=0):
            self._wait(_DEFERENCE_SECONDS)
        else:
            self._accept()

    def _wait(self, seconds: float) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._pause = self._loop.call_later(seconds, self._resume)

    def _resume(self) -> None:
        self._loop.add_reader(self._listener.fileno(), self._on_readable)
        self._accept()

    def _accept(self) -> None:
        try:
            if self._spare is None:
                self._spare = os.open(os.devnull, os.O_RDONLY)
            client, address = self._listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE) and self._spare is not None:
                os.close(self._spare)
                self._spare = None
                with suppress(OSError):
                    self._refuse(self._listener.accept()[0], "no file descriptors are left")
            self._wait(_RETRY_SECONDS)
            return
        open_now = len(self._services.connections) + len(self.starting)
        if isinstance(address, tuple) and not self._allows(address[0]):
            self._refuse(client, f"{address[0]} is not in allow")
        elif open_now >= self._services.config.daemon.max_connections and self._name != "metrics":
            self._refuse(client, "max_connections is reached")
        else:
            task = self._loop.create_task(self._start(client))
            self.starting.add(task)
            task.add_done_callback(self.starting.discard)

    async def _start(self, client: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(self._protocol, client)
        except OSError:
            client.close()

    def _allows(self, host: str) -> bool:
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or any(address in network for network in self._networks)

    def _refuse(self, client: socket.socket, cause: str) -> None:
        self._services.counts.add("connections_refused_total")
        log.warning(f"{self._name}: turned a client away: {cause}")
        with client, suppress(OSError):
            if self._name in ("lmtp", "smtp"):
                client.send(b"421 4.3.2 Not available, try again later\r\n", socket.MSG_DONTWAIT)
