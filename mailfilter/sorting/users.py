"""Who is a local user, and where their mailbox and state are.

Users come from a path template, the system's accounts, or `[user."ADDRESS"]` sections. No address
leads outside a mailbox or the state directory: one that is not a plain file name is nobody's.
"""

import os
import pwd
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mailfilter.config.location import PLACEHOLDER, fill, is_url
from mailfilter.config.site import Config, UserSection
from mailfilter.config.sorting import Sorting
from mailfilter.errors import MailfilterError
from mailfilter.sorting.addresses import domain_forms, is_file_name, split_address, split_tag

USERS_FOLDER = "users"
MODEL_FILE = "model"
_NOBODY = 65534
_NO_SECTION = UserSection()


@dataclass(frozen=True)
class User:
    """One mailbox, its settings and what is learned from it."""

    address: str
    """In lower case and without a tag. Where all domains share their users, just the name."""
    mailbox: str = field(compare=False)
    sorting: Sorting = field(compare=False)
    state_dir: Path = field(compare=False)
    model: Path = field(compare=False)
    inbox: str | None = field(default=None, compare=False)
    uid: int | None = field(default=None, compare=False)
    gid: int | None = field(default=None, compare=False)
    """With `uid`, those of a system account."""
    home: str | None = field(default=None, compare=False)
    """The directory that must exist before we create the mailbox. None for an IMAP account."""


class Recipient(NamedTuple):
    """A user, as one address names them."""

    user: User
    tag: str | None = None


class NoSuchUser(MailfilterError):
    """The explicit map or the account database lacks the user: a permanent failure."""


class NoMailbox(MailfilterError):
    """The user's directory is not there. It may be tomorrow: a temporary failure."""


def personal_user(
    config: Config, mailbox: str, inbox: str | None = None, model: Path | None = None
) -> User:
    """The owner of a mailbox that no site lists. Each such mailbox has a state of its own."""
    import hashlib  # Slow to import, and a site's users need none.

    identity = mailbox if is_url(mailbox) else os.path.realpath(mailbox)
    name = hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]
    state = config.state_dir / "mailboxes" / name
    try:
        address = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        address = str(os.geteuid())
    model = model or state / MODEL_FILE
    return User(address, mailbox, config.sorting, state, model, inbox, home=_home(mailbox, {}))


def _home(template: str, values: dict[str, str]) -> str | None:
    """The path as far as its last placeholder's name goes, or without one the mailbox's parent."""
    if is_url(template):
        return None
    if match := re.match(r".*\{\w+\}[^/]*", template):
        return fill(match[0], values)
    return os.path.dirname(template)


