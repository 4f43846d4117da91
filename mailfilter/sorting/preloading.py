"""Loads, before a process forks or gives up root, what is otherwise loaded only on need.

All processes then share that memory, no message waits for an import, and neither giving up root
nor an upgrade on disk can take a module away from it.
"""

import encodings
import importlib
import pkgutil
from contextlib import suppress

from mailfilter.config.site import Config
from mailfilter.message.reading import read_message

_MODULES = (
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


def preload(config: Config, *more: str) -> None:
    """Import and warm what judging and storing may need, and `more` modules."""
    codecs = [f"encodings.{module.name}" for module in pkgutil.iter_modules(encodings.__path__)]
    for name in codecs:
        with suppress(ImportError):  # Some are for Windows.
            importlib.import_module(name)
    for name in (*_MODULES, *more):
        importlib.import_module(name)
    if config.store.postgres:
        importlib.import_module("mailfilter.sorting.postgres_store")
    read_message(_SAMPLE)
