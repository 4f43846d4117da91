"""Taking back what training did: the last model, or everything."""

import os
import shutil
from pathlib import Path

from mailfilter.config.site import Config
from mailfilter.durable import replacing
from mailfilter.errors import MailfilterError
from mailfilter.sorting import ledger
from mailfilter.sorting.model import Model, Summary
from mailfilter.sorting.store import open_store
from mailfilter.sorting.users import User


def _previous(user: User) -> Path:
    return user.state_dir / "previous"


def _copy(source: Path, target: Path) -> None:
    with open(source, "rb") as old, replacing(target, os.stat(source).st_mode & 0o660) as new:
        shutil.copyfileobj(old, new)


def keep_previous(user: User) -> None:
    """Keep the present model for `rollback`."""
    _copy(user.model, _previous(user))


def rollback(config: Config, user: User) -> Summary:
    """Swap the model with the one before it. It stays until the mailbox next changes."""
    if not _previous(user).exists():
        raise MailfilterError("there is no earlier model to bring back")
    store = open_store(config)
    with store.claim(user, wait=True):
        earlier = Model.load(_previous(user))
        mode = _previous(user).stat().st_mode & 0o660
        if user.model.exists():
            keep_previous(user)  # `earlier` maps the old file, which outlives its name.
        earlier.save(user.model, mode)
        store.publish(user)
        ledger.load(user)._replace(model=ledger.signature(user.model)).save(user)
    return earlier.summary


def forget(config: Config, user: User) -> None:
    """Erase the user's model and every file in their state directory."""
    store = open_store(config)
    user.state_dir.mkdir(0o700, parents=True, exist_ok=True)
    with store.claim(user, wait=True):
        store.remove(user)
        for path in user.state_dir.iterdir():
            path.unlink()
