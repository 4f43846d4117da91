"""Where the mail that has piled up in INBOX would go. Nothing here changes anything.

The user's model has learned that this very mail stays in INBOX, so it files little of it. The rest
is judged by a model made for the purpose, in which INBOX teaches only up to the time when mail
began to pile up there. What the user left in INBOX while they were still filing, they meant to
leave.
"""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from mailfilter.config.site import Config
from mailfilter.mailboxes.mailbox import DRAFT, INBOX, NOT_JUNK, Entry, Folder, Mailbox, Role
from mailfilter.message.document import ANALYSED_BYTES
from mailfilter.message.files import read_stored
from mailfilter.parallel import cores, parallel_map
from mailfilter.progress import shown
from mailfilter.sorting.fitting import NothingToLearn, fit_model
from mailfilter.sorting.journal import PLAN, Journal, Placement
from mailfilter.sorting.judging import Judge
from mailfilter.sorting.model import Model
from mailfilter.sorting.retraining import cached_survey, is_own_model, own_addresses
from mailfilter.sorting.sorter import no_model
from mailfilter.sorting.store import open_store
from mailfilter.sorting.survey import Survey
from mailfilter.sorting.teaching import INBOX_CLASS, SPAM_CLASS, Lessons, lessons
from mailfilter.sorting.users import User
from mailfilter.sorting.verdict import Verdict

_CHUNK = 200
_PATIENCE = 900
_STILL_FILED = 0.1  # Of the former rate, at most.


class Move(NamedTuple):
    """One message that is to go to another folder."""

    entry: Entry
    key: int
    """Its content key."""
    target: Folder
    probability: float
    reason: str
    subject: str


class Plan(NamedTuple):
    """Oldest first."""

    moves: list[Move]
    staying: int


def plan(
    config: Config,
    user: User,
    mailbox: Mailbox,
    site: Model | None,
    *,
    afresh: bool = False,
    progress: bool = False,
) -> Plan:
    """A model that was named, and comes from another mailbox, decides alone.

    With `afresh`, all that is in INBOX is taken to have piled up, but no more of it to be spam.
    """
    sorting, now = user.sorting, time.time()
    if sorting.mode != "bulk":  # The other modes only keep us from filing unasked.
        sorting = replace(sorting, mode="file")
    with open_store(config).claim(user, wait=True):  # Another node may have the latest state.
        relearn, journal = is_own_model(user), Journal(user.state_dir).placements()
        if not relearn and not user.model.exists():
            raise no_model(user)
        stored = Model.load(user.model) if user.model.exists() else None
    recipe = stored.recipe if stored else config.training.recipe()
    found = cached_survey(config, user, mailbox, recipe, now, progress)[0]
    taught = lessons(found.folders, found.places, found.records.facts, journal, now)
    inbox = [number for number, folder in enumerate(found.folders) if folder.name == INBOX]
    in_inbox = np.isin(found.places["folder"], inbox)
    unfiled = in_inbox & ~_kept(found, taught, journal)
    models = [stored] if stored else []
    if relearn and unfiled.any():
        taught, addresses = _without_backlog(taught, unfiled, afresh), own_addresses(config, user)
        with suppress(NothingToLearn):
            models.append(fit_model(recipe, found.records, taught, sorting, now, addresses))

    judges = [Judge(model, sorting, site) for model in models] or [Judge(None, sorting, site)]
    rows = np.flatnonzero(unfiled).tolist()
    tasks = [rows[at : at + _CHUNK] for at in range(0, len(rows), _CHUNK)]
    results = parallel_map(
        lambda some: _moves(mailbox, found, some, judges),
        tasks,
        timeout=_PATIENCE,
        workers=min(cores(), mailbox.max_readers or cores()),
    )
    moves: dict[int, Move] = {}
    for some in shown(results, len(tasks), "judging") if progress else results:
        moves |= some
    return Plan([moves[row] for row in sorted(moves)], int(in_inbox.sum()) - len(moves))


