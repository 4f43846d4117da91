"""Loads, before the daemon forks, what other commands load only when they need it.

All processes then share that memory, no message waits for an import, and neither giving up root
nor an upgrade on disk can take a module away from a running daemon.
"""

import encodings
import importlib
import pkgutil
from contextlib import suppress

from mailfilter.config.site import Config
from mailfilter.message.reading import read_message

_MODULES = (
    "difflib",
    "gzip",
    "hashlib",
    "mailparser",
    "mailfilter.classifiers.classic",
    "mailfilter.classifiers.maxent",
    "mailfilter.classifiers.narrowing",
    "mailfilter.features.segmentation",
    "mailfilter.mailboxes.discovery",
    "mailfilter.mailboxes.mbox_writer",
    "mailfilter.message.markup",
)

# HTML in a charset that has to be detected.
_SAMPLE = "Content-Type: text/html; charset=x\n\n<p>Привет, как ваши дела?".encode("koi8-r")


def preload(config: Config) -> None:
    """Import and warm what judging and storing may need."""
    codecs = [f"encodings.{module.name}" for module in pkgutil.iter_modules(encodings.__path__)]
    for name in codecs:
        with suppress(ImportError):  # Some are for Windows.
            importlib.import_module(name)
    for name in _MODULES:
        importlib.import_module(name)
    if config.store.postgres:
        importlib.import_module("mailfilter.sorting.postgres_store")
    read_message(_SAMPLE)
