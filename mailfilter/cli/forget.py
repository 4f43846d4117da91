"""Erase all that was learned about a user: their models, cache and journal. Their mail stays.

The next training starts again from whatever is in their mailbox.

example:
  mailfilter forget --user ann@example.org
"""

from argparse import ArgumentParser, Namespace
from contextlib import suppress

from mailfilter.cli.options import add_user_options, chosen_user
from mailfilter.parallel import parallel_map
from mailfilter.sorting.trainer import act_as_owner
from mailfilter.sorting.undoing import forget
from mailfilter.sorting.users import User


def configure(parser: ArgumentParser) -> None:
    add_user_options(parser)


def run(arguments: Namespace) -> int:
    config, user = chosen_user(arguments)

    def erase(user: User) -> bool:
        act_as_owner(config, user)
        return forget(config, user)

    # In a child, since only root can then remove a system account's directory. While that is
    # there, someone who has left would still count as a user.
    (found,) = parallel_map(erase, [user])
    with suppress(OSError):
        user.state_dir.rmdir()
    whose = arguments.user or user.mailbox
    print(f"Erased what was kept for {whose}." if found else f"Nothing was kept for {whose}.")
    return 0
