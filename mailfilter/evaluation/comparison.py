"""From the trials of several learners to their tables and charts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.evaluation.folds import Indices
from mailfilter.evaluation.results import (
    Cell,
    Chart,
    Column,
    Confusion,
    Lines,
    Results,
    Table,
    share,
)
from mailfilter.evaluation.validation import Trial

Curve = Sequence[Sequence[Trial]]

_WIDEST_MATRIX = 25  # With more folders, a terminal gets only the commonest confusions.
_COMMONEST = 20
_LEARNER, _FOLDER = Column("learner"), Column("folder")
_SECONDS = [Column("train_seconds", ".3f"), Column("test_seconds", ".3f")]
_FOLDER_COLUMNS = [
    _FOLDER,
    Column("messages"),
    *(Column(k, ".1%") for k in ("precision", "recall")),
]
_PAIR_COLUMNS = [_FOLDER, Column("taken_for"), Column("messages")]


def confusion_matrix(truths: Indices, predictions: Indices, classes: int) -> NDArray[np.intp]:
    """[true class, predicted class]"""
    return np.bincount(truths * classes + predictions, minlength=classes**2).reshape(classes, -1)


def _mean(trials: Sequence[Trial], measure: str) -> float:
    return float(np.mean([getattr(trial, measure) for trial in trials]))


def _seconds(trials: Sequence[Trial]) -> list[float]:
    return [_mean(trials, column.key) for column in _SECONDS]


def _summary(trials: Sequence[Trial], counts: NDArray[np.intp]) -> list[Cell]:
    accuracies = [trial.test_accuracy for trial in trials]
    deviation = float(np.std(accuracies, ddof=1)) if len(trials) > 1 else None
    tested = counts.sum(axis=1) > 0
    f1 = 2 * counts.diagonal()[tested] / (counts.sum(axis=0) + counts.sum(axis=1))[tested]
    return [share(counts.trace(), counts.sum()), deviation, float(f1.mean()), *_seconds(trials)]


def _folders(chart: Confusion) -> list[list[Cell]]:
    right, given, held = chart.counts.diagonal(), chart.counts.sum(0), chart.counts.sum(1)
    return [
        [name, int(held[at]), share(right[at], given[at]), share(right[at], held[at])]
        for at, name in enumerate(chart.folders)
    ]


def _pairs(chart: Confusion) -> list[list[Any]]:
    names, found = chart.folders, np.argwhere(chart.counts)
    return [[names[row], names[column], int(chart.counts[row, column])] for row, column in found]


def _detail(learner: str, chart: Confusion) -> list[Table]:
    if len(chart.folders) > _WIDEST_MATRIX:
        mistakes = sorted(
            (pair for pair in _pairs(chart) if pair[0] != pair[1]), key=lambda p: -p[2]
        )
        return [
            Table("", f"{learner}: by folder", _FOLDER_COLUMNS, _folders(chart)),
            Table("", f"{learner}: commonest confusions", _PAIR_COLUMNS, mistakes[:_COMMONEST]),
        ]
    numbers = range(1, len(chart.folders) + 1)
    rows = zip(numbers, _folders(chart), chart.counts.tolist(), strict=True)
    table = Table(
        "",
        f"{learner}: by folder, and how many of its messages were taken for each",
        [Column(""), *_FOLDER_COLUMNS, *(Column(str(number)) for number in numbers)],
        [
            [number, *folder, *(count or None for count in counts)]
            for number, folder, counts in rows
        ],
    )
    return [table]


def _curves(curves: Mapping[str, Curve]) -> tuple[Table, list[Chart]]:
    accuracies = {"train_accuracy": "training", "test_accuracy": "test"}
    columns = [_LEARNER, Column("examples", ".0f"), *(Column(key, ".1%") for key in accuracies)]
    rows: list[list[Cell]] = [
        [learner, *(_mean(point, column.key) for column in columns[1:]), *_seconds(point)]
        for learner, curve in curves.items()
        for point in curve
    ]
    charts: list[Chart] = [
        Lines(
            f"accuracy-{key.partition('_')[0]}",
            f"Accuracy on {data} data",
            "training examples",
            {
                learner: np.array(
                    [(_mean(point, "examples"), _mean(point, key)) for point in curve]
                )
                for learner, curve in curves.items()
            },
        )
        for key, data in accuracies.items()
    ]
    return Table("curves", "Learning curves", [*columns, *_SECONDS], rows), charts


def compare(
    curves: Mapping[str, Curve],
    truths: Indices,
    folders: Sequence[str],
    settings: Mapping[str, Any],
) -> Results:
    """`truths` are the labels of the test examples, one split after another."""
    summaries: list[list[Cell]] = []
    confusions = {}
    for learner, curve in curves.items():
        predictions = np.concatenate([trial.predictions for trial in curve[-1]])
        counts = confusion_matrix(truths, predictions, len(folders))
        confusions[learner] = Confusion(f"confusion-{learner}", learner, folders, counts)
        summaries.append([learner, *_summary(curve[-1], counts)])
    method = f"{settings['folds']}-fold cross-validation" if settings["folds"] else "Test"
    rates = [Column(key, ".2%") for key in ("accuracy", "deviation", "macro_f1")]
    summary = Table(
        "summary",
        f"{method} on {len(truths):,} messages in {len(folders)} folders",
        [_LEARNER, *rates, *_SECONDS],
        summaries,
    )
    tables = [summary]
    for name, columns, rows_of in (
        ("folders", _FOLDER_COLUMNS, _folders),
        ("confusion", _PAIR_COLUMNS, _pairs),
    ):
        rows = [[learner, *row] for learner, chart in confusions.items() for row in rows_of(chart)]
        tables.append(Table(name, "", [_LEARNER, *columns], rows))
    if settings["curve"]:
        table, charts = _curves(curves)
        return Results(settings, [*tables, table], [table, summary], charts)
    details = [table for learner, chart in confusions.items() for table in _detail(learner, chart)]
    return Results(settings, tables, [*details, summary], list(confusions.values()))
