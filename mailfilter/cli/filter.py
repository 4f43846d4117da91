"""Copy one message from standard input to standard output, with our headers on top.

For procmail and maildrop. It needs no daemon and no root. On any trouble the message passes
untagged, with forged X-Mailfilter headers still removed, and the cause goes to standard error.
The exit status is 75 only if the message could not be read or written.

example:
  mailfilter filter --mailbox ~/Maildir < message.eml | grep ^X-Mailfilter
"""

import os
import sys
from collections.abc import Callable, Sequence

from mailfilter.cli.piping import PipeParser, say
from mailfilter.errors import describe
from mailfilter.message.splicing import strip_ours


def main(argv: Sequence[str]) -> int:
    try:
        tag = _tagger(argv)
    except Exception as error:
        say("filter", f"passed untagged: {describe(error)}")
        tag = bytes
    try:
        with open(1, "wb", closefd=False) as output:
            output.write(tag(strip_ours(sys.stdin.buffer.read())))
    except (Exception, KeyboardInterrupt) as error:
        say("filter", describe(error))
        return os.EX_TEMPFAIL
    return os.EX_OK


def _tagger(argv: Sequence[str]) -> Callable[[bytes], bytes]:
    # Imported here, so that mail passes a damaged installation too.
    from mailfilter.admin.pipe import judge
    from mailfilter.cli.options import chosen_config, chosen_recipient
    from mailfilter.sorting.delivery import tagged
    from mailfilter.sorting.verdict import Action

    arguments = PipeParser("filter", __doc__).parse_args(argv)
    config = chosen_config(arguments)
    recipient = chosen_recipient(arguments, config, needs_mailbox=False)

    def tag(raw: bytes) -> bytes:
        verdict = judge(config, recipient, raw, stores=False)
        if verdict and verdict.action is Action.UNJUDGED:
            say("filter", f"passed untagged: {verdict.reason}")
            return raw
        return tagged(raw, verdict, recipient.user.sorting)

    return tag
