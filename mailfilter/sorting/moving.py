"""Carrying out a plan for the backlog, and undoing it.

The journal is written before and after, so if we are stopped in between, a message that was moved
counts as our guess, one that was not counts as no correction, and either command can be run again.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.mailbox import INBOX, Entry, Folder, Mailbox, Role
from mailfilter.sorting.backlog import Move
from mailfilter.sorting.journal import PLAN, SORT, UNDO, Journal
from mailfilter.sorting.retraining import cached_survey
from mailfilter.sorting.store import open_store
from mailfilter.sorting.teaching import ATTENTION
from mailfilter.sorting.users import User

_INBOX = Folder(INBOX, Role.INBOX)


class Undone(NamedTuple):
    """How many messages came back, and how many the user had moved or deleted since."""

    returned: int
    gone: int


def apply(config: Config, user: User, mailbox: Mailbox, moves: Sequence[Move]) -> list[Move]:
    """The moves that were made. A message that has left INBOX meanwhile is passed over."""
    for target in {move.target for move in moves}:
        mailbox.check_move(_INBOX, target)
    now = time.time()

    def record(some: Sequence[Move], by: str) -> None:
        read = {move.key for move in some if move.entry.flags & ATTENTION}
        _record(config, user, [(move.key, move.target.name) for move in some], by, now, read)

    record(moves, PLAN)
    results = mailbox.move(_INBOX, [(move.entry, move.target) for move in moves])
    made = [move for move, done in zip(moves, results, strict=True) if done]
    record(made, SORT)
    return made


def undo(config: Config, user: User, mailbox: Mailbox, progress: bool = False) -> Undone:
    """Bring back to INBOX what the last `apply` moved, if it is still where we put it."""
    with open_store(config).claim(user, wait=True):  # Another node may have the latest journal.
        journal = Journal(user.state_dir).placements()
    ours = {key: move for key, move in journal.items() if move.by in (SORT, PLAN)}
    if not ours:
        raise MailfilterError("there is no sorting to undo")
    last = max(move.time for move in ours.values())
    wanted = {key: move.folder for key, move in ours.items() if move.time == last}
    found = cached_survey(config, user, mailbox, config.training.recipe(), time.time(), progress)[0]
    keys, numbers = found.records.facts["content"].tolist(), found.places["folder"].tolist()
    names = {folder.name for folder in found.folders}
    sources: dict[Folder, list[Entry]] = {}
    returning = set()
    for entry, key, number in zip(found.entries, keys, numbers, strict=True):
        folder = found.folders[number]
        if entry and key in wanted:
            renamed = wanted[key] not in names and folder.role in (Role.FOLDER, Role.JUNK)
            if renamed or folder.name == wanted[key]:
                sources.setdefault(folder, []).append(entry)
                returning.add(key)
    for folder in sources:
        mailbox.check_move(folder, _INBOX)
    read = {key for key in wanted if ours[key].was_read}
    _record(config, user, list(wanted.items()), PLAN, last, read)
    returned = 0
    for folder, entries in sources.items():
        returned += sum(mailbox.move(folder, [(entry, _INBOX) for entry in entries]))
    _record(config, user, list(wanted.items()), UNDO, last, set())
    return Undone(returned, sum(ours[key].by == SORT for key in wanted.keys() - returning))


def _record(
    config: Config, user: User, moves: list[tuple[int, str]], by: str, at: float, read: set[int]
) -> None:
    if moves:
        with open_store(config).claim(user, wait=True):
            Journal(user.state_dir).record(moves, by, at, read)
