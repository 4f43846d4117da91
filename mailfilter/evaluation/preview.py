"""What would have happened to a mailbox's newer mail, had mailfilter been switched on.

That mail is taken in a few blocks. Each is judged, as it would be at delivery, by a model trained
on the mail before it, and the verdicts are compared with where the user keeps it.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch
from mailfilter.config.sorting import Sorting
from mailfilter.errors import MailfilterError
from mailfilter.evaluation.corpus import messages_of, reread
from mailfilter.evaluation.folds import Indices
from mailfilter.mailboxes.mailbox import Mailbox
from mailfilter.message.document import ANALYSED_BYTES
from mailfilter.message.files import read_stored
from mailfilter.parallel import parallel_map
from mailfilter.progress import shown
from mailfilter.sorting.fitting import fit_model
from mailfilter.sorting.identity import sender_of
from mailfilter.sorting.journal import Placement
from mailfilter.sorting.judging import Judge
from mailfilter.sorting.model import Summary
from mailfilter.sorting.survey import survey
from mailfilter.sorting.teaching import SPAM_CLASS, Lessons, lessons

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.98, 0.99)
LEAST_MESSAGES = 20
_BLOCKS = 8
_MOST_TESTED = 5000
_LONGEST_SUBJECT = 200


class Case(NamedTuple):
    """One message that was judged."""

    kept: str
    """The folder where it belongs. For archived mail, that is INBOX."""
    filed: str
    by_threshold: tuple[str, ...]
    """Where it would have gone at each of `THRESHOLDS`."""
    best: str | None
    probability: float
    subject: str
    sender: str
    time: float


@dataclass(frozen=True)
class Preview:
    """`summary` is of a model trained on all of the mailbox."""

    cases: list[Case]
    summary: Summary
    junk: str
    sorting: Sorting


def _earliest(taught: Lessons, end: int) -> Lessons:
    arrays: dict[str, Any] = {
        field.name: value[:end]
        for field in fields(taught)
        if isinstance(value := getattr(taught, field.name), np.ndarray)
    }
    return replace(taught, **arrays)


def preview(
    mailbox: Mailbox,
    recipe: Recipe,
    sorting: Sorting,
    journal: Mapping[int, Placement],
) -> Preview:
    """Nothing is written, in the mailbox or anywhere else."""
    now, sorting = time.time(), replace(sorting, mode="file")
    found = survey(mailbox, recipe, subject_tag=sorting.subject_tag, progress=True)
    taught = lessons(found.folders, found.places, found.records.facts, journal, now)
    # Where unread mail lies because we put it there, it is no proof that we were right.
    vouched = np.flatnonzero(np.maximum(taught.weights, taught.spam_weights) >= 1)
    if len(vouched) < LEAST_MESSAGES:
        raise MailfilterError(
            f"a report needs {LEAST_MESSAGES} messages to learn from, and this has {len(vouched)}"
        )
    tested = vouched[-min(len(vouched) // 2, _MOST_TESTED) :]
    others = (
        replace(sorting, threshold=level, spam_threshold=level, thresholds={}, costs={})
        for level in THRESHOLDS
    )
    settings, messages = [sorting, *others], messages_of(found)

    def judge(rows: Indices) -> tuple[Summary, list[Case]]:
        end = rows[0] if len(rows) else len(found.records)
        records = found.records.take(np.arange(end))
        model = fit_model(recipe, records, _earliest(taught, end), sorting, now)
        contents = reread(mailbox, messages, rows.tolist(), ANALYSED_BYTES)
        documents = {row: read_stored(messages[row].entry.place, raw) for row, raw in contents}
        if not documents:
            return model.summary, []
        counts = found.records.batch.counts.take(list(documents))
        batch = Batch(counts, list(documents.values()))
        verdicts = [Judge(model, each).judge(batch.documents, None, batch) for each in settings]
        return model.summary, [
            Case(
                taught.classes[taught.labels[row]],
                own.verdict.folder,
                tuple(each.verdict.folder for each in rest),
                own.verdict.best,
                own.verdict.probability,
                document.subject.decode(errors="replace")[:_LONGEST_SUBJECT],
                sender_of(document)[:_LONGEST_SUBJECT],
                taught.times[row],
            )
            for (row, document), own, *rest in zip(documents.items(), *verdicts, strict=True)
        ]

    blocks = [*np.array_split(tested, _BLOCKS), tested[:0]]  # The last only trains, on everything.
    judged = parallel_map(judge, blocks, workers=mailbox.max_readers)
    results = list(shown(judged, len(blocks), "testing"))
    cases = [case for _, some in results for case in some]
    return Preview(cases, results[-1][0], taught.classes[SPAM_CLASS], sorting)
