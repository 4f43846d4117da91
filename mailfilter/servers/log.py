"""The daemon's log: lines on standard error that no text from outside can break or forge.

A log that cannot be written never stops mail.
"""

import json
import logging
import os
import re
import time
import traceback
from contextlib import suppress

from mailfilter.terminal import printable

_BARE = re.compile(r"[!#-<>-\[\]-~]+")  # Printable ASCII, without a space, quote, = or backslash.
_UNDER_JOURNALD = "JOURNAL_STREAM" in os.environ


def field(text: str) -> str:
    """A value for `name=value`: as it is if it is one plain word, and otherwise in quotes."""
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def info(text: str) -> None:
    """Log what happened."""
    _write(6, text)


def warning(text: str) -> None:
    """Log what an administrator should look at."""
    _write(4, f"warning: {text}")


def fault(error: BaseException) -> None:
    """Log a bug of ours by its kind and place. Its text might quote mail."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " > ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)
    warning(f"internal error: {type(error).__name__} at {places}")


def capture_libraries() -> None:
    """Bring the lower layers' notices here, and silence libraries, which may quote mail."""
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("mail.log").disabled = True
    logging.captureWarnings(True)
    ours = logging.getLogger("mailfilter")
    ours.setLevel(logging.INFO)
    ours.addHandler(_Handler())


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (warning if record.levelno >= logging.WARNING else info)(record.getMessage())


def _write(priority: int, text: str) -> None:
    start = f"<{priority}>" if _UNDER_JOURNALD else time.strftime("%Y-%m-%dT%H:%M:%S%z ")
    with suppress(OSError):
        os.write(2, f"{start}{printable(text)}\n".encode())
