"""Where the mail that has piled up in INBOX would go. Nothing here changes anything.

The user's model has learned that this very mail stays in INBOX, so it files little of it. The rest
is judged by models made for the purpose, in which INBOX is taught only by mail that resembles no
folder's, and never by the message that is being judged.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.classifiers.recipe import Recipe
from mailfilter.config.site import Config
from mailfilter.config.sorting import Sorting
from mailfilter.mailboxes.mailbox import DRAFT, INBOX, NOT_JUNK, Entry, Folder, Mailbox, Role
from mailfilter.message.document import ANALYSED_BYTES, Document
from mailfilter.message.files import read_stored
from mailfilter.parallel import cores, parallel_map
from mailfilter.progress import shown
from mailfilter.sorting.fitting import NothingToLearn, fit_model
from mailfilter.sorting.journal import PLAN, Journal, Placement
from mailfilter.sorting.judging import Judge
from mailfilter.sorting.model import Model
from mailfilter.sorting.retraining import cached_survey, is_own_model, own_addresses
from mailfilter.sorting.store import open_store
from mailfilter.sorting.survey import Survey
from mailfilter.sorting.teaching import INBOX_CLASS, Lessons, lessons
from mailfilter.sorting.users import User
from mailfilter.sorting.verdict import Verdict

Rows = NDArray[np.intp]

_CHUNK = 200
_PATIENCE = 900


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
    config: Config, user: User, mailbox: Mailbox, site: Model | None, progress: bool = False
) -> Plan:
    """A model that was named, and comes from another mailbox, decides alone."""
    sorting, now = user.sorting, time.time()
    if sorting.mode != "bulk":  # The other modes only keep us from filing unasked.
        sorting = replace(sorting, mode="file")
    with open_store(config).claim(user, wait=True):  # Another node may have the latest state.
        relearn, journal = is_own_model(user), Journal(user.state_dir).placements()
        stored = Model.load(user.model) if user.model.exists() or not relearn else None
    recipe = stored.recipe if stored else config.training.recipe()
    found = cached_survey(config, user, mailbox, recipe, now, progress)[0]
    taught = lessons(found.folders, found.places, found.records.facts, journal, now)
    inbox = [number for number, folder in enumerate(found.folders) if folder.name == INBOX]
    in_inbox = np.isin(found.places["folder"], inbox)
    backlog = np.flatnonzero(in_inbox & ~_kept(found, taught, journal))
    parts: list[tuple[Rows, Model | None]] = [(backlog, stored)]
    if relearn and len(backlog):
        parts = _relearned(recipe, found, taught, backlog, sorting, own_addresses(config, user))

    first = [Judge(stored, sorting, site)] if stored and relearn else []
    tasks = []
    for rows, model in parts:
        judges = [*first, Judge(model, sorting, site)]
        tasks += [(rows[at : at + _CHUNK].tolist(), judges) for at in range(0, len(rows), _CHUNK)]
    results = parallel_map(
        lambda task: _moves(mailbox, found, *task),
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


def _relearned(
    recipe: Recipe,
    found: Survey,
    taught: Lessons,
    backlog: Rows,
    sorting: Sorting,
    addresses: Sequence[str],
) -> list[tuple[Rows, Model | None]]:
    """Each half of the backlog, with a model that owes nothing to that half."""

    def without(rows: Rows) -> Model | None:
        counted = np.ones(len(taught.labels), bool)
        counted[rows] = False
        weights, spam_weights = taught.weights * counted, taught.spam_weights * counted
        rest = replace(taught, weights=weights, spam_weights=spam_weights)
        with suppress(NothingToLearn):
            return fit_model(recipe, found.records, rest, sorting, time.time(), addresses)
        return None

    batch = found.records.batch.take(backlog)
    judge = Judge(without(backlog), replace(sorting, mode="file", rules=()))
    judgements = judge.judge(batch.documents or [Document()] * len(batch), None, batch)
    suspects = backlog[[each.verdict.folder != INBOX for each in judgements]]
    odd = found.records.facts["content"][backlog] % 2 == 1  # Copies stay together.
    halves = [half for half in (backlog[odd], backlog[~odd]) if len(half)]
    return [(half, without(np.union1d(half, suspects))) for half in halves]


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
