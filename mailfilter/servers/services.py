"""What all of one worker's connections share."""

import asyncio
import os
from itertools import count
from typing import Protocol

from mailfilter.config.site import Config
from mailfilter.servers import log
from mailfilter.servers.directory import Directory
from mailfilter.servers.judging import Judging
from mailfilter.servers.metrics import Metrics
from mailfilter.servers.transaction import Origin, Outcome

_STATUSES = {"2": "accepted", "4": "deferred", "5": "refused"}


class Connection(Protocol):
    """A client of one of the mail servers."""

    def finish(self, reloading: bool) -> None:
        """Close once the message in hand, if any, has had its reply."""


class Services:
    """Make it inside the worker's event loop."""

    def __init__(self, config: Config, metrics: Metrics, row: int) -> None:
        self.config = config
        self.metrics = metrics
        self.counts = metrics.row(row)
        self.hostname = os.uname().nodename
        self.directory = Directory(config)
        self.judging = Judging(config, self.counts)
        self.large_messages = asyncio.Semaphore(config.daemon.large_messages)
        self.connections: set[Connection] = set()
        self._prefix = os.urandom(4).hex().upper()
        self._serials = count(1)

    def opened(self, connection: Connection) -> None:
        """Note a new client."""
        self.connections.add(connection)
        self.counts["connections"] = len(self.connections)

    def closed(self, connection: Connection) -> None:
        """Note that a client has gone, and that its last message is done with."""
        self.connections.discard(connection)
        self.counts["connections"] = len(self.connections)

    def new_id(self) -> str:
        """A name for one message in the log."""
        return f"{self._prefix}{next(self._serials):X}"

    def report(self, server: str, origin: Origin, to: str, size: int, outcome: Outcome) -> None:
        """Log and count what became of one recipient."""
        status = _STATUSES[outcome.reply[0]]
        self.counts.add(f'recipients_total{{server="{server}",status="{status}"}}')
        line = f"{server} id={origin.id}"
        for name, key in (("queue_id", "IDENT"), ("client", "ADDR")):
            if key in origin.xforward:
                line += f" {name}={log.field(origin.xforward[key])}"
        sender, to = log.field(f"<{origin.sender.address}>"), log.field(f"<{to}>")
        line += f" from={sender} to={to} size={size} status={status}"
        if outcome.accepted and (verdict := outcome.verdict):
            self.counts.add(f'verdicts_total{{action="{verdict.action}"}}')
            line += (
                f" folder={log.field(verdict.folder)} action={verdict.action}"
                f" probability={verdict.probability:.3f} reason={log.field(verdict.reason)}"
            )
        if outcome.cause:
            line += f" cause={log.field(outcome.cause)}"
        (log.warning if status == "deferred" else log.info)(
            f"{line} reply={log.field(outcome.reply)}"
        )
