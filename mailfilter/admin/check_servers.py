"""Checks of what lies around the daemon: its sockets, its next hops and the other servers.

No mail is sent, and nothing is changed.
"""

import os
import smtplib
import socket
from collections.abc import Iterator, Mapping

from mailfilter.admin import postfix, programs
from mailfilter.admin.findings import Finding, access
from mailfilter.config.servers import parse_address
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError, describe, import_extra
from mailfilter.sorting.ownership import Owner

_PATIENCE = 10  # Seconds.
_HANDS_OVER = (
    "virtual_transport",
    "mailbox_transport",
    "local_transport",
    "content_filter",
    "smtpd_milters",
)


def listening(config: Config) -> dict[str, str]:
    """Each mail server's section, and its address."""
    servers = {"lmtp": config.lmtp, "smtp": config.smtp, "milter": config.milter}
    return {name: server.listen for name, server in servers.items() if server}


def check_servers(config: Config, daemon: Owner | None) -> Iterator[Finding]:
    """All that concerns a configuration with a server in it."""
    for name, address in listening(config).items():
        try:
            _connect(address).close()
            yield Finding("ok", f"[{name}] answers at {address}")
        except OSError as error:
            text = f"[{name}] does not answer at {address} ({describe(error)}): start the daemon"
            yield Finding("problem", text)
    mta = postfix.settings()
    for server, client in ((config.lmtp, smtplib.LMTP), (config.smtp, smtplib.SMTP)):
        if server and server.next_hop:
            yield from _next_hop(server.next_hop, client(local_hostname="localhost"), daemon, mta)
    if mta:
        yield from _postfix(config, mta)
    if config.smtp or config.milter or (config.lmtp and config.lmtp.next_hop):
        dovecot = programs.output_of("doveconf", "-n")
        if dovecot and "mailfilter.sieve" not in dovecot:
            yield Finding("warning", "Dovecot does not run mailfilter.sieve, so it files nothing")


def check_database(address: str) -> Finding:
    """Whether PostgreSQL takes connections. Only the daemon's account may know the password."""
    try:
        psycopg = import_extra("psycopg", "postgres")
    except MailfilterError as error:
        return Finding("problem", f"[store] postgres: {error}")
    try:
        settings = psycopg.conninfo.make_conninfo(address, connect_timeout=_PATIENCE)
    except psycopg.Error:  # Its text may quote a password.
        return Finding("problem", "[store] postgres is not a PostgreSQL connection string")
    if psycopg.pq.PGconn.ping(settings.encode()) == psycopg.pq.Ping.OK:
        return Finding("ok", "PostgreSQL answers")
    return Finding("problem", "PostgreSQL does not answer, so no model can be trained or fetched")


def _connect(text: str) -> socket.socket:
    address = parse_address(text)
    if not isinstance(address, str):
        return socket.create_connection(address, _PATIENCE)
    with socket.socket(socket.AF_UNIX) as unix:
        unix.settimeout(_PATIENCE)
        unix.connect(address)
        return unix.dup()


def _next_hop(
    address: str, client: smtplib.SMTP, daemon: Owner | None, mta: Mapping[str, str]
) -> Iterator[Finding]:
    try:
        with client:
            client.sock = _connect(address)
            if client.getreply()[0] != 220 or client.ehlo()[0] != 250:
                raise smtplib.SMTPException
    except smtplib.SMTPException:
        protocol = type(client).__name__
        yield Finding("problem", f"the next hop {address} does not take mail by {protocol}")
        return
    except OSError as error:
        yield Finding("problem", f"the next hop {address} is down: {describe(error)}")
        return
    denied = list(access(daemon, os.W_OK, address)) if address.startswith("/") else []
    yield from denied or [Finding("ok", f"the next hop {address} answers")]
    size = client.esmtp_features.get("size", "")
    if size.isdecimal() and int(size):
        yield from _size(f"the size limit of the next hop {address}", int(size), mta)


def _size(what: str, limit: int, mta: Mapping[str, str]) -> Iterator[Finding]:
    theirs = mta.get("message_size_limit", "")
    if theirs.isdecimal() and not 0 < int(theirs) <= limit:
        yield Finding(
            "problem",
            f"{what} is {limit}, but Postfix's message_size_limit is {int(theirs) or 'unlimited'}:"
            " larger mail would bounce",
        )


def _postfix(config: Config, mta: Mapping[str, str]) -> Iterator[Finding]:
    if config.lmtp or config.smtp:
        yield from _size("[daemon] max_message_size", config.daemon.max_message_size, mta)
    routes = " ".join(mta[key] for key in _HANDS_OVER)
    for name, listen in listening(config).items():
        address = parse_address(listen)
        mark = os.path.basename(address) if isinstance(address, str) else f":{address[1]}"
        if mark not in routes:
            yield Finding("warning", f"nothing in Postfix's main.cf sends mail to [{name}]")
    if not postfix.drops_our_headers(mta["header_checks"]):
        yield Finding("warning", "Postfix's header_checks keeps forged X-Mailfilter headers")
    if not postfix.drops_our_headers(mta["smtp_header_checks"]):
        text = "Postfix's smtp_header_checks lets folder names leave with forwarded mail"
        yield Finding("problem" if config.milter else "warning", text)
    for key in ("mime_header_checks", "nested_header_checks"):
        if postfix.drops_our_headers(mta[key]):
            yield Finding("problem", f"Postfix's {key} changes attachments, which breaks DKIM")
    if missing := set(mta["recipient_delimiter"]) - set(config.users.delimiters):
        text = f"[users] delimiters lacks {''.join(sorted(missing))!r}, which Postfix has"
        yield Finding("problem", text)
    if config.smtp and (transport := mta["content_filter"].partition(":")[0]):
        limit = f"{transport}_destination_recipient_limit"
        if mta.get(limit) != "1":
            yield Finding("problem", f"Postfix's {limit} is not 1, so a retry can duplicate mail")
        if "no_address_mappings" in mta["receive_override_options"]:
            text = "no_address_mappings in Postfix's main.cf keeps aliases from being expanded"
            yield Finding("problem", text)
