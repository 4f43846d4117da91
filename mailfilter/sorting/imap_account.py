"""A user's IMAP account, from their mailbox's URL and the `[imap]` section."""

import netrc
import os
import subprocess
from functools import partial
from urllib.parse import unquote, urlsplit

from mailfilter.config.remote import Imap
from mailfilter.errors import MailfilterError, describe
from mailfilter.mailboxes.imap_connection import Account
from mailfilter.message.charsets import decode
from mailfilter.sorting.users import User

_MAX_SECRET_BYTES = 1 << 16  # OAuth tokens run to a few kilobytes.
_FORM = "write imaps://NAME@HOST or imaps://NAME@HOST:PORT"


def account_of(settings: Imap, user: User) -> Account:
    """Nothing is read or run until the password is needed. No error repeats the URL."""
    try:
        url = urlsplit(user.mailbox)
        host, port, has_password = url.hostname, url.port, url.password is not None
    except ValueError:
        raise MailfilterError(f"the mailbox's URL is malformed: {_FORM}") from None
    if has_password:
        raise MailfilterError(
            "a password in a URL is open to other users and to logs:"
            " set password_file or password_command in [imap]"
        )
    name = unquote(url.username or "") or user.address
    if not (host and name.isprintable()) or url.path.strip("/") or url.query or url.fragment:
        raise MailfilterError(f"the mailbox's URL must name an account and no folder: {_FORM}")
    if user.inbox:
        raise MailfilterError("an IMAP account has its own INBOX, so inbox cannot be set for it")
    implicit_tls = url.scheme == "imaps"
    return Account(
        host,
        port or (993 if implicit_tls else 143),
        name,
        partial(_secret, settings, host, name),
        implicit_tls=implicit_tls,
        starttls=not (implicit_tls or settings.plaintext),
        ca_file=str(settings.ca_file) if settings.ca_file else None,
        xoauth2=settings.auth == "xoauth2",
        master_user=settings.master_user,
        timeout=settings.timeout,
    )


def _secret(settings: Imap, host: str, name: str) -> str:
    if settings.password_command:
        source, data = (
            "password_command",
            _output(settings.password_command, name, settings.timeout),
        )
    elif settings.password_file:
        source = str(settings.password_file).replace("{user}", name.replace("/", "_"))
        try:
            with open(source, "rb") as file:
                data = file.read(_MAX_SECRET_BYTES)
        except OSError as error:
            raise MailfilterError(f"cannot read the password: {describe(error)}") from error
    else:
        return _from_netrc(host, settings.master_user or name)
    secret = "".join(decode(data).strip().splitlines()[:1]).strip()
    if not secret or "\0" in secret:
        raise MailfilterError(f"{source} gives no password")
    return secret


def _output(command: str, name: str, timeout: float) -> bytes:
    try:
        return subprocess.run(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=os.environ | {"MAILFILTER_USER": name},
            timeout=timeout,
            check=True,
        ).stdout[:_MAX_SECRET_BYTES]
    except subprocess.TimeoutExpired:
        raise MailfilterError(f"password_command took over {timeout:g} seconds") from None
    except subprocess.CalledProcessError as error:
        raise MailfilterError(f"password_command ended with status {error.returncode}") from None


def _from_netrc(host: str, name: str) -> str:
    try:
        login, _, password = netrc.netrc().hosts.get(host, ("", "", ""))
    except FileNotFoundError:
        login = password = ""
    except (OSError, ValueError, netrc.NetrcParseError):  # Its text may quote the password.
        raise MailfilterError("~/.netrc must be well-formed, and readable by you alone") from None
    if not password or login not in ("", name):
        raise MailfilterError(
            f"there is no password for {name} at {host}: set password_file or password_command"
            " in the configuration's [imap] section, or add the host to ~/.netrc"
        )
    return password
