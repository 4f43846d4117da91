"""The flags that choose a classifier. Each overrides its key in the `[training]` section."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from mailfilter.classifiers.choices import (
    FEATURES,
    MATCHING,
    Language,
    LearnerName,
    SegmentationName,
    SelectionName,
    WeightingName,
)
from mailfilter.classifiers.recipe import Recipe
from mailfilter.config.site import Config
from mailfilter.config.sorting import Training


def add_recipe_options(parser: ArgumentParser, learners: Sequence[str] = ()) -> None:
    """Add the flags. Given the `learners` to choose from, `--learner` can be repeated."""
    group = parser.add_argument_group("classifier")

    def choice(flag: str, names: Sequence[str], purpose: str, **more: Any) -> None:
        text = f"{purpose}: {', '.join(names)}"
        group.add_argument(flag, choices=names, metavar="NAME", help=text, **more)

    if learners:
        choice("--learner", learners, "repeat it to compare", action="append", dest="learners")
    else:
        choice("--learner", get_args(LearnerName), "the classifier (default: svm)")
    group.add_argument(
        "--headers", action=BooleanOptionalAction, help="whether headers count (default: they do)"
    )
    choice("--weighting", get_args(WeightingName), "a word's value (default: the learner's own)")
    group.add_argument(
        "--stop-words",
        action="append",
        metavar="LIST",
        help="words to ignore: english, chinese or a file; can be repeated",
    )
    choice("--selection", get_args(SelectionName), "keep only the words that rank best by")
    group.add_argument(
        "--features", type=int, metavar="N", help=f"how many it keeps (default: {FEATURES})"
    )
    choice("--segmentation", get_args(SegmentationName), "how Chinese is cut (default: ngrams)")
    group.add_argument("--word-list", metavar="FILE", help="the words for maximum matching")


def chosen_training(arguments: Namespace, config: Config) -> Training:
    """The `[training]` section as the flags change it."""
    keys = ("learner", "headers", "weighting", "selection", "features", "segmentation")
    changes = {key: value for key in keys if (value := vars(arguments).get(key)) is not None}
    if lists := arguments.stop_words:
        languages = get_args(Language)
        changes["stop_words"] = tuple(name.lower() for name in lists if name.lower() in languages)
        changes["stop_word_files"] = tuple(
            Path(name).expanduser() for name in lists if name.lower() not in languages
        )
    if arguments.word_list:
        changes["word_list"] = Path(arguments.word_list).expanduser()
    elif arguments.segmentation and arguments.segmentation not in MATCHING:
        changes["word_list"] = None
    return replace(config.training, **changes)


def chosen_recipe(arguments: Namespace, config: Config) -> Recipe:
    """The recipe that the flags and the configuration give."""
    return chosen_training(arguments, config).recipe()


def chosen_recipes(
    arguments: Namespace, config: Config, default: str | None = None
) -> list[Recipe]:
    """One for each `--learner`, where that can be repeated; else for `default`, or the site's."""
    shared = replace(chosen_training(arguments, config), learner="svm").recipe()
    return [
        replace(shared, learner=name)
        for name in dict.fromkeys(arguments.learners or [default or config.training.learner])
    ]
