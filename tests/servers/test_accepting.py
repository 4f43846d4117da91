import asyncio
import socket

import pytest

from mailfilter.config.servers import Lmtp
from mailfilter.config.site import Config
from mailfilter.servers.accepting import Acceptor
from mailfilter.servers.metrics import Metrics
from mailfilter.servers.services import Services


class Greeter(asyncio.Protocol):
    def connection_made(self, transport):
        transport.write(b"220 Hello")
        transport.close()


@pytest.mark.parametrize(
    ("host", "code"),
    [
        ("127.0.0.2", b"220"),
        ("::1", b"220"),
        ("192.0.2.7", b"220"),
        ("::ffff:192.0.2.7", b"220"),
        ("198.51.100.7", b"421"),
        ("2001:db8::7", b"421"),
    ],
)
def test_only_loopback_and_the_allowed_networks_are_served(tmp_path, host, code):
    class Listener(socket.socket):
        """Says that each client comes from `host`."""

        def accept(self):
            return super().accept()[0], (host, 1234)

    async def greeting():
        section = Lmtp(listen="127.0.0.1:1", allow=("192.0.2.0/24",))
        services = Services(Config(state_dir=tmp_path), Metrics(), 1)
        listener = Listener()
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        acceptor = Acceptor(services, "lmtp", section, listener, Greeter, [])
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        text = await reader.read()
        writer.close()
        acceptor.close()
        return text

    assert asyncio.run(greeting())[:3] == code
