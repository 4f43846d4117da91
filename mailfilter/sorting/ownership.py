"""Who owns a user's state, so that the daemon and that user can read it and nobody else can.

The daemon's user and group are those of `state_dir`. A virtual user's directory is the daemon's,
with mode 0700. A system account's is the account's own, with the daemon's group and mode 2750, so
files written there with `FILE_MODE` get that group. Failures raise `OSError`.
"""

import os
import pwd
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError
from mailfilter.sorting.users import USERS_FOLDER, User, Users

FILE_MODE = 0o640
_SHARED_MODE = 0o755  # Every account must get through to its own directory.
_VIRTUAL_MODE = 0o700
_ACCOUNT_MODE = 0o2750


class Owner(NamedTuple):
    """The identity that reads a user's mail and writes their state."""

    uid: int
    gid: int


def prepare_state(config: Config, user: User) -> Owner | None:
    """Make the user's state directory. Under root, say whom to `become` before using it."""
    if os.geteuid() != 0 or not user.state_dir.is_relative_to(config.state_dir / USERS_FOLDER):
        os.makedirs(user.state_dir, _VIRTUAL_MODE, exist_ok=True)
        return None
    if not config.state_dir.exists():
        create_state_dir(config)
    with ExitStack() as stack:
        top = os.open(config.state_dir, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, top)
        status = os.fstat(top)
        daemon = Owner(status.st_uid, status.st_gid)
        users = _directory(stack, top, user.state_dir.parent.name, daemon, _SHARED_MODE)
        if user.uid is None or user.gid is None:
            _directory(stack, users, user.state_dir.name, daemon, _VIRTUAL_MODE)
            owner = daemon
        else:
            _directory(
                stack, users, user.state_dir.name, daemon._replace(uid=user.uid), _ACCOUNT_MODE
            )
            owner = Owner(user.uid, user.gid)
    return owner if owner.uid else None


def account_of(user: User) -> Owner | None:
    """The user's own identity, if they are a system account."""
    return None if user.uid is None or user.gid is None else Owner(user.uid, user.gid)


def daemon_owner(config: Config) -> Owner | None:
    """Whom the daemon runs as, or None if nothing but root is in sight.

    That is `[daemon] user`, else the owner of `state_dir`, else that of the virtual users' mail.
    """
    if name := config.daemon.user:
        try:
            account = pwd.getpwnam(name)
        except (KeyError, ValueError):
            raise MailfilterError(f"[daemon] user: there is no account named {name!r}") from None
        return Owner(account.pw_uid, account.pw_gid) if account.pw_uid else None
    for path in _owned_by_daemon(config):
        with suppress(OSError):
            status = os.stat(path)
            if status.st_uid:
                return Owner(status.st_uid, status.st_gid)
    return None


def _owned_by_daemon(config: Config) -> Iterator[str | Path]:
    yield config.state_dir
    if not config.users.system:
        yield from (user.mailbox for user in Users(config).all())


def create_state_dir(config: Config) -> None:
    """Make `state_dir`, and under root give it to the daemon's user if there is one."""
    owner = daemon_owner(config) if os.geteuid() == 0 else None
    for folder in reversed([config.state_dir, *config.state_dir.parents]):
        if not folder.exists():
            folder.mkdir(exist_ok=True)
            folder.chmod(_SHARED_MODE)
    if owner:
        os.chown(config.state_dir, *owner)


def groups_of(owner: Owner) -> list[int]:
    """The groups that the account would have at a login."""
    try:
        return os.getgrouplist(pwd.getpwuid(owner.uid).pw_name, owner.gid)
    except KeyError:
        return []


def become(owner: Owner | None) -> None:
    """Give up root for good. Call it in a child process, once its imports are done."""
    if owner is None:
        return
    os.setgroups(groups_of(owner))
    os.setgid(owner.gid)
    os.setuid(owner.uid)
    os.umask(0o777 & ~_ACCOUNT_MODE)


def _directory(stack: ExitStack, parent: int, name: str, owner: Owner, mode: int) -> int:
    """By descriptor, since whoever owns the parent could put a symbolic link in root's way."""
    with suppress(FileExistsError):
        os.mkdir(name, _VIRTUAL_MODE, dir_fd=parent)
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    stack.callback(os.close, descriptor)
    os.fchown(descriptor, *owner)
    os.fchmod(descriptor, mode)
    return descriptor
