"""A worker process: one event loop that runs every configured server.

It stops on SIGTERM, on SIGHUP (its successors have the new configuration) and when the supervisor
has gone. It then takes no new message, and gives those in hand `stop_timeout` to finish.
"""

import asyncio
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import uvloop

from mailfilter.config.site import Config
from mailfilter.servers import log
from mailfilter.servers.accepting import Acceptor
from mailfilter.servers.forwarding import Forwarding
from mailfilter.servers.listening import sections
from mailfilter.servers.metrics import Metrics, Row
from mailfilter.servers.milter import Milter
from mailfilter.servers.monitoring import Monitor
from mailfilter.servers.next_hop import NextHop
from mailfilter.servers.services import Services
from mailfilter.servers.session import LmtpSession, SmtpSession
from mailfilter.servers.storing import Storing, Writers

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
"""They are blocked when a worker starts, until it can act on them."""


@dataclass(frozen=True)
class Generation:
    """What the workers of one configuration share."""

    config: Config
    sockets: Mapping[str, socket.socket]
    rows: Sequence[int]


def work(generation: Generation, metrics: Metrics, row: int, lifeline: int) -> None:
    """Serve until told to stop, or until the pipe `lifeline` is closed."""
    uvloop.new_event_loop().run_until_complete(_serve(generation, metrics, row, lifeline))


async def _serve(generation: Generation, metrics: Metrics, row: int, lifeline: int) -> None:
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(_log_fault)
    orders: asyncio.Queue[int] = asyncio.Queue()
    for number in SIGNALS:
        loop.add_signal_handler(number, orders.put_nowait, number)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def orphaned() -> None:
        loop.remove_reader(lifeline)
        orders.put_nowait(signal.SIGTERM)

    loop.add_reader(lifeline, orphaned)
    services = Services(generation.config, metrics, row)
    _beat(services.counts)
    await services.judging.start()
    if generation.config.store.postgres:
        from mailfilter.sorting.postgres_follower import start_following  # It needs an extra.

        start_following(generation.config)
    protocols, hops = _protocols(services)
    peers = [metrics.row(each) for each in generation.rows]
    acceptors = [
        Acceptor(services, name, section, generation.sockets[name], protocols[name], peers)
        for name, section in sections(generation.config).items()
    ]
    services.counts["workers"] = 1
    order = await orders.get()
    for acceptor in acceptors:
        acceptor.close()
    await asyncio.gather(*(task for acceptor in acceptors for task in acceptor.starting))
    services.counts["workers"] = 0
    deadline = loop.time() + generation.config.daemon.stop_timeout
    while services.connections and loop.time() < deadline:
        order = order if orders.empty() else orders.get_nowait()
        for connection in list(services.connections):
            connection.finish(reloading=order == signal.SIGHUP)
        await asyncio.sleep(0.02)
    for hop in hops:
        hop.close()
    services.judging.stop()
    await asyncio.sleep(0.001)  # The loop sends what was written last.


def _protocols(
    services: Services,
) -> tuple[dict[str, Callable[[], asyncio.Protocol]], list[NextHop]]:
    config = services.config
    protocols: dict[str, Callable[[], asyncio.Protocol]] = {
        "lmtp": partial(LmtpSession, services, partial(Storing, services, Writers())),
        "milter": partial(Milter, services),
        "metrics": partial(Monitor, services),
    }
    hops = []
    for session, section in ((LmtpSession, config.lmtp), (SmtpSession, config.smtp)):
        if section and section.next_hop:
            hop = NextHop(
                section.next_hop,
                lmtp=session is LmtpSession,
                hostname=services.hostname,
                seconds=config.daemon.next_hop_timeout,
            )
            protocols[session.server] = partial(
                session, services, partial(Forwarding, services, hop)
            )
            hops.append(hop)
    return protocols, hops


def _beat(counts: Row) -> None:
    counts["heartbeat"] = time.monotonic()
    asyncio.get_running_loop().call_later(1, _beat, counts)


def _log_fault(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if error := context.get("exception"):
        log.fault(error)
