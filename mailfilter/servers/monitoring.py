"""The HTTP server for `/metrics` and `/health`. It answers one request on each connection."""

import asyncio
from typing import cast

from mailfilter.servers.services import Services

_LONGEST_REQUEST = 16 << 10
_PATIENCE = 10


class Monitor(asyncio.Protocol):
    """A worker serves it, so an answer shows that mail would be answered too."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._request = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = asyncio.get_running_loop().call_later(_PATIENCE, self._transport.abort)

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._request += data
        if len(self._request) > _LONGEST_REQUEST:
            self._answer("431 Request Header Fields Too Large")
        elif b"\n\r\n" in self._request or b"\n\n" in self._request:
            method, _, rest = self._request.partition(b" ")
            path = rest.partition(b" ")[0].partition(b"?")[0]
            if method not in (b"GET", b"HEAD"):
                self._answer("501 Not Implemented")
            elif path == b"/metrics":
                self._answer("200 OK", self._services.metrics.text())
            elif path == b"/health":
                self._answer("200 OK", "ok\n")
            else:
                self._answer("404 Not Found", "Try /metrics or /health.\n")

    def _answer(self, status: str, body: str = "") -> None:
        head = (
            f"HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        self._transport.write((head if self._request.startswith(b"HEAD") else head + body).encode())
        self._transport.close()
