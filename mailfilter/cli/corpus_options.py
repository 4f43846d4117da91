"""The arguments that name the mail on which an experiment runs."""

import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from mailfilter.classifiers.recipe import Recipe
from mailfilter.cli.options import add_config_option, chosen_user
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError
from mailfilter.evaluation import corpus
from mailfilter.mailboxes.mailbox import Mailbox
from mailfilter.sorting.users import User
from mailfilter.terminal import printable


def at_least(least: int) -> Callable[[str], int]:
    """The type of a flag that takes a whole number."""

    def convert(text: str) -> int:
        if not text.strip().isdecimal() or not least <= int(text) < 1 << 32:
            raise ArgumentTypeError(f"give a whole number of at least {least}, not {text!r}")
        return int(text)

    return convert


def add_mailbox_argument(parser: ArgumentParser) -> None:
    """Add MAILBOX, and the flags that can name a user in its place."""
    parser.add_argument("path", nargs="?", metavar="MAILBOX", help="default: the user's own")
    add_config_option(parser)
    parser.add_argument("--user", metavar="ADDRESS", help="one of the configuration's users")
    parser.add_argument("--mailbox", help=SUPPRESS)  # As the other commands spell it.
    parser.add_argument("--inbox", metavar="PATH", help="its INBOX, if that lies elsewhere")
    parser.set_defaults(model=None)


def add_corpus_options(parser: ArgumentParser) -> None:
    """Add MAILBOX, the choice among its folders, and `--seed`."""
    add_mailbox_argument(parser)
    parser.add_argument(
        "--folder",
        action="append",
        default=[],
        metavar="NAME",
        help="use this folder; can be repeated (default: all that mail is sorted into)",
    )
    parser.add_argument("--spam-only", action="store_true", help="two classes: Ham and Spam")
    parser.add_argument(
        "--seed", type=at_least(0), default=0, metavar="N", help="for all shuffles (default: 0)"
    )


def chosen_owner(arguments: Namespace) -> tuple[Config, User]:
    """The user whose mailbox the arguments name."""
    if sum(map(bool, (arguments.path, arguments.mailbox, arguments.user))) > 1:
        raise MailfilterError("give one MAILBOX, or else --user")
    arguments.mailbox = arguments.path or arguments.mailbox
    return chosen_user(arguments)


def note(text: str) -> None:
    """Say something that is no part of the results."""
    print(printable(text), file=sys.stderr)


def chosen_corpus(
    arguments: Namespace, mailbox: Mailbox, recipe: Recipe, *, text: bool
) -> corpus.Corpus:
    """Read the folders that the flags choose."""
    folders = mailbox.folders()
    corpus.check_named(folders, arguments.folder)
    classes = corpus.classes_of(folders, arguments.folder, arguments.spam_only)
    if not arguments.folder and (others := [f.name for f in folders if f not in classes]):
        note(f"Left out, since mail is not sorted into them: {', '.join(others)}")
    return corpus.read(mailbox, classes, recipe, text=text)


def check_classes(found: corpus.Corpus) -> None:
    """Raise unless there is something to tell apart."""
    if len(names := found.examples.classes) < 2:
        held = f"only {names[0]!r} has any" if names else "none has any"
        raise MailfilterError(f"this needs two folders with messages in them, and {held}")
