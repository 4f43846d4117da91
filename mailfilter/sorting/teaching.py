"""Which mail teaches what. docs/learning.md has the same as a table.

Mail that is still where we put it says little until the user has looked at it, or else we would
learn from our own mistakes. Every array here has one element for each message.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.features.weighting import Floats
from mailfilter.mailboxes import mailbox as flag
from mailfilter.mailboxes.mailbox import DATED, INBOX, Folder, Role
from mailfilter.sorting.identity import name_key
from mailfilter.sorting.journal import PLAN, Placement
from mailfilter.sorting.records import ACTIONS
from mailfilter.sorting.verdict import Action

Bools = NDArray[np.bool_]

DAY = 86_400
DEFAULT_JUNK = "Junk"

PLACES = np.dtype([("folder", "<i4"), ("flags", "<i4"), ("arrived", "<f8")])
"""Where a message is now: an index into the folders, and what its `Entry` says."""

CORRECTION = 3.0
LITTLE = 0.1
# The spam stage fits each example closely, so there it takes far less not to be learned by heart.
UNREAD_SPAM = 0.01
LEFT_IN_INBOX = 0.03
_WAITING_DAYS = 3  # For so long, mail in INBOX may be merely waiting to be filed.
_MOVE_DAYS = 365  # An older move is no precedent: its folder may be dead.
_UNREAD_DAYS = 7  # After so long, unread mail where we put it is probably right.
ATTENTION = flag.SEEN | flag.ANSWERED | flag.FLAGGED


@dataclass(frozen=True)
class Lessons:
    """What the messages teach."""

    classes: list[str]
    """INBOX, the spam folder, and then the other folders. Some may have no example."""
    labels: NDArray[np.intp]
    weights: Floats
    """In the choice of a folder."""
    spam_weights: Floats
    """In the choice between spam and good mail."""
    corrected: Bools
    """The user moved it from where we filed it."""
    moved: Bools
    """The user moved it from where it was delivered, whether or not we were sure, and lately."""
    sent: Bools
    times: NDArray[np.float64]
    """When it arrived, or 0."""
    due: float
    """When the mere passing of time will next change a lesson."""


class _Doings(NamedTuple):
    """What we did with each message."""

    action: NDArray[np.uint64]
    placed: NDArray[np.intp]
    """The class that it went to: -1 for none, or for one that has gone."""
    since: NDArray[np.float64]
    """When, or 0."""
    was_read: Bools


INBOX_CLASS, SPAM_CLASS = 0, 1


def arrival_times(facts: NDArray[Any], places: NDArray[Any]) -> NDArray[np.float64]:
    """The earlier of a message's Date and its mailbox's record, which copying often resets."""
    recorded = np.where(places["arrived"] >= DATED, places["arrived"], np.inf)
    times = np.minimum(recorded, np.where(facts["date"] > 0, facts["date"], np.inf))
    return np.where(np.isfinite(times), times, 0)


def lessons(
    folders: Sequence[Folder],
    places: NDArray[Any],
    facts: NDArray[Any],
    journal: Mapping[int, Placement],
    now: float,
) -> Lessons:
    """`journal` says where we moved stored mail, by content key."""
    where, flags = places["folder"], places["flags"]
    classes, class_of = _classes(folders, np.bincount(where, minlength=len(folders)))
    present = flags & (flag.DELETED | flag.DRAFT) == 0

    def within(role: Role) -> Bools:
        found: Bools = np.array([folder.role is role for folder in folders], bool)[where] & present
        return found

    in_junk, archived, trashed = within(Role.JUNK), within(Role.ARCHIVE), within(Role.TRASH)
    filed = within(Role.INBOX) | within(Role.FOLDER) | in_junk
    labels = class_of[where]
    action, placed, since, was_read = _doings(folders, class_of, places, facts, journal, filed)
    sure = action == ACTIONS[Action.FILED]
    by_rule = action == ACTIONS[Action.RULE]

    # A keyword stands for a move, but a real move overrules one that a client has left behind.
    keyword = flags & (flag.JUNK | flag.NOT_JUNK)
    marked_junk = (keyword == flag.JUNK) & (filed | archived) & ~in_junk & (placed != SPAM_CLASS)
    marked_good = (keyword == flag.NOT_JUNK) & in_junk & ((placed == SPAM_CLASS) | (action == 0))
    labels = np.where(marked_junk, SPAM_CLASS, np.where(marked_good, INBOX_CLASS, labels))
    only_good = (archived & ~marked_junk) | marked_good
    filed = (filed | marked_junk) & ~marked_good

    # If our folder has gone, it was renamed with its mail in it, or deleted and emptied elsewhere.
    stayed = filed & (action > 0) & ((labels == placed) | ((placed < 0) & (labels > INBOX_CLASS)))
    copied = np.isin(facts["content"], facts["content"][stayed])
    moved = (placed >= 0) & ~copied & (filed | (only_good & (placed == SPAM_CLASS)))
    corrected = moved & (sure | by_rule)

    times = arrival_times(facts, places)
    unread = stayed & ~by_rule & ((flags & ATTENTION == 0) | was_read)
    # We did not choose INBOX for this mail, and the user has done no more than read it.
    left = stayed & np.isin(action, (ACTIONS[Action.UNSURE], ACTIONS[Action.TAGGED]))
    left &= flags & (flag.ANSWERED | flag.FLAGGED) == 0
    tagged = left & (action == ACTIONS[Action.TAGGED])
    weights = np.select([corrected, tagged & unread, tagged | unread], [CORRECTION, 0, LITTLE], 1.0)
    spam_weights = np.select(
        [left & unread, left, unread & in_junk], [0, LEFT_IN_INBOX, UNREAD_SPAM], weights
    )
    waiting = filed & (labels == INBOX_CLASS) & ~corrected
    waits = np.where(unread, _UNREAD_DAYS * DAY, waiting * _waiting_time(times[filed], now))
    starts = np.where(unread, since, times)
    ripe = np.where((waits > 0) & (starts > 0), np.minimum(starts, now) + waits, 0)
    weights[ripe > now] = spam_weights[ripe > now] = 0

    # Mail that was read in INBOX and then thrown away belonged in no folder.
    discarded = trashed & (placed == INBOX_CLASS) & (flags & ATTENTION > 0)
    discarded &= (action != ACTIONS[Action.TAGGED]) & (keyword != flag.JUNK)
    discarded &= ~np.isin(facts["content"], facts["content"][filed | archived])
    # Archiving mail that we junked corrects us; archiving anything else is just tidying.
    folder_weights = weights * ((filed | discarded | corrected) & (labels != SPAM_CLASS))
    spam_weights *= filed | only_good
    once = _first_copies(facts["content"], labels, folder_weights + spam_weights)
    lately = (since == 0) | (since > min(now, since.max(initial=0)) - _MOVE_DAYS * DAY)
    return Lessons(
        classes,
        labels,
        (folder_weights * once).astype(np.float32),
        (spam_weights * once).astype(np.float32),
        corrected & once,
        moved & once & (weights > 0) & lately,
        within(Role.SENT),
        times,
        float(ripe[ripe > now].min(initial=np.inf)),
    )


def _classes(folders: Sequence[Folder], sizes: NDArray[Any]) -> tuple[list[str], NDArray[np.intp]]:
    """The classes, and each folder's. All spam folders are one, named for the fullest top one."""
    junk = [(f.name.count("/"), -size, f.name) for f, size in zip(folders, sizes, strict=True)]
    junk = [rank for rank, folder in zip(junk, folders, strict=True) if folder.role is Role.JUNK]
    classes, class_of = [INBOX, min(junk)[2] if junk else DEFAULT_JUNK], []
    for folder in folders:
        if folder.role is Role.FOLDER:
            class_of.append(len(classes))
            classes.append(folder.name)
        else:
            class_of.append(SPAM_CLASS if folder.role is Role.JUNK else INBOX_CLASS)
    return classes, np.array(class_of, np.intp)


