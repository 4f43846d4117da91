"""The order of a replay: messages by time, in groups of 24 hours, spread over sets.

The tree that `export` writes, CLASS/SetN/GROUP-NUMBER, is SpamBayes' own. Such a tree is read back
with the sets and the groups that it has.
"""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mailfilter.errors import MailfilterError
from mailfilter.evaluation.corpus import HAM, SET_FOLDER, SPAM, Corpus, reread
from mailfilter.evaluation.folds import Indices
from mailfilter.mailboxes.mailbox import DATED, Entry, Mailbox
from mailfilter.message.dates import header_time
from mailfilter.message.headers import MAX_HEADER_BYTES, cut
from mailfilter.sorting.teaching import DAY

RESERVOIR = 0
"""The set of the messages that no run uses."""

_TIMED = [
    re.compile(rb"(?i)\n%b[ \t]*:(.*(?:\n[ \t].*)*)" % name) for name in (b"received", b"date")
]
_GROUPED_NAME = re.compile(r"(?:^|/)([0-9]{4,6})-([0-9]{6,9})(?:\.\w+)?$")


@dataclass(frozen=True)
class Schedule:
    """The corpus is in order of time. The arrays have a value for each message."""

    corpus: Corpus
    groups: Indices
    """Whole days since the first message."""
    sets: Indices

    def runs(self) -> list[int]:
        """The sets that a run can leave out. With only one, the single run leaves out none."""
        numbers = np.unique(self.sets[self.sets != RESERVOIR]).tolist()
        return numbers if len(numbers) > 1 else [RESERVOIR]

    def days(self, left_out: int) -> list[Indices]:
        """The messages of a run, group by group."""
        used = np.flatnonzero((self.sets != RESERVOIR) & (self.sets != left_out))
        return np.split(used, np.flatnonzero(np.diff(self.groups[used], prepend=-1)))[1:]


def received(raw: bytes, entry: Entry) -> float | None:
    """By the topmost Received that has a date, else by Date, else by the mailbox's record."""
    block = cut(raw)[0]
    times = (header_time(found[1]) for header in _TIMED for found in header.finditer(block))
    return next(filter(None, times), entry.arrived if entry.arrived >= DATED else None)


def _in_order(corpus: Corpus, mailbox: Mailbox) -> tuple[Corpus, Indices]:
    names = [_GROUPED_NAME.search(message.entry.place) for message in corpus.messages]
    if all(names):
        groups, numbers = np.array([name.groups() for name in names if name], np.intp).T
        order = np.lexsort((numbers, groups))
        return corpus.take(order), groups[order]
    times = np.full(len(names), np.nan)
    for place, raw in reread(mailbox, corpus.messages, range(len(times)), MAX_HEADER_BYTES):
        times[place] = received(raw, corpus.messages[place].entry) or np.nan
    order = times.argsort(kind="stable")[: np.count_nonzero(~np.isnan(times))]
    if not len(order):
        raise MailfilterError("a replay needs dates, and no message has a Received or Date header")
    return corpus.take(order), ((times[order] - times[order[0]]) // DAY).astype(np.intp)


def _given_sets(corpus: Corpus) -> Indices | None:
    folders = [SET_FOLDER.fullmatch(message.folder.name) for message in corpus.messages]
    sets = np.array([int(folder[2] or RESERVOIR) for folder in folders if folder], np.intp)
    return sets if all(folders) and sets.any() else None


def schedule(
    corpus: Corpus,
    mailbox: Mailbox,
    sets: int | None,
    groups: int | None,
    per_group: int | None,
    seed: int,
) -> Schedule:
    """Messages without a date are left out, and those past the limits go to the reservoir.

    Only the first `groups` that have mail count, and `per_group` messages of each in each set.
    """
    corpus, days = _in_order(corpus, mailbox)
    shuffled = np.random.default_rng(seed).permutation(len(days))
    numbers = None if sets else _given_sets(corpus)
    if numbers is None:
        # Dealt out like cards, so each set gets its share of every group, and of its classes.
        numbers = np.empty_like(days)
        deck = np.lexsort((shuffled, corpus.examples.labels, days))
        numbers[deck] = np.arange(len(days)) % (sets or 1) + 1
    if groups:
        numbers[~np.isin(days, np.unique(days[numbers != RESERVOIR])[:groups])] = RESERVOIR
    if per_group:
        seen: Counter[tuple[int, int]] = Counter()
        for message in shuffled:
            seen[cell := (days[message], numbers[message])] += 1
            if seen[cell] > per_group:
                numbers[message] = RESERVOIR
    return Schedule(corpus, days, numbers)


def _class_path(name: str) -> Path:
    name = {HAM.lower(): HAM, SPAM.lower(): SPAM}.get(name, name)
    # A server can call a folder anything, and a name that starts with a dot would be passed over.
    return Path(*(re.sub(r"^\.|\0|^$", "_", level) for level in name.split("/")))


def check_export(root: Path) -> None:
    """Raise unless `export` may write there."""
    if root.exists() and any(root.iterdir()):
        raise MailfilterError(f"{root} is not empty: export to a new folder")


def export(plan: Schedule, mailbox: Mailbox, root: Path) -> None:
    """Copy each message whole to its place in a new tree, which only its owner can read."""
    check_export(root)
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    messages, examples = plan.corpus.messages, plan.corpus.examples
    for number, raw in reread(mailbox, messages, range(len(messages)), None):
        directory = root / _class_path(examples.classes[examples.labels[number]])
        directory /= f"Set{plan.sets[number]}" if plan.sets[number] else "reservoir"
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"{plan.groups[number]:04}-{number:06}"
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(raw)
