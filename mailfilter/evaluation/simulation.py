"""The `default` regime: mailfilter as it is installed, with a user who checks mail once a day.

By each day's end they have moved what was filed wrongly or not at all, and read all but the spam
that we caught. A model is then trained on their mailbox, by the code that trains real ones.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mailfilter.classifiers.recipe import Recipe
from mailfilter.config.sorting import Sorting
from mailfilter.evaluation.corpus import Corpus
from mailfilter.evaluation.folds import Indices
from mailfilter.evaluation.regimes import UNSURE, Day
from mailfilter.evaluation.schedule import Schedule
from mailfilter.mailboxes.mailbox import DATED, INBOX, SEEN, Folder, Role
from mailfilter.sorting.fitting import NothingToLearn, fit_model
from mailfilter.sorting.identity import name_key
from mailfilter.sorting.judging import Judge
from mailfilter.sorting.records import ACTIONS, Records
from mailfilter.sorting.teaching import DAY, PLACES, lessons
from mailfilter.sorting.verdict import Action


def _folders(corpus: Corpus) -> list[Folder]:
    """One for each class. Where there are only spam and good mail, the good mail is INBOX."""
    names = corpus.examples.classes
    return [
        Folder(name, Role.JUNK)
        if label == corpus.spam
        else Folder(INBOX, Role.INBOX)
        if name == INBOX or (len(names) == 2 and corpus.spam is not None)
        else Folder(name, Role.FOLDER)
        for label, name in enumerate(names)
    ]


def simulate(
    recipe: Recipe, sorting: Sorting, plan: Schedule, days: Sequence[Indices]
) -> Iterator[Day]:
    """Start from an empty mailbox. The corpus must hold its documents."""
    examples, folders = plan.corpus.examples, _folders(plan.corpus)
    label_of = {folder.name: label for label, folder in enumerate(folders)}
    sorting = replace(sorting, mode="file", rules=())
    facts = plan.corpus.facts.copy()
    facts["date"] = 0
    places = np.zeros(len(facts), PLACES)
    places["folder"], places["flags"] = examples.labels, SEEN
    places["arrived"] = DATED + plan.groups * DAY
    model, stored = None, np.zeros(0, np.intp)
    for day in days:
        now = float(places["arrived"][day[0]])
        if len(stored):
            taught = lessons(folders, places[stored], facts[stored], {}, now)
            records = Records(facts[stored], examples.batch.take(stored))
            with suppress(NothingToLearn):
                model = fit_model(recipe, records, taught, sorting, now)
        batch = examples.batch.take(day)
        verdicts = [
            each.verdict for each in Judge(model, sorting).judge(batch.documents, None, batch)
        ]
        facts["action"][day] = [ACTIONS[verdict.action] for verdict in verdicts]
        facts["placed"][day] = [name_key(verdict.folder) for verdict in verdicts]
        guesses = np.array(
            [
                label_of.get(v.folder, UNSURE) if v.action is Action.FILED else UNSURE
                for v in verdicts
            ]
        )
        places["flags"][day[(guesses == plan.corpus.spam) & (guesses == examples.labels[day])]] = 0
        stored = np.append(stored, day)
        yield Day(guesses, sum(model.summary.examples.values()) if model else 0)