def _doings(
    folders: Sequence[Folder],
    class_of: NDArray[np.intp],
    places: NDArray[Any],
    facts: NDArray[Any],
    journal: Mapping[int, Placement],
    filed: Bools,
) -> _Doings:
    labels = class_of[places["folder"]]
    known = {name_key(folder.name): label for folder, label in zip(folders, class_of, strict=True)}
    known[name_key(INBOX)] = INBOX_CLASS
    action = facts["action"].copy()
    placed = np.array([known.get(key, -1) for key in facts["placed"].tolist()], np.intp)
    # Advice counts as filing if the next hop is seen to follow it. If not, it was only a tag.
    advised = action == ACTIONS[Action.ADVISED]
    telling = advised & filed & (placed > INBOX_CLASS)
    ignored, followed = labels[telling] == INBOX_CLASS, labels[telling] == placed[telling]
    action[advised] = ACTIONS[Action.FILED]
    unheeded = advised & (placed < 0) & (labels == INBOX_CLASS)  # It had no such folder.
    if ignored.sum() >= 5 and ignored.sum() > 4 * followed.sum():
        unheeded = advised & (placed != INBOX_CLASS)
    action[unheeded], placed[unheeded] = ACTIONS[Action.TAGGED], INBOX_CLASS
    # The sender chooses the Date, so it cannot say how long the user has had to look.
    since = np.where(places["arrived"] >= DATED, places["arrived"], facts["date"]).clip(0)
    was_read = np.zeros(len(places), bool)
    named = {name: known.get(name_key(name), -1) for name in {p.folder for p in journal.values()}}
    for row, key in enumerate(facts["content"].tolist() if journal else ()):
        if (move := journal.get(key)) and (move.by != PLAN or named[move.folder] == labels[row]):
            action[row], placed[row] = ACTIONS[Action.FILED], named[move.folder]
            since[row], was_read[row] = move.time, move.was_read
    return _Doings(action, placed, since, was_read)


def _waiting_time(times: NDArray[np.float64], now: float) -> float:
    """In a mailbox that is only days old, INBOX has no older mail to teach us with."""
    dated = times[times > 0]
    history = min(dated.max(), now) - np.quantile(dated, 0.1) if len(dated) else 0
    return min(_WAITING_DAYS * DAY, history / 10) if history > DAY else 0


def _first_copies(contents: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any]) -> Bools:
    """One copy of each message in each class: the weightiest."""
    order = np.lexsort((-weights, labels, contents))
    contents, labels = contents[order], labels[order]
    first = np.ones(len(order), bool)
    first[order[1:]] = (contents[1:] != contents[:-1]) | (labels[1:] != labels[:-1])
    return first
