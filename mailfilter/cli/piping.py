"""The command line of `deliver` and `filter`, where even a wrong flag must not cost a message."""

import os
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from contextlib import suppress
from typing import NoReturn

from mailfilter.errors import MailfilterError
from mailfilter.terminal import printable


class PipeParser(ArgumentParser):
    """Raises where argparse would exit with 2, which makes a mail server bounce the message."""

    def __init__(self, command: str, description: str | None) -> None:
        from mailfilter.cli.options import add_user_options

        super().__init__(
            prog=f"mailfilter {command}",
            description=description,
            formatter_class=RawDescriptionHelpFormatter,
        )
        add_user_options(self)

    def error(self, message: str) -> NoReturn:
        raise MailfilterError(message)


def say(command: str, text: str) -> None:
    """A line on standard error. Whether it can be written does not change the exit status."""
    with suppress(OSError):
        os.write(2, f"mailfilter {command}: {printable(text)}\n".encode(errors="replace"))
