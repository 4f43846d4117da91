"""Taking back what training did: the last model, or everything."""

import os
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from mailfilter.config.site import Config
from mailfilter.durable import replacing
from mailfilter.errors import MailfilterError
from mailfilter.sorting import ledger
from mailfilter.sorting.model import Model, Summary
from mailfilter.sorting.store import ModelStore, open_store
from mailfilter.sorting.users import User


def _previous(user: User) -> Path:
    return user.state_dir / "previous"


def _copy(source: Path, target: Path) -> None:
    with open(source, "rb") as old, replacing(target, os.stat(source).st_mode & 0o660) as new:
        shutil.copyfileobj(old, new)


def may_replace(user: User) -> bool:
    """Whether `user.model` is ours, and not some other file that was named by mistake."""
    try:
        with open(user.model, "rb") as file:
            return user.model.parent == user.state_dir or b"mailfilter".startswith(file.read(10))
    except FileNotFoundError:
        return True


def keep_previous(user: User) -> None:
    """Keep the present model for `rollback`."""
    _copy(user.model, _previous(user))


def rollback(config: Config, user: User) -> Summary:
    """Swap the model with the one before it. It stays until the mailbox next changes."""
    store = open_store(config)
    with _claim(store, user):
        if not _previous(user).exists():
            raise MailfilterError("there is no earlier model to bring back")
        earlier = Model.load(_previous(user))
        mode = _previous(user).stat().st_mode & 0o660
        if user.model.exists():
            keep_previous(user)  # `earlier` maps the old file, which outlives its name.
        earlier.save(user.model, mode)
        store.publish(user)
        ledger.load(user)._replace(model=ledger.signature(user.model)).save(user)
    return earlier.summary


def forget(config: Config, user: User) -> bool:
    """Erase the user's model and every file in their state directory. False if there was none."""
    store = open_store(config)
    with _claim(store, user):
        found = user.model.exists() or any(user.state_dir.glob("[!.]*"))
        store.remove(user)
        for path in user.state_dir.iterdir():
            path.unlink()
    return found


def _claim(store: ModelStore, user: User) -> AbstractContextManager[bool]:
    if not may_replace(user):
        raise MailfilterError(f"{user.model} is not a mailfilter model, so it is left alone")
    user.state_dir.mkdir(0o700, parents=True, exist_ok=True)
    return store.claim(user, wait=True)
