"""What `init` decides (the way in, the users, the daemon's account), and the text that says so."""

import json
import os
import pwd
from dataclasses import dataclass, replace
from enum import StrEnum
from glob import iglob
from pathlib import Path

from mailfilter.admin import postfix, programs
from mailfilter.config.loading import parse_config
from mailfilter.config.location import PLACEHOLDER, is_url
from mailfilter.config.site import SITE_CONFIG, SITE_STATE, Config, personal_config, personal_state
from mailfilter.errors import MailfilterError
from mailfilter.sorting.ownership import daemon_owner


class Way(StrEnum):
    """How mail reaches us."""

    PROXY = "proxy"
    LMTP = "lmtp"
    CONTENT_FILTER = "content-filter"
    MILTER = "milter"
    DELIVER = "deliver"
    PROCMAIL = "procmail"
    MAILDROP = "maildrop"
    IMAP = "imap"


SERVERS = {
    Way.PROXY: ("lmtp", "127.0.0.1:2424", "/run/dovecot/mailfilter-lmtp"),
    Way.LMTP: ("lmtp", "127.0.0.1:2424", None),
    Way.CONTENT_FILTER: ("smtp", "127.0.0.1:10025", "127.0.0.1:10026"),
    Way.MILTER: ("milter", "127.0.0.1:11332", None),
}
"""For each way that needs the daemon: its section, and `listen` and `next_hop` as shipped."""

PASSWORD_FILE = "imap-password"
_OWN_ACCOUNT = "mailfilter"
_USUAL_ROOTS = ("/var/vmail", "/srv/vmail", "/home/vmail", "/var/mail/vhosts")
_USUAL_LAYOUTS = ("{domain}/{local}/Maildir", "{domain}/{local}")


@dataclass(frozen=True)
class Setup:
    """What the administrator has asked for. `completed` fills in the rest."""

    way: Way | None = None
    path: Path | None = None
    mailbox: str | None = None
    inbox: str | None = None
    system: bool = False
    domains: tuple[str, ...] = ()
    delimiters: str | None = None
    state_dir: str | None = None
    daemon_user: str | None = None
    listen: str | None = None
    next_hop: str | None = None
    exim: bool = False

    @property
    def personal(self) -> bool:
        """Whether it is for one person's mailbox."""
        return not (self.system or PLACEHOLDER.search(self.mailbox or ""))

    def config(self) -> Config:
        """The configuration as it will be read. Raises if it is not a valid one."""
        return parse_config(self.text(), self.path or SITE_CONFIG)

    def text(self) -> str:
        """The configuration file."""
        places = {"mailbox": self.mailbox, "inbox": self.inbox}
        sections: dict[str, dict[str, object]] = {"": {"state_dir": self.state_dir}}
        if self.personal:
            sections[""] |= places
        else:
            sections["users"] = {
                **places,
                "system": self.system,
                "domains": self.domains,
                "delimiters": self.delimiters,
            }
        if is_url(self.mailbox or ""):
            sections["imap"] = {"password_file": PASSWORD_FILE}
        if self.way in SERVERS:
            sections[SERVERS[self.way][0]] = {"listen": self.listen, "next_hop": self.next_hop}
        sections["daemon"] = {"user": self.daemon_user}
        lines = ["# docs/configuration.md lists every key. 'mailfilter check' tests this file."]
        for name, keys in sections.items():
            # JSON's strings, lists and booleans are TOML's too.
            values = [f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in keys.items() if v]
            lines += ["", f"[{name}]", *values] if name and values else values
        return "\n".join(lines) + "\n"


def completed(setup: Setup) -> Setup:
    """Fill in from the machine what was not asked for, and refuse what cannot work."""
    if not (setup.mailbox or setup.system):
        setup = replace(setup, mailbox=_usual_mailbox())
    way = setup.way or _usual_way(setup)
    if reason := _objection(setup, way):
        raise MailfilterError(reason)
    if setup.personal:
        # Written out, since cron and the mail server do not see this shell's XDG variables.
        state_dir = setup.state_dir or str(personal_state())
        return replace(setup, way=way, path=setup.path or personal_config(), state_dir=state_dir)
    mta = {} if setup.exim else postfix.settings()
    local = postfix.items(mta.get("mydestination", "")) if setup.system else []
    if way not in SERVERS and not setup.mailbox:
        setup = replace(setup, mailbox=_home_mailbox(mta.get("home_mailbox", "")))
    _, listen, next_hop = SERVERS.get(way, (None, None, None))
    setup = replace(
        setup,
        way=way,
        path=setup.path or SITE_CONFIG,
        state_dir=setup.state_dir or str(SITE_STATE),
        domains=setup.domains or tuple(name for name in local if not set(name) & set(":/")),
        delimiters=mta.get("recipient_delimiter"),
        listen=setup.listen or listen,
        next_hop=setup.next_hop or next_hop,
    )
    if way in SERVERS or not setup.system:
        return replace(setup, daemon_user=setup.daemon_user or _daemon_user(setup))
    return setup


