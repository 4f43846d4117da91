"""Learn from each move within seconds, until stopped. On an IMAP account, sort new mail too.

It first trains whoever is out of date. New folders, and with --all new users, need no restart.

examples:
  mailfilter watch --mailbox ~/Maildir
  mailfilter watch --config /etc/mailfilter/mailfilter.toml --all
"""

import signal
import sys
from argparse import ArgumentParser, Namespace

from mailfilter.cli.options import add_user_options, chosen_users
from mailfilter.config.location import is_url
from mailfilter.servers.log import capture_libraries
from mailfilter.sorting.mailbox_of import mailbox_of
from mailfilter.sorting.users import Users
from mailfilter.sorting.watching import Watcher, watch_remote


def configure(parser: ArgumentParser) -> None:
    add_user_options(parser, everyone=True)


def _stop(*_: object) -> None:
    """Repeatedly, since an exception is lost if it strikes a finaliser or a failing cleanup."""
    signal.alarm(3)
    sys.exit(0)


def run(arguments: Namespace) -> int:
    config, users = chosen_users(arguments)
    capture_libraries()
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, _stop)
    if arguments.all:
        Watcher(config, Users(config).all).run()
    if is_url(users[0].mailbox):
        watch_remote(config, users[0])
        return 0
    mailbox_of(config, users[0]).close()  # A mistyped path is an error, not something to wait for.
    return Watcher(config, lambda: users).run()
