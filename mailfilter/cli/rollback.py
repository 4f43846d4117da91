"""Bring back the model that a user had before the last training. Doing it again undoes that.

It stays in use until their mailbox changes and is trained again, so mend the mailbox meanwhile.

example:
  mailfilter rollback --user ann@example.org
"""

import time
from argparse import ArgumentParser, Namespace

from mailfilter.cli.options import add_user_options, chosen_user
from mailfilter.sorting.trainer import act_as_owner
from mailfilter.sorting.undoing import rollback


def configure(parser: ArgumentParser) -> None:
    add_user_options(parser)


def run(arguments: Namespace) -> int:
    config, user = chosen_user(arguments)
    act_as_owner(config, user)
    summary = rollback(config, user)
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(summary.trained_at))
    print(f"Brought back the model of {when}, from {sum(summary.examples.values()):,} messages.")
    return 0
