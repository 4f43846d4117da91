"""Train on a bundled sample mailbox, start the real daemon on loopback, and send it new mail.

It needs no root and no mail server, and works in a temporary folder. A language model wrote and
labelled the sample, so the demo shows how mailfilter works, not how accurate it is.

example:
  mailfilter demo --keep /tmp/mailfilter-demo
"""

import shlex
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mailfilter.admin import sample
from mailfilter.admin.demo import DemoSite
from mailfilter.admin.programs import own_path
from mailfilter.errors import MailfilterError
from mailfilter.sorting.explanation import Explanation
from mailfilter.sorting.verdict import Action

_WORDS = 4


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--keep", metavar="DIR", help="work in this new folder, and leave it there")


def run(arguments: Namespace) -> int:
    program = shlex.quote(own_path())
    if arguments.keep:
        folder = Path(arguments.keep).expanduser().absolute()
        if folder.exists() and any(folder.iterdir()):
            raise MailfilterError(f"{folder} is not empty: name a new folder")
        site = DemoSite(folder)
        last = _show(site)
        flags = shlex.join(["--config", str(site.config), "--user", sample.OWNER, str(last)])
        print(f"\nIt is all in {folder}. For more on the last message:")
        print(f"  {program} explain {flags}")
    else:
        with tempfile.TemporaryDirectory(prefix="mailfilter-demo-") as name:
            _show(DemoSite(Path(name)))
    print(
        "\nNow try your own mail: a Maildir, an mbox or a folder of them. These only read it.\n"
        f"  {program} train --mailbox ~/Maildir --model my.model\n"
        f"  {program} classify --model my.model ~/Maildir/new\n"
        f"To have new mail sorted, see '{program} init --help'."
    )
    return 0


def _show(site: DemoSite) -> Path:
    """Tell the story, and return the last message stored."""
    print("1. Learning from a sample mailbox, which a language model wrote and labelled.\n")
    site.train()
    print(f"\n2. Starting the daemon on 127.0.0.1:{site.port}, and sending it new mail by LMTP.\n")
    sys.stdout.flush()
    right = unsure = 0
    mail = sample.new_mail()
    with site.serving() as client:
        for belongs, subject, raw in mail:
            folder, stored = site.send(client, raw)
            why = site.explain(raw)
            print(f"  {folder:11} {subject}\n  {'':11}   {_reason(why)}")
            if b"X-Mailfilter-" in raw:
                print(f"  {'':11}   The sender forged our header to pick a folder. It was removed.")
            right += folder == belongs
            unsure += folder != belongs and why.action == Action.UNSURE
    wrong = len(mail) - right - unsure
    print(f"\n{right} went where they belong, {unsure} stayed in INBOX in doubt, {wrong} misfiled.")
    return stored


def _reason(why: Explanation) -> str:
    chance = f"{min(why.probabilities[why.best], 0.99):.0%}"
    if why.action == Action.UNSURE:
        return f"In doubt: {why.reason}. The best guess is {why.best}, at {chance}."
    words = list(dict.fromkeys(each.word for each in why.words_for))[:_WORDS]
    return f"{chance} sure, most of all from: {', '.join(words)}"
