"""Finds what would go wrong under a configuration: accounts, permissions, mailboxes and models.

Nothing is changed. A fault in one user's check is a finding, and the other checks go on.
"""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from mailfilter.admin.check_servers import check_database, check_servers, listening
from mailfilter.admin.findings import Finding, access, name_of
from mailfilter.admin.status import age, standing
from mailfilter.config.location import is_url
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError, describe
from mailfilter.mailboxes.mailbox import INBOX, Folder, Mailbox, Role
from mailfilter.mailboxes.places import folder_path
from mailfilter.sorting.mailbox_of import mailbox_of
from mailfilter.sorting.ownership import Owner, account_of, daemon_owner
from mailfilter.sorting.store import ModelStore, open_store
from mailfilter.sorting.users import User

STALE_SECONDS = 7 * 86400  # A week of nightly training has not happened.


def check(config: Config, users: Sequence[User]) -> Iterator[Finding]:
    """Everything found, the site's affairs first."""
    yield Finding("ok", f"{config.path or 'the command line'} is valid")
    daemon = None
    try:
        daemon = None if config.mailbox or not config.path else daemon_owner(config)
    except MailfilterError as error:
        yield Finding("problem", describe(error))
    else:
        yield from _files(config, daemon)
    if listening(config):
        yield from check_servers(config, daemon)
    for location in config.training.site_mailboxes:
        if not (is_url(location) or os.path.exists(location)):
            yield Finding("problem", f"[training] site_mailboxes: {location} does not exist")
    if not users:
        where = f": nothing matches {config.users.mailbox}" if config.users.mailbox else ""
        yield Finding("problem", f"there are no users{where}")
    if config.store.postgres:
        yield check_database(config.store.postgres)
    store = open_store(config)
    sound = 0
    for user in users:
        found = list(_user(config, store, user, daemon))
        sound += not found
        yield from (Finding(level, f"{user.address}: {text}") for level, text in found)
    if sound:
        yield Finding("ok", f"mailbox and model in order for {sound} of {len(users)} users")


def _files(config: Config, daemon: Owner | None) -> Iterator[Finding]:
    if listening(config) and daemon is None:
        yield Finding("problem", "the daemon has no account but root: set [daemon] user")
    if daemon and config.path and listening(config):
        yield from access(daemon, os.R_OK, config.path)
        if any(access(daemon, os.X_OK, sys.executable)):
            text = f"{name_of(daemon.uid)} cannot run {os.path.realpath(sys.executable)}"
            yield Finding("warning", f"{text}, so systemd cannot start the daemon as that account")
    if not config.state_dir.exists():
        yield Finding("warning", f"{config.state_dir} does not exist yet: run 'mailfilter train'")
    elif os.geteuid() == 0 or not config.users.system:
        yield from access(daemon, os.W_OK, config.state_dir)


def _user(config: Config, store: ModelStore, user: User, daemon: Owner | None) -> Iterator[Finding]:
    owner = account_of(user) or daemon
    model = standing(store, user)
    if model.fault:
        yield Finding("problem", f"{model.fault}; mail stays in INBOX until the next training")
    elif model.summary is None:
        if user.sorting.mode != "off":
            yield Finding("warning", "there is no model yet: run 'mailfilter train'")
    else:
        reader = daemon if listening(config) else owner
        yield from access(reader, os.R_OK, store.model_path(user))
    try:
        if not is_url(user.mailbox):
            if not os.path.exists(user.mailbox):
                new = os.path.isdir(user.home or "") and model.summary is None
                yield Finding("warning" if new else "problem", f"{user.mailbox} does not exist")
                return
            yield from access(owner, os.R_OK, user.mailbox)
        with closing(mailbox_of(config, user)) as mailbox:
            folders = mailbox.folders()
            yield from _names(config, user, folders)
            if model.summary and _is_stale(model.summary.trained_at, mailbox, folders):
                old = age(model.summary.trained_at)
                yield Finding("warning", f"the model is {old} old: does the nightly training run?")
        if config.lmtp and not config.lmtp.next_hop:
            yield from _storing(user, folders, daemon)
        elif not (listening(config) or is_url(user.mailbox)):
            yield from _storing(user, folders, owner)
    except (MailfilterError, OSError) as error:
        yield Finding("problem", describe(error))


def _names(config: Config, user: User, folders: Sequence[Folder]) -> Iterator[Finding]:
    """The site's settings may name folders that only some users have. A user's own may not."""

    def named(of: Config | User) -> set[str]:
        rules = (rule.folder for rule in of.sorting.rules)
        return {*rules, *of.sorting.thresholds, *of.sorting.costs, *of.sorting.roles}

    own = named(user) if config.mailbox else named(user) - named(config)
    for name in sorted(own - {INBOX, *(folder.name for folder in folders)}):
        yield Finding("warning", f"the settings name a folder {name!r}, which does not exist")


def _is_stale(trained_at: float, mailbox: Mailbox, folders: Sequence[Folder]) -> bool:
    """An old model is in order if the mailbox has had no mail since."""
    due = trained_at + STALE_SECONDS
    taught = (folder for folder in folders if folder.role is not Role.IGNORED)
    return due < time.time() and any(
        entry.arrived > due for folder in taught for entry in mailbox.entries(folder)
    )


def _storing(user: User, folders: Sequence[Folder], writer: Owner | None) -> Iterator[Finding]:
    if is_url(user.mailbox):
        yield Finding("problem", "the mailbox is on an IMAP server, so [lmtp] needs a next_hop")
        return
    uid = writer.uid if writer else os.geteuid()
    others = [folder.name for folder in folders if folder.role in (Role.FOLDER, Role.JUNK)]
    paths = [user.inbox or folder_path(user.mailbox, INBOX)]
    paths += [folder_path(user.mailbox, name) for name in others]
    if others and not any(paths):
        yield Finding("problem", f"mail cannot be stored in {user.mailbox}: use Maildir or mbox")
    elif not paths[0] and any(os.path.isfile(path) for path in paths if path):
        yield Finding("problem", f"{user.mailbox} has no INBOX to deliver to: set inbox")
    for path in filter(None, paths):
        place = f"{path}/new" if os.path.isdir(f"{path}/new") else path
        if not os.path.exists(place):
            continue
        if (theirs := os.stat(place).st_uid) != uid:
            text = f"{place} belongs to {name_of(theirs)}, but {name_of(uid)} stores the mail"
            yield Finding("problem", text)
            return
        yield from access(writer, os.W_OK, place)
