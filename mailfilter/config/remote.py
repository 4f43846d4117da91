"""The `[imap]` and `[store]` sections: mail and models that are kept on other machines."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mailfilter.errors import MailfilterError


@dataclass(frozen=True)
class Imap:
    """How to log in wherever a mailbox is a URL: `imaps://NAME@HOST` for TLS, or
    `imap://NAME@HOST` for STARTTLS. Without a name in the URL, it is the user's address."""

    password_file: Path | None = None
    """A file whose first line is the password or token. `{user}` in its path is the login name.
    With neither this nor `password_command`, the host is looked up in `~/.netrc`."""
    password_command: str | None = None
    """A shell command that prints the password or token. It finds the login name in
    `$MAILFILTER_USER`, and runs again when the server stops accepting what it gave."""
    auth: Literal["password", "xoauth2"] = "password"
    """With `xoauth2`, the file or command gives an OAuth 2 access token."""
    master_user: str | None = None
    """A Dovecot master user, whose one password opens every user's mailbox."""
    ca_file: Path | None = None
    """Certificates to trust in place of the system's, for a private authority or a server that
    signs its own."""
    plaintext: bool = False
    """Whether an `imap://` URL goes without TLS, so that the network sees passwords and mail."""
    timeout: float = 60
    """Seconds that the server may stay silent, or away, before a command fails."""

    def __post_init__(self) -> None:
        if self.password_file and self.password_command:
            raise MailfilterError("give password_file or password_command, not both")
        if self.master_user and self.auth != "password":
            raise MailfilterError('a master_user needs auth = "password"')
        if not 0 < self.timeout <= 86_400:
            raise MailfilterError(f"timeout is above 0 and at most 86400, not {self.timeout}")


@dataclass(frozen=True)
class Store:
    """Where models are kept. By default they are plain files in `state_dir`."""

    postgres: str | None = None
    """A PostgreSQL connection string, such as `postgresql://mailfilter@db.example.org/mail`.
    Models are then shared through that database, and `state_dir` holds this node's copies.
    Keep the password in `~/.pgpass`."""
