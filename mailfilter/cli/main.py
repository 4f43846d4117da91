"""The `mailfilter` command: picks a command's module, and turns failures into sentences.

A command's module has a docstring (its help, ending in an example), `configure(parser)` and
`run(arguments) -> exit status`. One that reads its own command line has `main(argv)` instead.
"""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from mailfilter import __version__
from mailfilter.errors import MailfilterError, describe

COMMANDS = {
    "demo": "see the whole product at work on a sample mailbox",
    "train": "learn from a mailbox, a user or all users",
    "classify": "say where messages would go",
    "explain": "say why a message gets its verdict",
    "report": "write a page on how well a mailbox would be sorted",
    "sort": "file the backlog in INBOX",
    "init": "write a configuration and print the mail server's lines",
    "check": "find what would go wrong",
    "serve": "run the LMTP, SMTP and milter servers",
    "deliver": "deliver one message from standard input",
    "filter": "tag one message, from standard input to output",
    "watch": "learn from moves as they happen; sort an IMAP account",
    "status": "show each user's model",
    "rollback": "bring back a user's previous model",
    "forget": "erase all that was learned about a user",
    "evaluate": "cross-validate learners and draw learning curves",
    "replay": "test training regimes on mail in order of arrival",
    "overlap": "find passages copied from one text into another",
    "dbacl": "the dbacl command",
}


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mailfilter",
        description="Sorts incoming mail into the folders that each user already keeps.",
        epilog="commands:\n"
        + "".join(f"  {name:10}{summary}\n" for name, summary in COMMANDS.items())
        + "\n'mailfilter COMMAND --help' gives a command's options and an example.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"mailfilter {__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    return parser


def run(argv: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    name = argv[0] if argv else "--help"
    if name not in COMMANDS:
        _overview().parse_args([name])  # Prints the help, the version or the error, and exits.
    try:
        module = importlib.import_module(f"mailfilter.cli.{name}")
        if hasattr(module, "main"):
            return int(module.main(argv[1:]))
        parser = argparse.ArgumentParser(
            prog=f"mailfilter {name}",
            description=module.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.configure(parser)
        status = int(module.run(parser.parse_intermixed_args(argv[1:])))
        sys.stdout.flush()
    except BrokenPipeError:
        # Whoever read our output has gone. Keep Python from trying again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (MailfilterError, OSError) as error:
        print(f"mailfilter {name}: {describe(error)}", file=sys.stderr)
        return 1
    return status


def main() -> NoReturn:
    """The console script."""
    # We use cores through processes. BLAS threads would only slow NumPy's start and fight them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # cron's locale may not know a folder's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # Looking for cycles every 700 objects costs a tenth of the start-up.
    status = run(sys.argv[1:])
    gc.freeze()  # Nor need they be looked for on the way out.
    sys.exit(status)
