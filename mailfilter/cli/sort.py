"""File the mail that has piled up in INBOX. Without --apply, it only shows the plan.

Each line gives the folder, its probability and the subject. Messages keep their flags and dates.
What is moved counts as our guess, and not as your own filing.

examples:
  mailfilter sort ~/Maildir
  mailfilter sort ~/Maildir --apply
  mailfilter sort ~/Maildir --undo
"""

import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import closing

from mailfilter.cli.options import add_user_options, chosen_user
from mailfilter.errors import MailfilterError
from mailfilter.sorting import backlog, moving
from mailfilter.sorting.mailbox_of import mailbox_of
from mailfilter.sorting.sorter import site_model
from mailfilter.sorting.trainer import act_as_owner
from mailfilter.terminal import printable


def configure(parser: ArgumentParser) -> None:
    add_user_options(parser)
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--apply", action="store_true", help="move the messages")
    what.add_argument("--undo", action="store_true", help="take back the last --apply")
    parser.add_argument(
        "--afresh",
        action="store_true",
        help="take none of INBOX to be there on purpose; this moves more mail, and more wrongly",
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON per message")
    parser.add_argument("path", nargs="?", metavar="MAILBOX", help="the same as --mailbox")


def run(arguments: Namespace) -> int:
    if arguments.path and (arguments.mailbox or arguments.user):
        raise MailfilterError("give only one of MAILBOX, --mailbox and --user")
    arguments.mailbox = arguments.mailbox or arguments.path
    config, user = chosen_user(arguments)
    site = site_model(config)  # A system account may not read it.
    act_as_owner(config, user)
    with closing(mailbox_of(config, user)) as mailbox:
        if arguments.undo:
            undone = moving.undo(config, user, mailbox, progress=True)
            gone = f"; {undone.gone:,} had been moved or deleted since" if undone.gone else ""
            text = f"Moved {undone.returned:,} back to INBOX{gone}."
            print(json.dumps(undone._asdict()) if arguments.json else text)
            return 0
        moves, staying = backlog.plan(
            config, user, mailbox, site, afresh=arguments.afresh, progress=True
        )
        if arguments.apply:
            moves = moving.apply(config, user, mailbox, moves)
    for move in moves:
        print(_json_line(move) if arguments.json else _plain_line(move))
    if not arguments.json:
        print(_summary(moves, staying, arguments.apply))
    return 0


def _json_line(move: backlog.Move) -> str:
    fields = {"path": move.entry.place, "folder": move.target.name}
    return json.dumps(
        fields | {"probability": move.probability, "reason": move.reason, "subject": move.subject}
    )


def _plain_line(move: backlog.Move) -> str:
    return f"{printable(move.target.name)}\t{move.probability:.3f}\t{printable(move.subject[:200])}"


def _summary(moves: list[backlog.Move], staying: int, applied: bool) -> str:
    if not moves:
        return (
            f"Nothing to move: no folder is likely enough for any of the {staying:,} in INBOX.\n"
            "If that mail was never filed at all, --afresh may find more."
        )
    sizes = Counter(move.target.name for move in moves).most_common()
    where = ", ".join(f"{size:,} to {printable(name)}" for name, size in sizes)
    if applied:
        return f"\nMoved {where}, and left {staying:,} in INBOX. --undo takes it back."
    return f"\nWould move {where}, and leave {staying:,} in INBOX. --apply does it."
