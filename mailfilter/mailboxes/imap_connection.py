"""A logged-in IMAP connection that comes back by itself after a failure or a fork.

TLS is verified. Neither the password nor any mail reaches a log or an error's text.
"""

import imaplib
import os
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from mailfilter.errors import MailfilterError, describe, import_extra

Result = TypeVar("Result")

Client = Any
"""An `IMAPClient`, which publishes no types."""

_PASSING = ("[UNAVAILABLE]", "[SERVERBUG]", "[INUSE]", "[LIMIT]", "[THROTTLED]")  # RFC 5530.
_ATTEMPTS = 5  # For one operation, each on a connection that worked when it was made.


class Unreachable(MailfilterError):
    """The server is away or busy. Trying later may help."""


class _Refused(MailfilterError):
    """The server does not accept the name and the secret."""


@dataclass(frozen=True)
class Account:
    """Where and how to log in."""

    host: str
    port: int
    name: str
    secret: Callable[[], str]
    """Fetches the password or the token."""
    implicit_tls: bool = True
    starttls: bool = False
    ca_file: str | None = None
    xoauth2: bool = False
    master_user: str | None = None
    timeout: float = 60

    def __str__(self) -> str:
        return f"{self.name} at {self.host}:{self.port}"


def is_passing(error: Exception) -> bool:
    """Whether a failure is the connection's or the moment's, and not the command's."""
    broken = isinstance(error, OSError | imaplib.IMAP4.abort | Unreachable)
    return broken or any(code in str(error) for code in _PASSING)


class Connection:
    """Connects when it is first used."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self.selected: tuple[str, bool, int] | None = None
        """The open folder, whether it may be changed, and its UIDVALIDITY."""
        self._library = import_extra("imapclient", "imap")
        self._client: Client = None
        self._pid = 0
        self._secret: str | None = None
        self._context: ssl.SSLContext | None = None

    def run(self, operation: Callable[[Client], Result]) -> Result:
        """Call `operation`, from its start again whenever the connection breaks under it."""
        for attempt in range(_ATTEMPTS):
            try:
                return operation(self._connected())
            except (OSError, imaplib.IMAP4.error) as error:
                cause = f"{self.account}: {_text(error)}"
                if not is_passing(error):
                    raise MailfilterError(cause) from None
                self.close(politely=False)
                time.sleep(0.05 * 4**attempt if attempt + 1 < _ATTEMPTS else 0)
        raise Unreachable(cause)

    def close(self, *, politely: bool = True) -> None:
        """A connection that was inherited through a fork is the parent's, and is left alone."""
        client, self._client, self.selected = self._client, None, None
        if client and self._pid == os.getpid():
            _hang_up(client, politely)

    def _connected(self) -> Client:
        if self._client and self._pid == os.getpid():
            return self._client
        self.close()
        # A server that has answered before is probably restarting, and is waited for.
        deadline = time.monotonic() + (self.account.timeout if self._pid else 0)
        pause = 0.1
        while True:
            try:
                self._client, self._pid = self._log_in(), os.getpid()
                return self._client
            except Unreachable:
                if time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, 5)

    def _log_in(self) -> Client:
        if self._secret is not None:
            with suppress(_Refused):  # A token expires, and a password may have been changed.
                return self._open(self._secret)
        self._secret = self.account.secret()
        return self._open(self._secret)

    def _open(self, secret: str) -> Client:
        account, client = self.account, None
        context = self._tls_context() if account.implicit_tls or account.starttls else None
        try:
            client = self._library.IMAPClient(
                account.host,
                account.port,
                ssl=account.implicit_tls,
                ssl_context=context,
                timeout=account.timeout,
            )
            client._imap.debug = 0  # Otherwise each line that passes is offered to a logger.
            client.folder_encode = False
            if account.starttls:
                if not client.has_capability("STARTTLS"):
                    raise MailfilterError(
                        f"{account.host} offers no STARTTLS: use imaps://, or, if you trust the"
                        " network with your password, set plaintext = true in [imap]"
                    )
                client.starttls(context)
            _authenticate(client, account, secret)
        except Exception as error:
            if client:
                _hang_up(client, politely=False)
            raise self._explained(error, secret) from None
        return client

    def _explained(self, error: Exception, secret: str) -> Exception:
        account, text = self.account, _text(error).replace(secret, "...")
        if isinstance(error, ssl.SSLCertVerificationError):
            return MailfilterError(
                f"the certificate of {account.host} cannot be trusted: {error.verify_message}."
                " If it is signed privately, name the signer as ca_file in [imap]"
            )
        if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
            return MailfilterError(f"{account}: that port does not start with TLS: use imap://")
        # IMAPClient reports a connection that breaks during the login as a refusal.
        if is_passing(error) or isinstance(error.__context__, imaplib.IMAP4.abort):
            return Unreachable(f"cannot reach {account}: {text}")
        if isinstance(error, self._library.exceptions.LoginError):
            return _Refused(f"cannot log in as {account}: {text}")
        return (
            error if isinstance(error, MailfilterError) else MailfilterError(f"{account}: {text}")
        )

    def _tls_context(self) -> ssl.SSLContext:
        if self._context is None:
            try:
                self._context = ssl.create_default_context(cafile=self.account.ca_file)
            except OSError as error:
                raise MailfilterError(
                    f"cannot read certificates from {self.account.ca_file}: {error.strerror}"
                ) from error
        return self._context


def _authenticate(client: Client, account: Account, secret: str) -> None:
    if account.xoauth2:
        client.oauth2_login(account.name, secret)
    elif account.master_user:
        client.plain_login(account.master_user, secret, account.name)
    elif client.has_capability("AUTH=PLAIN"):
        client.plain_login(account.name, secret)
    elif (account.name + secret).isascii():
        quoted = account.name.replace("\\", "\\\\").replace('"', '\\"')
        client.login(f'"{quoted}"', secret)
    else:
        raise MailfilterError(f"{account.host} takes only ASCII names and passwords")


def _hang_up(client: Client, politely: bool) -> None:
    with suppress(OSError, imaplib.IMAP4.error):
        if politely:
            client.socket().settimeout(2)
            client.logout()
    with suppress(OSError):
        client.shutdown()


def _text(error: Exception) -> str:
    """On one line, whatever the server sent."""
    text = describe(error) if isinstance(error, OSError) and error.strerror else str(error)
    return "".join(c if c.isprintable() else " " for c in text[:300]) or type(error).__name__