def _usual_mailbox() -> str:
    if os.geteuid() != 0:
        if os.path.isdir(own := os.path.expanduser("~/Maildir")):
            return own
        raise MailfilterError("there is no ~/Maildir: say where your mail is with --mailbox PATH")
    for template in (f"{root}/{layout}" for root in _USUAL_ROOTS for layout in _USUAL_LAYOUTS):
        if any(iglob(PLACEHOLDER.sub("*", template) + "/cur")):
            return template
    raise MailfilterError(
        "say where the mail is: --mailbox '/var/vmail/{domain}/{local}/Maildir' for virtual users,"
        " --system for the machine's accounts, or --mailbox PATH for one person"
    )


def _home_mailbox(setting: str) -> str:
    """Where Postfix puts accounts' mail now. Stored anywhere else, they would not find it."""
    if not setting.endswith("/"):
        raise MailfilterError(
            "say where the accounts read their mail: --mailbox '{home}/Maildir', or for mboxes"
            " --mailbox '{home}/mail' --inbox '/var/mail/{local}'"
        )
    return "{home}/" + setting.rstrip("/")


def _usual_way(setup: Setup) -> Way:
    if setup.personal:
        return Way.IMAP if is_url(setup.mailbox or "") else Way.DELIVER
    if programs.find("dovecot") or is_url(setup.mailbox or ""):
        return Way.PROXY
    return Way.DELIVER if setup.system else Way.LMTP


def _objection(setup: Setup, way: Way) -> str | None:
    remote = is_url(setup.mailbox or "")
    if way is Way.IMAP and not (remote and setup.personal):
        return "--way imap is for one account: give --mailbox imaps://NAME@HOST"
    if remote and way in (Way.LMTP, Way.DELIVER, Way.PROCMAIL, Way.MAILDROP):
        return f"--way {way} stores mail on this machine, but the mailbox is on an IMAP server"
    if setup.personal and way in SERVERS:
        return f"--way {way} is for a site: put {{local}} in --mailbox, or give --system"
    if way is Way.LMTP and setup.system:
        return "the daemon cannot write into accounts' own mailboxes: use --way proxy or deliver"
    if way in (Way.PROCMAIL, Way.MAILDROP, Way.DELIVER) and not (setup.personal or setup.system):
        return f"--way {way} is for one person or --system. Virtual users take proxy or lmtp"
    if setup.exim and way not in (Way.PROXY, Way.LMTP):
        return "--exim goes with --way proxy or lmtp"
    if setup.listen and way not in SERVERS:
        return f"--way {way} runs no server, so it takes no --listen"
    if setup.next_hop and way not in (Way.PROXY, Way.CONTENT_FILTER):
        return "--next-hop goes with --way proxy or content-filter"
    reached_by_postfix = [setup.listen, setup.next_hop if way is Way.CONTENT_FILTER else None]
    if any(address.startswith("/") for address in reached_by_postfix if address):
        return "give HOST:PORT here. docs/install.md shows how to change to a Unix socket"
    return None


def _daemon_user(setup: Setup) -> str:
    if setup.system or is_url(setup.mailbox or ""):
        return _OWN_ACCOUNT
    owner = daemon_owner(setup.config())
    if owner is None:
        raise MailfilterError(
            f"found no mailbox at {setup.mailbox} that an account other than root owns: correct"
            " --mailbox, or name the account that will own the mail with --daemon-user"
        )
    try:
        return pwd.getpwuid(owner.uid).pw_name
    except KeyError:
        raise MailfilterError(
            f"the mail belongs to uid {owner.uid}, which has no account:"
            f" make one with 'useradd --system --uid {owner.uid} vmail'"
        ) from None
