"""The learners by name. Each one's module is imported only when it is needed."""

import importlib
from typing import Any, NamedTuple

from mailfilter.arrayfile import Arrays
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Examples, Scorer
from mailfilter.errors import MailfilterError
from mailfilter.features.counts import Field


class _Learner(NamedTuple):
    fitter: str
    """The module that has `fit(recipe, examples)`."""
    restorer: str = "linear"
    """The module that has `restore(meta, arrays)`."""
    needs_text: bool = False


LEARNERS = {
    "svm": _Learner("default"),
    "bernoulli": _Learner("classic", "classic"),
    "multinomial": _Learner("classic", "classic"),
    "tfidf-bayes": _Learner("classic", "classic"),
    "poisson": _Learner("classic", "classic"),
    "perceptron": _Learner("classic", "classic"),
    "averaged-perceptron": _Learner("classic", "classic"),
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


def _is_narrowed(recipe: Recipe) -> bool:
    """Whether the learner sees only a part of what `recipe.count` gives."""
    # A learner that reads the text gets its segmentation in the same way.
    segmented = needs_text(recipe) and recipe.segmentation != "ngrams"
    return bool(recipe.stop_words or recipe.selection or segmented)


def _fitter(recipe: Recipe, examples: Examples) -> str:
    """The default's views are of mail. On text files, a plain SVM does better without them."""
    if recipe.learner == "svm" and recipe.headers:
        has_headers = examples.batch.counts.sizes[:, Field.SUBJECT :].any(axis=1)
        if 2 * has_headers.sum() < len(examples.batch):
            return "classic"
    return _learner(recipe).fitter


def is_default(recipe: Recipe, examples: Examples) -> bool:
    """Whether `fit` would do nothing but call `default.fit`."""
    return _fitter(recipe, examples) == "default" and not _is_narrowed(recipe)


def fit(recipe: Recipe, examples: Examples) -> Scorer:
    """Learn from the examples, less the words that the recipe leaves out."""
    learn = _module(_fitter(recipe, examples)).fit
    scorer: Scorer = (
        _module("narrowing").fit(recipe, examples, learn, needs_text(recipe))
        if _is_narrowed(recipe)
        else learn(recipe, examples)
    )
    return scorer


def restore(recipe: Recipe, meta: Any, arrays: Arrays) -> Scorer:
    """Undo `Scorer.stored`."""
    undo = _module("classic" if "bag" in meta else _learner(recipe).restorer).restore
    scorer: Scorer = (
        _module("narrowing").restore(recipe, meta, arrays, undo, needs_text(recipe))
        if _is_narrowed(recipe)
        else undo(meta, arrays)
    )
    return scorer
