"""The `[lmtp]`, `[smtp]`, `[milter]`, `[metrics]` and `[daemon]` sections."""

import ipaddress
from dataclasses import dataclass

from mailfilter.errors import MailfilterError

Address = str | tuple[str, int]
"""A Unix socket's path, or a host and a port."""


def parse_address(text: str) -> Address:
    """Read `/path`, `host:port` or `[v6 address]:port`."""
    if text.startswith("/"):
        return text
    host, _, port = text.rpartition(":")
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
    elif ":" in host:
        host = ""
    if not (host and port.isascii() and port.isdigit() and len(port) < 6 and 0 < int(port) < 65536):
        raise MailfilterError(
            f"{text!r} is not an address: write 127.0.0.1:2424, [::1]:2424 "
            "or the absolute path of a Unix socket"
        )
    return ("127.0.0.1" if host == "localhost" else host, int(port))


@dataclass(frozen=True, kw_only=True)
class Listener:
    """What every server's section holds."""

    listen: str
    """`host:port`, or the absolute path of a Unix socket."""
    allow: tuple[str, ...] = ()
    """The networks that may connect besides loopback, such as `10.0.0.0/24`. Required before
    `listen` may name any other address: the servers have no authentication."""
    socket_group: str | None = None
    """The group that may use a Unix socket, such as `postfix`. Without it, whoever can reach the
    socket's directory may connect, as any local user may on loopback."""

    def __post_init__(self) -> None:
        for network in self.allow:
            try:
                ipaddress.ip_network(network, strict=False)
            except ValueError:
                raise MailfilterError(f"allow: {network!r} is not a network") from None
        address = parse_address(self.listen)
        if isinstance(address, str):
            return
        try:
            host = ipaddress.ip_address(address[0])
        except ValueError:
            raise MailfilterError(f"listen takes an IP address, not {address[0]!r}") from None
        if not host.is_loopback and not self.allow:
            raise MailfilterError(
                f"{self.listen} can be reached from other machines: "
                'name the networks that may connect, as in allow = ["10.0.0.0/24"]'
            )

    def _check_next_hop(self, next_hop: str) -> None:
        if parse_address(next_hop) == parse_address(self.listen):
            raise MailfilterError("next_hop is the same as listen, so mail would go round forever")


@dataclass(frozen=True, kw_only=True)
class Lmtp(Listener):
    """The LMTP server. It stores mail in the users' mailboxes, or forwards it to `next_hop`."""

    next_hop: str | None = None
    """Another LMTP server, such as Dovecot's, that stores the mail once we have tagged it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.next_hop is not None:
            self._check_next_hop(self.next_hop)


@dataclass(frozen=True, kw_only=True)
class Smtp(Listener):
    """The content filter. It tags mail and hands it back by SMTP."""

    next_hop: str
    """The SMTP server that takes the tagged mail."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_next_hop(self.next_hop)


@dataclass(frozen=True, kw_only=True)
class Milter(Listener):
    """The milter, for Postfix and Sendmail."""


@dataclass(frozen=True, kw_only=True)
class Metrics(Listener):
    """An HTTP server with Prometheus metrics at `/metrics` and a health check at `/health`."""


@dataclass(frozen=True)
class Daemon:
    """The processes of `mailfilter serve`, and the limits that all its servers share."""

    user: str | None = None
    """The account to run as when started as root. By default the one that owns the mailboxes, or
    failing that `state_dir`."""
    workers: int | None = None
    """Worker processes. By default one for each core."""
    max_message_size: int = 104_857_600
    """In bytes. Keep it above Postfix's `message_size_limit`: larger mail bounces."""
    max_recipients: int = 1000
    """For one message. The client is told to send to the others separately."""
    max_connections: int = 250
    """For each worker. Further clients are told to come back later."""
    large_messages: int = 4
    """How many messages above 1 MiB each worker holds at once. Others wait their turn."""
    idle_timeout: float = 300
    """Seconds that an LMTP or SMTP client may stay silent."""
    next_hop_timeout: float = 120
    """Seconds that the next hop may take over one step. Keep it below the client's own patience."""
    analysis_timeout: float = 10
    """Seconds after which a message that is still being analysed goes to INBOX unjudged."""
    stop_timeout: float = 30
    """Seconds that messages in hand get to finish after SIGTERM or a reload."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not 0 < value < float("inf"):
                raise MailfilterError(f"{name} is a number above 0, not {value}")
