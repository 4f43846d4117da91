"""The whole configuration, and the sections that say who the users are."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mailfilter.config.location import PLACEHOLDER, Location
from mailfilter.config.remote import Imap, Store
from mailfilter.config.servers import Daemon, Lmtp, Metrics, Milter, Smtp
from mailfilter.config.sorting import Sorting, Training
from mailfilter.errors import MailfilterError

SITE_CONFIG = Path("/etc/mailfilter/mailfilter.toml")
SITE_STATE = Path("/var/lib/mailfilter")


def _own_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or os.path.expanduser(default), "mailfilter")


def personal_config() -> Path:
    """Where one person's configuration is looked for."""
    return _own_folder("XDG_CONFIG_HOME", "~/.config") / SITE_CONFIG.name


def personal_state() -> Path:
    """Where one person's models are kept."""
    return _own_folder("XDG_STATE_HOME", "~/.local/state")


@dataclass(frozen=True)
class Accounts:
    """Who the local users are, and where their mail is. With neither `mailbox` nor `system`, the
    `[user."ADDRESS"]` sections are an explicit map, and nobody else is a user."""

    mailbox: Location | None = None
    """Each user's mailbox: a path or an `imaps://` URL with `{local}`, `{domain}` or `{address}`
    in it, filled in lower case. For system accounts it may start with `{home}`, and is
    `{home}/Maildir` unless set."""
    inbox: Location | None = None
    """The same for an INBOX that lies outside the mailbox, such as `/var/mail/{local}`."""
    system: bool = False
    """Whether users are the machine's accounts."""
    domains: tuple[str, ...] = ()
    """The domains whose addresses are ours. Unless set: any domain that has a directory if
    `mailbox` is a path that names the domain, and otherwise the host's name and `localhost`."""
    delimiters: str = "+"
    """Each of these characters starts an address's tag, like Postfix's `recipient_delimiter`."""
    first_uid: int = 1000
    """System accounts below this one are not users, unless they have a section of their own."""

    def __post_init__(self) -> None:
        known = {"local", "address", "home"} if self.system else {"local", "address", "domain"}
        for key, template in (("mailbox", self.mailbox), ("inbox", self.inbox)):
            if template is None:
                continue
            names = set(PLACEHOLDER.findall(template))
            if "home" in names - known:
                raise MailfilterError(f"{key} can use {{home}} only with system = true")
            if unknown := names - known:
                choices = ", ".join(f"{{{name}}}" for name in sorted(known))
                raise MailfilterError(f"{key} can use {choices}, but not {{{min(unknown)}}}")
            if not names - {"domain"}:
                raise MailfilterError(
                    f"{key} would be shared by several users: put {{local}} in it, or start it"
                    f" with {{home}} for system accounts. For one person, set {key} at the top of"
                    " the file, before any section"
                )


@dataclass(frozen=True)
class UserSection:
    """One user's settings. Any key of `[sorting]` can be set here too: the user's rules are tried
    before the site's, tables are merged, and other keys replace the site's."""

    mailbox: Location | None = None
    """This user's mailbox, in place of the one that `[users]` gives."""
    inbox: Location | None = None
    """This user's INBOX, if it lies outside the mailbox."""
    aliases: tuple[str, ...] = ()
    """Other addresses that reach this user and nobody else."""
    sorting: Sorting | None = field(default=None, metadata={"key": False})


@dataclass(frozen=True)
class Config:
    """Keys at the top of the file, before any section."""

    state_dir: Path = SITE_STATE
    """Where models, caches and journals are kept. A personal configuration keeps them in
    `~/.local/state/mailfilter` unless this is set."""
    mailbox: Location | None = None
    """Makes this a personal configuration: the path or `imaps://` URL of its one mailbox."""
    inbox: Location | None = None
    """That person's INBOX, if it lies outside the mailbox."""
    users: Accounts = field(default_factory=Accounts)
    user: Mapping[str, UserSection] = field(default_factory=dict)
    sorting: Sorting = field(default_factory=Sorting)
    training: Training = field(default_factory=Training)
    lmtp: Lmtp | None = None
    smtp: Smtp | None = None
    milter: Milter | None = None
    metrics: Metrics | None = None
    daemon: Daemon = field(default_factory=Daemon)
    imap: Imap = field(default_factory=Imap)
    store: Store = field(default_factory=Store)
    path: Path | None = field(default=None, metadata={"key": False})

    def __post_init__(self) -> None:
        shared = self.users.mailbox or self.users.system
        if self.mailbox and (shared or self.user):
            raise MailfilterError(
                "a mailbox at the top of the file is for one person, and cannot be combined with"
                ' a mailbox in [users] or with [user."ADDRESS"] sections'
            )
        if self.inbox and not self.mailbox:
            raise MailfilterError("an inbox at the top of the file needs a mailbox there too")
        if self.mailbox and PLACEHOLDER.search(self.mailbox):
            raise MailfilterError("a mailbox with placeholders belongs in the [users] section")
        for address, section in self.user.items():
            if not (shared or section.mailbox):
                raise MailfilterError(f'[user."{address}"] needs a mailbox, since [users] has none')
