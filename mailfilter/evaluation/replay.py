"""The incremental test: each regime's runs over a schedule, and their rates over time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mailfilter.classifiers.recipe import Recipe
from mailfilter.config.sorting import Sorting
from mailfilter.evaluation.folds import Indices
from mailfilter.evaluation.regimes import REGIMES, UNSURE, Day, follow
from mailfilter.evaluation.results import Cell, Column, Lines, Results, Table, share
from mailfilter.evaluation.schedule import Schedule
from mailfilter.evaluation.simulation import simulate
from mailfilter.parallel import parallel_map
from mailfilter.progress import shown

DEFAULT = "default"

_COUNTS = ("messages", "good", "spam", "errors", "false_positives", "false_negatives", "unsures")
_RATES = {  # Which of the counts is taken as a share of which.
    "error": ("errors", "messages"),
    "false_positive": ("false_positives", "good"),
    "false_negative": ("false_negatives", "spam"),
    "unsure": ("unsures", "messages"),
}
_WINDOW_SHARE = 0.1  # A chart's rate is over the latest tenth of the mail that it concerns.


class Contender(NamedTuple):
    """A regime with a learner."""

    regime: str
    recipe: Recipe


class _Run(NamedTuple):
    groups: Indices
    counts: Indices
    """[day, one of _COUNTS]"""
    trained: list[int]


def _tally(truths: Indices, guesses: Indices, spam: int | None) -> list[int]:
    is_spam, wrong = truths == spam, (guesses != truths) & (guesses != UNSURE)
    lost, missed = wrong & (guesses == spam), wrong & is_spam
    kinds = (~is_spam, is_spam, wrong, lost, missed, guesses == UNSURE)
    return [len(truths), *(int(kind.sum()) for kind in kinds)]


def _run(contender: Contender, sorting: Sorting, plan: Schedule, left_out: int, bar: bool) -> _Run:
    days, (regime, recipe) = plan.days(left_out), contender
    steps: Iterable[Day] = (
        simulate(recipe, sorting, plan, days)
        if regime == DEFAULT
        else follow(REGIMES[regime], recipe, sorting, plan, days)
    )
    done = list(shown(steps, len(days), regime) if bar else steps)
    labels, spam = plan.corpus.examples.labels, plan.corpus.spam
    counts = [_tally(labels[day], step.guesses, spam) for day, step in zip(days, done, strict=True)]
    groups = plan.groups[[day[0] for day in days]]
    return _Run(groups, np.array(counts), [step.trained for step in done])


def _rates(counts: Indices, keys: Iterable[str]) -> list[float | None]:
    return [share(*(counts[_COUNTS.index(name)] for name in _RATES[key])) for key in keys]


def _trend(runs: Sequence[_Run], groups: Indices, key: str) -> Any:
    """[point, (day with mail, rate)] for these runs together."""
    daily = np.zeros((len(groups) + 1, len(_COUNTS)), np.intp)
    for run in runs:
        daily[groups.searchsorted(run.groups) + 1] += run.counts
    sums = daily.cumsum(axis=0)
    part, whole = (sums[:, _COUNTS.index(name)] for name in _RATES[key])
    starts = whole.searchsorted(whole - max(_WINDOW_SHARE * whole[-1], 1), "right") - 1
    ends = np.flatnonzero(starts >= 0)
    starts = starts[ends]
    return np.column_stack((ends, (part[ends] - part[starts]) / (whole[ends] - whole[starts])))


def replay(
    contenders: Sequence[Contender],
    sorting: Sorting,
    plan: Schedule,
    left_out: Sequence[int],
    settings: Mapping[str, Any],
) -> Results:
    """Each contender has a run for each set that is `left_out`."""
    tasks = [(contender, number) for contender in contenders for number in left_out]
    if len(tasks) == 1:
        done = [_run(contenders[0], sorting, plan, left_out[0], bar=True)]
    else:
        results = parallel_map(lambda task: _run(task[0], sorting, plan, task[1], False), tasks)
        done = list(shown(results, len(tasks), "replaying"))
    keys = [key for key in _RATES if plan.corpus.spam is not None or "false" not in key]
    summary: list[list[Cell]] = []
    each_run: list[list[Cell]] = []
    each_day: list[list[Cell]] = []
    series = {}
    for place, (regime, recipe) in enumerate(contenders):
        runs, names = done[place * len(left_out) :][: len(left_out)], [regime, recipe.learner]
        series[", ".join(names)] = runs
        total = np.concatenate([run.counts for run in runs]).sum(axis=0)
        trained = round(float(np.mean([run.trained[-1] for run in runs])))
        summary.append([*names, int(total[0]), *_rates(total, keys), trained])
        for number, run in zip(left_out, runs, strict=True):
            total, own = run.counts.sum(axis=0), [*names, number or None]
            each_run.append([*own, int(total[0]), *_rates(total, keys), run.trained[-1]])
            for group, counts, held in zip(run.groups, run.counts, run.trained, strict=True):
                each_day.append([*own, int(group), *counts.tolist(), *_rates(counts, keys), held])
    who, which = [Column("regime"), Column("learner")], Column("set_left_out")
    measures = [*(Column(f"{key}_rate", ".2%") for key in keys), Column("trained_on")]
    groups = np.unique(np.concatenate([run.groups for run in done]))
    title = f"Over {len(groups):,} days with mail" + ", all runs together" * (len(left_out) > 1)
    tables = [
        Table("summary", title, [*who, Column("messages"), *measures], summary),
        Table("runs", "Each run", [*who, which, Column("messages"), *measures], each_run),
        Table(
            "days", "", [*who, which, Column("group"), *map(Column, _COUNTS), *measures], each_day
        ),
    ]
    charts = [
        Lines(
            key.replace("_", "-"),
            f"{key.replace('_', ' ').capitalize()} rate, moving average",
            "days with mail",
            {label: _trend(runs, groups, key) for label, runs in series.items()},
        )
        for key in keys
    ]
    return Results(settings, tables, tables[1::-1] if len(left_out) > 1 else tables[:1], charts)
