"""Cross-validation and learning curves. Words are counted once, and each trial takes its rows."""

import importlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mailfilter.classifiers import registry
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Examples
from mailfilter.evaluation.folds import Indices, Split
from mailfilter.features.bags import bagged
from mailfilter.parallel import parallel_map
from mailfilter.progress import shown

BASELINES = ("knn", "neural")
"""Learners that can be compared with, but not trained for use."""


class Trial(NamedTuple):
    """One learner, trained on a part of one split."""

    examples: int
    predictions: Indices
    """For the split's test examples."""
    test_accuracy: float
    train_accuracy: float | None
    """Only for a curve."""
    train_seconds: float
    test_seconds: float


def needs_text(recipe: Recipe) -> bool:
    """`registry.needs_text`, for the baselines too."""
    return recipe.learner not in BASELINES and registry.needs_text(recipe)


def _fit(recipe: Recipe, examples: Examples, seed: int) -> Callable[[Batch], Indices]:
    if recipe.learner in BASELINES:
        from mailfilter.evaluation import baselines

        return baselines.fit(recipe, examples, seed)
    scorer = registry.fit(recipe, examples)
    return lambda batch: scorer.scores(batch).argmax(axis=1)


def _prepared(recipe: Recipe, examples: Examples) -> Examples:
    """Do once, before the workers fork and the clocks start, what every trial would do."""
    importlib.import_module("scipy.sparse")
    if recipe.learner in BASELINES:
        importlib.import_module("mailfilter.evaluation.baselines")
    elif registry.LEARNERS[recipe.learner].fitter != "classic":
        return examples
    return replace(examples, batch=Batch(bagged(examples.batch.counts)))


def _cpu_seconds() -> float:
    import resource

    workers = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + workers.ru_utime + workers.ru_stime


def trials(
    recipe: Recipe, examples: Examples, splits: Sequence[Split], points: int | None, seed: int
) -> list[list[Trial]]:
    """[point, split]. The last point has all the training examples; without `points`, it alone."""
    examples = _prepared(recipe, examples)
    steps = min(points or 1, *(len(split.train) for split in splits))

    def run(task: tuple[int, Split]) -> Trial:
        step, split = task
        train = examples.take(np.sort(split.train[: len(split.train) * step // steps]))
        test = examples.take(split.test)
        start = _cpu_seconds()
        predict = _fit(recipe, train, seed)
        fitted = _cpu_seconds()
        predictions = predict(test.batch)
        tested = _cpu_seconds()
        return Trial(
            len(train.labels),
            predictions,
            float(np.mean(predictions == test.labels)),
            float(np.mean(predict(train.batch) == train.labels)) if points else None,
            fitted - start,
            tested - fitted,
        )

    tasks = [(step, split) for step in range(1, steps + 1) for split in splits]
    done = list(shown(parallel_map(run, tasks), len(tasks), recipe.learner))
    return [done[at : at + len(splits)] for at in range(0, len(done), len(splits))]
