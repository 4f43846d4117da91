"""Bringing one user's model up to date. It reads their mailbox and never writes to it.

Whatever fails or is killed, the old model stays whole. NumPy is loaded only if there is work to do.
"""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from mailfilter import __version__
from mailfilter.config.site import Config
from mailfilter.config.sorting import Training
from mailfilter.mailboxes.mailbox import Mailbox
from mailfilter.sorting import ledger
from mailfilter.sorting.journal import Journal
from mailfilter.sorting.mailbox_of import mailbox_of
from mailfilter.sorting.store import open_store, site_user
from mailfilter.sorting.users import User

if TYPE_CHECKING:
    from mailfilter.sorting.model import Summary


class Outcome(NamedTuple):
    """How a training ended, if it did not fail."""

    changed: bool
    summary: "Summary | None" = None
    """Of the new model."""
    note: str = ""
    busy: bool = False
    """Another trainer has this user."""


def train_user(
    config: Config,
    user: User,
    mailbox: Mailbox | None = None,
    progress: bool = False,
    *,
    force: bool = False,
    wait: bool = True,
) -> Outcome:
    """Raises `MailfilterError` or `OSError`. `force` trains in any case, and passes the gate."""
    if not os.path.isdir(user.state_dir):
        os.makedirs(user.state_dir, 0o700, exist_ok=True)
    store = open_store(config)
    with ExitStack() as stack:
        if not stack.enter_context(store.claim(user, wait)):
            return Outcome(False, note="another trainer is at work", busy=True)
        mailboxes = (
            [mailbox] if mailbox else [stack.enter_context(closing(m)) for m in _open(config, user)]
        )
        inputs, last = _inputs(config, user, mailboxes), ledger.load(user)
        same = (inputs, ledger.signature(user.model)) == (last.inputs, last.model)
        if same and time.time() < last.due and not force:
            return Outcome(False, note="nothing has changed")

        from mailfilter.sorting.retraining import retrain

        summary, due, note = retrain(config, user, mailboxes, last, progress, force)
        if summary:
            store.publish(user)
        ledger.Ledger(inputs, ledger.signature(user.model), due).save(user)
        return Outcome(summary is not None, summary, note)


def _open(config: Config, user: User) -> list[Mailbox]:
    if user.mailbox or user != site_user(config):
        return [mailbox_of(config, user)]
    locations = config.training.site_mailboxes
    return [mailbox_of(config, replace(user, mailbox=location)) for location in locations]


@lru_cache(maxsize=1)
def _described(training: Training) -> str:
    return f"{__version__} {training}"


def _inputs(config: Config, user: User, mailboxes: Sequence[Mailbox]) -> str:
    training = config.training
    files = [Journal(user.state_dir).path, *training.stop_word_files, training.word_list]
    parts = [
        _described(training),
        repr(user.sorting),
        *(mailbox.stamp() for mailbox in mailboxes),
        *(ledger.signature(path) for path in files if path),
    ]
    return hashlib.blake2b("\n".join(parts).encode(errors="replace"), digest_size=16).hexdigest()
