"""Find what would go wrong: permissions, mailboxes, models, the next hop and Postfix's settings.

It sends no mail and changes nothing. For a site, run it as root, so that it can try each
account's permissions. The exit status is 1 if there is a problem; warnings leave it 0.

example:
  sudo mailfilter check --config /etc/mailfilter/mailfilter.toml
"""

from argparse import ArgumentParser, Namespace

from mailfilter.admin.check import check
from mailfilter.cli.options import add_user_options, chosen_users
from mailfilter.terminal import printable


def configure(parser: ArgumentParser) -> None:
    add_user_options(parser, everyone=True)


def run(arguments: Namespace) -> int:
    failed = False
    for level, text in check(*chosen_users(arguments, all_by_default=True)):
        print(f"{level}: {printable(text)}", flush=True)
        failed |= level == "problem"
    return int(failed)
