"""Show each user's model, its age, and how well it did on mail that it had not seen.

columns:
  folders   how many folders mail is filed into
  accuracy  how often the likeliest folder was the right one
  filed     the share of mail that would have left INBOX
  misfiled  the share of that which would have gone to a wrong folder

example:
  mailfilter status --config /etc/mailfilter/mailfilter.toml
"""

import json
from argparse import ArgumentParser, Namespace

from mailfilter.admin.status import Standing, age, standing
from mailfilter.cli.options import add_user_options, chosen_users
from mailfilter.errors import MailfilterError
from mailfilter.sorting.store import open_store

_HEADING = ["user", "mode", "age", "messages", "folders", "accuracy", "filed", "misfiled"]


def configure(parser: ArgumentParser) -> None:
    add_user_options(parser, everyone=True)
    parser.add_argument("--json", action="store_true", help="print a JSON object for each user")


def run(arguments: Namespace) -> int:
    config, users = chosen_users(arguments, all_by_default=True)
    if not users:
        raise MailfilterError(f"{config.path} has no users: 'mailfilter check' says more")
    store = open_store(config)
    models = {user: standing(store, user) for user in users}
    if arguments.json:
        for user, (summary, fault) in models.items():
            own = {"user": user.address, "mode": user.sorting.mode, "mailbox": user.mailbox}
            print(json.dumps(own | {"model": summary and summary._asdict(), "error": fault}))
    else:
        rows = [[u.address, u.sorting.mode, *_cells(model)] for u, model in models.items()]
        _print_table([_HEADING, *rows])
    return int(any(model.fault for model in models.values()))


def _cells(model: Standing) -> list[str]:
    summary = model.summary
    if summary is None:
        return [model.fault or "no model"]
    shares = (summary.accuracy, summary.filed, summary.misfiled)
    return [
        age(summary.trained_at),
        str(sum(summary.examples.values())),
        str(len(summary.destinations)),
        *("-" if share is None else f"{share:.1%}" for share in shares),
    ]


def _print_table(rows: list[list[str]]) -> None:
    """A row's last cell may run on, so a sentence there widens no column."""
    widths = [
        max((len(row[column]) for row in rows if column < len(row) - 1), default=0)
        for column in range(len(_HEADING))
    ]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
