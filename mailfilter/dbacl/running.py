"""What the two commands share as processes: options, output, and failures as sentences."""

import getopt
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from mailfilter import __version__
from mailfilter.errors import MailfilterError, describe

MAX_STATUS = 255


class Flags:
    """A command line, read as C's getopt reads it."""

    def __init__(self, argv: Sequence[str], letters: str) -> None:
        try:
            self._given, self.files = getopt.gnu_getopt(list(argv), letters, ["help", "version"])
        except getopt.GetoptError as error:
            raise MailfilterError(f"{error} (--help lists the options)") from error
        self._names = {name.lstrip("-") for name, _ in self._given}

    def __contains__(self, letter: str) -> bool:
        return letter in self._names

    def all(self, letter: str) -> list[str]:
        return [value for name, value in self._given if name == f"-{letter}"]

    def choice(self, letter: str, choices: Sequence[str]) -> str:
        """The last value given, or the first choice."""
        value = [choices[0], *self.all(letter)][-1]
        if value not in choices:
            raise MailfilterError(f"-{letter} takes one of {', '.join(choices)}, not {value!r}")
        return value

    def number(self, letter: str, least: int, most: int) -> int | None:
        """The last value given, if any."""
        for value in self.all(letter)[-1:]:
            try:
                if least <= int(value) <= most:
                    return int(value)
            except ValueError:
                pass
            raise MailfilterError(
                f"-{letter} takes a whole number from {least} to {most}, not {value!r}"
            )
        return None


def write(output: str | bytes) -> None:
    """File names go out as the bytes that they came in as."""
    sys.stdout.buffer.write(os.fsencode(output))


def warn(text: str) -> None:
    print(f"dbacl:warning: {text}", file=sys.stderr)


def answered(flags: Flags, program: str, usage: str) -> bool:
    """Answer a request for help or the version, if there is one."""
    if "help" in flags:
        write(usage)
    elif "V" in flags or "version" in flags:
        write(f"{program} version {__version__} (mailfilter)\n")
    else:
        return False
    return True


def guarded(program: str, work: Callable[[], int], failure: Callable[[], int] = int) -> int:
    """The status of `work`, or of `failure`. A traceback's 1 would pass for the first category."""
    try:
        status = work()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return failure()
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        print(f"{program}:error: {describe(error)}", file=sys.stderr)
        return failure()
    return min(status, MAX_STATUS)


def leave(run: Callable[[Sequence[str]], int]) -> NoReturn:
    """Be a console script. It runs once for every message, so it skips Python's tidying up."""
    import gc
    from contextlib import suppress

    gc.disable()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = run(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