def _names(directory: str | Path) -> list[str]:
    try:
        return [name for name in os.listdir(directory) if not name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _listed(template: str) -> Iterator[str]:
    """The address in each path that fits the template, listing each directory once."""
    found: list[tuple[str, dict[str, str]]] = [("/", {})]
    for part in template.strip("/").split("/"):
        keys = PLACEHOLDER.findall(part)
        if not keys:
            found = [(os.path.join(path, part), values) for path, values in found]
            continue
        pattern = re.compile("(.+)".join(map(re.escape, PLACEHOLDER.split(part)[::2])))
        found = [
            (os.path.join(path, name), values | dict(zip(keys, match.groups(), strict=True)))
            for path, values in found
            for name in _names(path)
            if (match := pattern.fullmatch(name))
        ]
    for _, values in found:
        if "address" in values:
            yield values["address"]
        else:
            yield "@".join(values[key] for key in ("local", "domain") if key in values)


class Users:
    """A configuration's users. A look-up costs a `stat` or two, so new users need no restart."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._accounts = accounts = config.users
        self._template = accounts.mailbox or ("{home}/Maildir" if accounts.system else None)
        self._states = config.state_dir / USERS_FOLDER
        self._by_domain = not accounts.system and (
            self._template is None or "{domain}" in self._template or "{address}" in self._template
        )
        self._domains = {domain_forms(domain)[0] for domain in accounts.domains}
        if not self._domains and not self._by_domain:
            self._domains = {"localhost", os.uname().nodename.lower()}
        self._person = None
        if config.mailbox:
            self._person = personal_user(config, config.mailbox, config.inbox)
        self._sections: dict[tuple[str, str], UserSection] = {}
        self._aliases: dict[tuple[str, str], tuple[str, str]] = {}
        for address, section in config.user.items():
            key = self._key(*split_address(address))
            self._sections[key] = section
            for name in (address, *section.aliases):
                alias = self._key(*split_address(name))
                if alias in self._aliases:
                    raise MailfilterError(f"{name} is named twice in the [user] sections")
                self._aliases[alias] = key
            if self._user(*key) is None and not accounts.system:
                raise MailfilterError(f'[user."{address}"] is not an address in one of our domains')

    def find(self, address: str) -> Recipient | None:
        """The known local user whom an address reaches, if any."""
        local, domain = split_address(address)
        name, tag = split_tag(local, self._accounts.delimiters)
        if self._person:
            ours = name == self._person.address and (not domain or domain in self._domains)
            return Recipient(self._person, tag) if ours else None
        # A user whose own name holds a delimiter comes first, as in Postfix.
        readings = [(name, tag)] if name == local else [(local, None), (name, tag)]
        for candidate, its_tag in readings:
            key = self._key(candidate, domain)
            key = self._aliases.get(key, key)
            user = self._user(*key)
            if user and (key in self._sections or self._exists(user)):
                return Recipient(user, its_tag)
        return None

    def for_delivery(self, address: str) -> Recipient:
        """Like `find`, for storing mail: raises `NoSuchUser` (550) or `NoMailbox` (4xx)."""
        recipient = self.find(address)
        if recipient is None and (self._accounts.system or not self._template):
            raise NoSuchUser("no such user")
        if recipient is None or not os.path.exists(recipient.user.home or ""):
            raise NoMailbox("the user's directory does not exist")
        return recipient

    def all(self) -> list[User]:
        """Everyone who has a mailbox, a section or a state, by address."""
        if self._person:
            return [self._person]
        settled = [self._user(*key) for key in self._sections]
        settled += [found.user for name in _names(self._states) if (found := self.find(name))]
        users = {user for user in settled if user}
        for name in self._candidates():
            found = self.find(name)
            if found and (is_url(found.user.mailbox) or os.path.exists(found.user.mailbox)):
                users.add(found.user)
        return sorted(users, key=lambda user: user.address)

    def _candidates(self) -> list[str]:
        if self._accounts.system:
            return [account.pw_name for account in pwd.getpwall()]
        return (
            list(_listed(self._template)) if self._template and not is_url(self._template) else []
        )

    def _key(self, local: str, domain: str) -> tuple[str, str]:
        return (local, "") if not self._by_domain and domain in self._domains else (local, domain)

    def _exists(self, user: User) -> bool:
        if user.uid is not None:
            return user.uid >= self._accounts.first_uid and user.uid != _NOBODY
        if user.home is None and self._domains:
            return True
        # A node that only tags may see the state but not the mailboxes.
        return os.path.exists(user.home or "") or os.path.exists(user.state_dir)

    def _user(self, local: str, domain: str) -> User | None:
        """The user that the configuration describes for this name, whether or not they exist."""
        address = f"{local}@{domain}" if domain else local
        if not (is_file_name(local) and is_file_name(address)) or "@" in local:
            return None
        section = self._sections.get((local, domain), _NO_SECTION)
        template = section.mailbox or self._template
        if template is None or not (section.mailbox or self._is_ours(domain)):
            return None
        values = {"local": local, "domain": domain, "address": address}
        uid = gid = None
        if self._accounts.system and not domain:
            try:
                account = pwd.getpwnam(local)
            except KeyError:
                return None
            uid, gid, values["home"] = account.pw_uid, account.pw_gid, account.pw_dir
        for form in domain_forms(domain)[1:]:
            coded = values | {"domain": form, "address": f"{local}@{form}"}
            if os.path.exists(_home(template, coded) or ""):
                values = coded
        inbox = section.inbox or self._accounts.inbox
        state = self._states / address
        return User(
            address,
            mailbox=fill(template, values),
            sorting=section.sorting or self._config.sorting,
            state_dir=state,
            model=state / MODEL_FILE,
            inbox=fill(inbox, values) if inbox else None,
            uid=uid,
            gid=gid,
            home=_home(template, values),
        )

    def _is_ours(self, domain: str) -> bool:
        if not self._by_domain:
            return not domain
        return is_file_name(domain) and (not self._domains or domain in self._domains)