def _kept(found: Survey, taught: Lessons, journal: dict[int, Placement]) -> NDArray[np.bool_]:
    """For mail in INBOX: whether the user has put it back there, or has filed a copy of it."""
    contents = found.records.facts["content"]
    filing = [n for n, f in enumerate(found.folders) if f.role in (Role.FOLDER, Role.JUNK)]
    filed = np.isin(found.places["folder"], filing) & np.array([*map(bool, found.entries)], bool)
    moved = np.array([key for key, move in journal.items() if move.by != PLAN], np.uint64)
    returned = contents[taught.corrected & (taught.labels == INBOX_CLASS)]
    drafts = contents[found.places["flags"] & DRAFT > 0]
    return np.isin(contents, np.concatenate((contents[filed], moved, returned, drafts)))


def _piling_up(left: NDArray[np.bool_]) -> int:
    """Given whether each message was left in INBOX, where the user all but stopped filing.

    It is the likeliest point at which one rate gave way to another, or the end if there is none.
    """

    def likelihood(hits: NDArray[Any], trials: NDArray[Any]) -> Any:
        return xlogy(hits, hits / trials) + xlogy(trials - hits, 1 - hits / trials)

    total, size = left.sum(), len(left)
    if size < 2:
        return size
    hits, trials = left.cumsum()[:-1], np.arange(1, size)
    gains = likelihood(hits, trials) + likelihood(total - hits, size - trials)
    stopped = 1 - (total - hits) / (size - trials) < (1 - hits / trials) * _STILL_FILED
    gains = np.where(stopped, gains, -np.inf)
    return int(gains.argmax()) + 1 if stopped.any() else size


def _without_backlog(taught: Lessons, unfiled: NDArray[np.bool_], afresh: bool) -> Lessons:
    # Another filter may go on filling Junk, so that shows a habit only if nothing else does.
    in_folders = (taught.labels > SPAM_CLASS) & (taught.weights >= 1)
    in_junk = (taught.labels == SPAM_CLASS) & (taught.spam_weights >= 1)
    rows = np.flatnonzero(unfiled | (in_folders if in_folders.any() else in_junk))
    piled = rows[_piling_up(unfiled[rows]) :]
    counted = np.ones(len(unfiled), bool)
    counted[piled] = ~unfiled[piled]
    weights = taught.weights * (~unfiled if afresh else counted)
    # Even afresh, INBOX shows what good mail is. Without it, all that no folder holds is spam.
    return replace(taught, weights=weights, spam_weights=taught.spam_weights * counted)


def _moves(
    mailbox: Mailbox, found: Survey, rows: list[int], judges: list[Judge]
) -> dict[int, Move]:
    """By row. The first judge that would file a message has its way."""
    folders = {folder.name: folder for folder in found.folders}
    entries = [entry for row in rows if (entry := found.entries[row])]
    raws = mailbox.read(folders[INBOX], entries, ANALYSED_BYTES)
    read = [each for each in zip(rows, entries, raws, strict=True) if each[2] is not None]
    documents = [read_stored(entry.place, raw or b"") for _, entry, raw in read]
    moves: dict[int, Move] = {}
    for judge in judges if documents else ():
        results = zip(read, documents, judge.judge(documents), strict=True)
        for (row, entry, _), document, (verdict, probabilities) in results:
            if row not in moves and verdict.folder in folders and _may_go(entry, verdict):
                moves[row] = Move(
                    entry,
                    int(found.records.facts["content"][row]),
                    folders[verdict.folder],
                    probabilities.get(verdict.folder, 0.0),
                    verdict.reason,
                    " ".join(document.subject.decode(errors="replace").split()),
                )
    return moves


def _may_go(entry: Entry, verdict: Verdict) -> bool:
    return verdict.folder != INBOX and not (verdict.spam and entry.flags & NOT_JUNK)
