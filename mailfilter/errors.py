"""The one kind of failure that is shown to people as a sentence, without a traceback."""

import importlib
from types import ModuleType


class MailfilterError(Exception):
    """Its text names the cause and, where there is one, the cure."""


def describe(error: BaseException) -> str:
    """One line for a terminal or a log."""
    if isinstance(error, MailfilterError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which command installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MailfilterError(
            f"this needs the '{extra}' extra ({error}): "
            f"in mailfilter's source folder, run pip install '.[{extra}]'"
        ) from error
