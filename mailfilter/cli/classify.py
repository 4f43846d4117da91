"""Say where messages would go. Nothing is moved or changed.

Each line gives the folder that the message would go to, the likeliest folder, its probability and
the message, with tabs between. With --json, it gives every folder's probability.

example:
  mailfilter classify --model my.model --json ~/Maildir/new saved.mbox
"""

import json
import sys
from argparse import ArgumentParser, Namespace

from mailfilter.cli.options import add_user_options, chosen_config, chosen_recipient
from mailfilter.errors import describe
from mailfilter.mailboxes.batches import Batch, batches
from mailfilter.message.document import ANALYSED_BYTES
from mailfilter.message.files import read_stored
from mailfilter.parallel import parallel_map
from mailfilter.progress import shown
from mailfilter.sorting.judging import Judgement
from mailfilter.sorting.sorter import judge_for
from mailfilter.sorting.verdict import unjudged
from mailfilter.terminal import printable

_BATCH = 64

Output = tuple[str, list[str]]
"""The lines for some messages, and the failures to read others."""


def configure(parser: ArgumentParser) -> None:
    add_user_options(parser)
    parser.add_argument("--json", action="store_true", help="print a line of JSON per message")
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="messages, folders, mailboxes or mboxes (default: standard input)",
    )


def run(arguments: Namespace) -> int:
    config = chosen_config(arguments)
    user, tag = chosen_recipient(arguments, config, needs_mailbox=False)
    judge = judge_for(config, user)
    line = _json_line if arguments.json else _plain_line

    def classify(batch: Batch) -> Output:
        names, documents, failures = [], [], []
        for name, raw in batch.read(ANALYSED_BYTES):
            if isinstance(raw, Exception):
                failures.append(describe(raw))
            else:
                names.append(name)
                documents.append(read_stored(name, raw))
        judgements = judge.judge(documents, [tag] * len(documents)) if documents else []
        return "".join(map(line, names, judgements)), failures

    def rescue(batch: Batch) -> Output:
        if len(batch) == 1:
            return line(batch.names[0], Judgement(unjudged("it could not be analysed"), {})), []
        outputs = list(parallel_map(classify, batch.split(), rescue=rescue, timeout=patience))
        return "".join(text for text, _ in outputs), [f for _, some in outputs for f in some]

    patience = config.daemon.analysis_timeout
    work = batches(arguments.paths, _BATCH)
    if not work:
        print("mailfilter classify: there are no messages there", file=sys.stderr)
    results = parallel_map(classify, work, rescue=rescue, timeout=patience)
    status = 0
    # On a terminal the lines themselves show the progress.
    quiet = sys.stdout.isatty() or len(work) < 100
    for text, failures in results if quiet else shown(results, len(work), "classifying"):
        sys.stdout.write(text)
        for failure in failures:
            print(f"mailfilter classify: {printable(failure)}", file=sys.stderr)
            status = 1
    return status


def _json_line(path: str, judgement: Judgement) -> str:
    verdict, probabilities = judgement
    best = verdict.best or verdict.folder
    fields = {"path": path, "folder": verdict.folder, "best": best, "probabilities": probabilities}
    return json.dumps(fields) + "\n"


def _plain_line(path: str, judgement: Judgement) -> str:
    verdict = judgement.verdict
    folder, best = printable(verdict.folder), printable(verdict.best or verdict.folder)
    return f"{folder}\t{best}\t{verdict.probability:.3f}\t{printable(path)}\n"
