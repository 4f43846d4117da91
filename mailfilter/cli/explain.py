"""Say why a message gets its verdict. Nothing is moved or changed.

It shows the probabilities, the words and headers that weighed most for and against the likeliest
folder, and the message's hops, defects and attachments.

example:
  mailfilter explain --model my.model message.eml
"""

import json
import logging
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import TypeVar

from mailfilter.cli.options import add_user_options, chosen_config, chosen_recipient
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.batches import batches
from mailfilter.message.anatomy import MAX_BYTES, Anatomy, anatomy
from mailfilter.message.files import read_stored
from mailfilter.parallel import parallel_map
from mailfilter.sorting.explanation import WORDS, Explanation, explain
from mailfilter.sorting.sorter import judge_for
from mailfilter.sorting.trainer import act_as_owner
from mailfilter.terminal import printable

Result = TypeVar("Result")

_FOLDERS = 5


def configure(parser: ArgumentParser) -> None:
    add_user_options(parser)
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    parser.add_argument(
        "--words", type=int, default=WORDS, metavar="N", help=f"on each side (default: {WORDS})"
    )
    parser.add_argument(
        "path",
        nargs="?",
        default="-",
        metavar="MESSAGE",
        help="a file, or MBOX:NUMBER (default: standard input)",
    )


def run(arguments: Namespace) -> int:
    if arguments.words < 0:
        raise MailfilterError(f"--words is at least 0, not {arguments.words}")
    config = chosen_config(arguments)
    user, tag = chosen_recipient(arguments, config, needs_mailbox=False)
    judge = judge_for(config, user)
    name, raw = _message(arguments.path)
    if user.state_dir.exists():
        act_as_owner(config, user)
    logging.getLogger().addHandler(logging.NullHandler())  # The parser logs what we list.

    def apart(job: Callable[[], Result]) -> Result | None:
        """In a child, since a parser can crash or hang."""
        patience = config.daemon.analysis_timeout
        return next(parallel_map(lambda _: job(), [0], rescue=lambda _: None, timeout=patience))

    parts = apart(lambda: anatomy(raw)) or Anatomy(defects=["its structure is too complex to read"])
    found = apart(lambda: explain(judge, read_stored(name, raw), parts, tag, arguments.words))
    if not found:
        raise MailfilterError("the message is too complex to analyse, so it would go to INBOX")
    if arguments.json:
        print(json.dumps({"path": name, **asdict(found)}))
    else:
        print(*map(printable, _lines(found)), sep="\n")
    return 0


def _message(path: str) -> tuple[str, bytes]:
    """The one message at a path. One in an mbox is named as `classify` names it."""
    mbox, _, number = path.rpartition(":")
    in_mbox = number.isdecimal() and os.path.isfile(mbox) and not os.path.exists(path)
    found = batches([mbox if in_mbox else path], 1)
    if in_mbox:
        found = found[int(number) - 1 : int(number)]
    if len(found) > 1:
        raise MailfilterError(
            f"{path} holds {len(found):,} messages: name one, such as {found[0].names[0]}"
        )
    for name, raw in found[0].read(MAX_BYTES) if found else ():
        if isinstance(raw, Exception):
            raise raw
        return name, raw
    raise MailfilterError(f"there is no message at {path}")


def _lines(found: Explanation) -> Iterator[str]:
    yield f"Goes to {found.folder} ({found.action}): {found.reason}."
    yield from found.notes
    likeliest = list(found.probabilities.items())[:_FOLDERS]
    sections = {"Probabilities": [f"{share:7.1%}  {name}" for name, share in likeliest]}
    if found.rival:
        best = likeliest[0][0]
        title = f"Each part's weight for {best}, against {found.rival}"
        sections[title] = [f"{weight:+7.2f}  {part}" for part, weight in found.parts.items()]
        for name, words in ((best, found.words_for), (found.rival, found.words_against)):
            sections[f"Words for {name}"] = [
                f"{w.weight:+7.2f}  {w.word} ({w.part})" for w in words
            ]
    sections["Hops"] = [
        f"{number:7}  {hop.source or '?'} > {hop.by or '?'}"
        + (f", {hop.time} ({hop.delay:+.0f} s)" if hop.time else "")
        for number, hop in enumerate(found.hops, 1)
    ]
    sections["Defects"] = [f"  {defect}" for defect in found.defects]
    sections["Attachments"] = [
        f"  {each.name or 'unnamed'} ({each.type}"
        + (f", {each.size:,} bytes)" if each.size else ")")
        for each in found.attachments
    ]
    for title, lines in sections.items():
        yield from ("", f"{title}:", *lines) if lines else ("", f"{title}: none")
