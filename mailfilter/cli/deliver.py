"""Judge one message from standard input, and store it in its folder.

A delivery agent for ~/.forward, Postfix's mailbox_command, fetchmail and getmail. It needs no
daemon and no root. The exit status is 0 once the message is safe, 67 if --user names nobody,
and 75 (try again later) on any other trouble.

example:
  mailfilter deliver --mailbox ~/Maildir < message.eml
"""

import os
import sys
from collections.abc import Sequence

from mailfilter.cli.piping import PipeParser, say
from mailfilter.errors import describe


def main(argv: Sequence[str]) -> int:
    try:
        return _deliver(argv)
    except (Exception, KeyboardInterrupt) as error:
        say("deliver", describe(error))
        return os.EX_TEMPFAIL


def _deliver(argv: Sequence[str]) -> int:
    # Imported here, so that a damaged installation gives 75 too.
    from mailfilter.admin.pipe import deliver
    from mailfilter.cli.options import chosen_config, chosen_recipient
    from mailfilter.message.splicing import strip_ours
    from mailfilter.sorting.users import NoSuchUser

    parser = PipeParser("deliver", __doc__)
    parser.add_argument(
        "-f", "--sender", metavar="ADDRESS", help="add Return-Path, if the caller has not"
    )
    parser.add_argument("--verbose", action="store_true", help="say where the message went")
    arguments = parser.parse_args(argv)
    raw = strip_ours(sys.stdin.buffer.read())
    config = chosen_config(arguments)
    try:
        recipient = chosen_recipient(arguments, config, storing=True)
    except NoSuchUser as error:
        say("deliver", describe(error))
        return os.EX_NOUSER if arguments.user else os.EX_TEMPFAIL
    outcome = deliver(config, recipient, raw, arguments.sender)
    if arguments.verbose:
        say("deliver", outcome)
    return os.EX_OK
