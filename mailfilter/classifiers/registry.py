"""The learners by name. Each one's module is imported only when it is needed."""

import importlib
from typing import Any, NamedTuple

from mailfilter.arrayfile import Arrays
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Examples, Scorer
from mailfilter.errors import MailfilterError


class _Learner(NamedTuple):
    fitter: str
    """The module that has `fit(recipe, examples)`."""
    restorer: str = "linear"
    """The module that has `restore(meta, arrays)`."""
    needs_text: bool = False


LEARNERS = {
    "svm": _Learner("default"),
    "bernoulli": _Learner("classic"),
    "multinomial": _Learner("classic"),
    "tfidf-bayes": _Learner("classic"),
    "poisson": _Learner("classic"),
    "perceptron": _Learner("classic"),
    "averaged-perceptron": _Learner("classic"),
    "maxent": _Learner("maxent", "maxent", needs_text=True),
}


def _learner(recipe: Recipe) -> _Learner:
    if recipe.learner not in LEARNERS:
        choices = ", ".join(LEARNERS)
        raise MailfilterError(f"no learner is named {recipe.learner!r}; the choices are {choices}")
    return LEARNERS[recipe.learner]


def _module(name: str) -> Any:
    return importlib.import_module(f"mailfilter.classifiers.{name}")


def needs_text(recipe: Recipe) -> bool:
    """Whether the learner reads the documents, so that their counts alone won't do."""
    return _learner(recipe).needs_text


def fit(recipe: Recipe, examples: Examples) -> Scorer:
    """Learn from the examples."""
    scorer: Scorer = _module(_learner(recipe).fitter).fit(recipe, examples)
    return scorer


def restore(recipe: Recipe, meta: Any, arrays: Arrays) -> Scorer:
    """Undo `Scorer.stored`."""
    scorer: Scorer = _module(_learner(recipe).restorer).restore(meta, arrays)
    return scorer
