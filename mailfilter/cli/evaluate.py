"""Compare learners by stratified cross-validation, or draw their learning curves.

MAILBOX is a mailbox of any format, or a folder that holds a folder of text or HTML files for each
class. Each message is tested once, by a classifier that has not seen it.

examples:
  mailfilter evaluate ~/Maildir
  mailfilter evaluate pages --learner multinomial --learner perceptron --curve --plot curves.png
"""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace

import numpy as np

from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.registry import LEARNERS
from mailfilter.classifiers.scorer import Examples
from mailfilter.cli.corpus_options import (
    add_corpus_options,
    at_least,
    check_classes,
    chosen_corpus,
    chosen_owner,
)
from mailfilter.cli.recipe_options import add_recipe_options, chosen_recipes
from mailfilter.cli.result_options import add_result_options, prepare_results, show_results
from mailfilter.config.location import absolute
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError
from mailfilter.evaluation import corpus, folds
from mailfilter.evaluation.comparison import compare
from mailfilter.evaluation.validation import BASELINES, needs_text, trials
from mailfilter.sorting.mailbox_of import mailbox_of
from mailfilter.sorting.users import User

_FOLDS = 10
_POINTS = 10


def configure(parser: ArgumentParser) -> None:
    add_corpus_options(parser)
    test = parser.add_mutually_exclusive_group()
    test.add_argument("--folds", type=at_least(2), metavar="K", help=f"default: {_FOLDS}")
    test.add_argument("--test", metavar="PATH", help="train on all of MAILBOX, and test on this")
    parser.add_argument(
        "--per-folder", type=at_least(1), metavar="N", help="take a sample of each folder"
    )
    parser.add_argument("--curve", action="store_true", help="train on more and more examples")
    parser.add_argument(
        "--points", type=at_least(2), metavar="N", help=f"on the curve (default: {_POINTS})"
    )
    add_recipe_options(parser, [*LEARNERS, *BASELINES])
    add_result_options(parser)


def _splits(
    arguments: Namespace, config: Config, user: User, recipes: list[Recipe]
) -> tuple[Examples, list[folds.Split]]:
    def read(owner: User) -> corpus.Corpus:
        with closing(mailbox_of(config, owner)) as mailbox:
            return chosen_corpus(arguments, mailbox, recipes[0], text=any(map(needs_text, recipes)))

    random = np.random.default_rng(arguments.seed)
    check_classes(found := read(user))
    examples = found.examples
    if arguments.per_folder:
        sampled = folds.ranks(examples.labels, random) < arguments.per_folder
        examples = examples.take(np.flatnonzero(sampled))
    size = len(examples.labels)
    if not arguments.test:
        if size < (wanted := arguments.folds or _FOLDS):
            raise MailfilterError(f"{size} messages are too few for {wanted} folds: see --folds")
        return examples, folds.stratified(examples.labels, wanted, random)
    test = read(replace(user, mailbox=absolute(arguments.test), inbox=None)).examples
    if set(test.classes).isdisjoint(examples.classes):
        raise MailfilterError(f"{arguments.test} has no messages in any of the same folders")
    train = folds.interleaved(np.arange(size), examples.labels, random)
    return corpus.combined(examples, test), [folds.Split(train, size + np.arange(len(test.labels)))]


def run(arguments: Namespace) -> int:
    config, user = chosen_owner(arguments)
    recipes = chosen_recipes(arguments, config)
    prepare_results(arguments)
    examples, splits = _splits(arguments, config, user, recipes)
    points = arguments.points or (_POINTS if arguments.curve else None)
    curves = {
        recipe.learner: trials(recipe, examples, splits, points, arguments.seed)
        for recipe in recipes
    }
    truths = np.concatenate([examples.labels[split.test] for split in splits])
    settings = {
        "folds": None if arguments.test else len(splits),
        "curve": bool(points),
        "seed": arguments.seed,
        **recipes[0].settings(),
    }
    show_results(arguments, compare(curves, truths, examples.classes, settings))
    return 0
