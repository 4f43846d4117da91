"""Learn from the folders of a mailbox, of one of a site's users, or of all of them.

Only new mail is read, and a user with no change costs almost nothing. The mailbox is never changed.

examples:
  mailfilter train --mailbox ~/Maildir --model my.model
  mailfilter train --config /etc/mailfilter/mailfilter.toml --all
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mailfilter.cli.options import add_user_options, chosen_users
from mailfilter.cli.recipe_options import add_recipe_options, chosen_training
from mailfilter.errors import MailfilterError
from mailfilter.progress import shown
from mailfilter.sorting.store import site_user
from mailfilter.sorting.trainer import train_users
from mailfilter.sorting.users import User
from mailfilter.terminal import printable

if TYPE_CHECKING:
    from mailfilter.sorting.model import Summary


def configure(parser: ArgumentParser) -> None:
    add_user_options(parser, everyone=True)
    parser.add_argument(
        "--force",
        action="store_true",
        help="train even if nothing has changed, and replace the model even if it gets much worse",
    )
    add_recipe_options(parser)


def run(arguments: Namespace) -> int:
    config, users = chosen_users(arguments)
    config = replace(config, training=chosen_training(arguments, config))
    if not arguments.all:
        with _with_state(users[0], arguments) as user:
            ((_, outcome),) = train_users(config, [user], force=arguments.force, progress=True)
        if isinstance(outcome, str):
            raise MailfilterError(outcome)
        if outcome.summary:
            print(_folders(outcome.summary))
            print(f"Learned from {_sources(outcome.summary)}.\n{_prospects(outcome.summary)}")
        print(f"Model: {user.model}" + (f" ({outcome.note})" if outcome.note else ""))
        return 0
    if not users:
        raise MailfilterError(f"{config.path} leads to no mailboxes: is their disk mounted?")
    if config.training.site_mailboxes:
        users.insert(0, site_user(config))
    lines, failed = [], 0
    results = train_users(config, users, force=arguments.force)
    for user, outcome in shown(results, len(users), "training"):
        name = user.address if user.mailbox else "the site's spam model"
        if isinstance(outcome, str):
            failed += 1
            print(f"mailfilter train: {name}: {printable(outcome)}", file=sys.stderr)
        elif summary := outcome.summary:
            note = f" ({outcome.note})" if outcome.note else ""
            lines.append(f"{name}: {_sources(summary)}. {_prospects(summary)}{note}")
    total = f"{len(lines)} trained, {len(users) - len(lines) - failed} unchanged, {failed} failed"
    print(*lines, total, sep="\n")
    return 1 if failed else 0


@contextmanager
def _with_state(user: User, arguments: Namespace) -> Iterator[User]:
    """From a named mailbox to a named model needs no home: only the cache is then lost."""
    try:
        if arguments.mailbox and arguments.model:
            os.makedirs(user.state_dir, 0o700, exist_ok=True)
    except OSError as error:
        note = f"no cache is kept, as {user.state_dir} cannot be made ({error.strerror})"
    else:
        yield user
        return
    import tempfile

    print(f"mailfilter train: {note}", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="mailfilter-") as scratch:
        yield replace(user, state_dir=Path(scratch))


def _folders(summary: "Summary") -> str:
    lines = []
    for name, examples in summary.examples.items():
        why = summary.passed_over.get(name)
        lines.append(
            f"{examples:9,}  {printable(name)}" + (f"  (gets no mail: {why})" if why else "")
        )
    return "\n".join(lines)


def _sources(summary: "Summary") -> str:
    def counted(number: int, noun: str) -> str:
        return f"{number:,} {noun}{'' if number == 1 else 's'}"

    messages, folders = sum(summary.examples.values()), sum(map(bool, summary.examples.values()))
    text = f"{counted(messages, 'message')} in {counted(folders, 'folder')}"
    return text + (
        f", with {counted(summary.corrections, 'correction')}" if summary.corrections else ""
    )


def _prospects(summary: "Summary") -> str:
    if not summary.destinations:
        return "Mail will stay in INBOX until a folder has enough mail to tell it from the rest."
    if summary.accuracy is None:
        return "That is too little mail to say how well it will do."
    return (
        f"Tried on the newest {summary.held_out:,}: {summary.accuracy:.1%} guessed rightly,"
        f" {summary.filed:.1%} sure enough to file, and {summary.misfiled:.1%} of those misfiled."
    )
