"""What each user's model says about itself."""

import time
from typing import NamedTuple

from mailfilter.errors import MailfilterError, describe
from mailfilter.sorting.model import Model, Summary
from mailfilter.sorting.store import ModelStore
from mailfilter.sorting.users import User

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


class Standing(NamedTuple):
    """A model's summary, or why it cannot be read, or neither if there is no model."""

    summary: Summary | None = None
    fault: str | None = None


def standing(store: ModelStore, user: User) -> Standing:
    """Look at a user's model. It never raises."""
    try:
        return Standing(Model.load(store.model_path(user)).summary)
    except FileNotFoundError:
        return Standing()
    except (MailfilterError, OSError) as error:
        return Standing(fault=describe(error))


def age(since: float) -> str:
    """The time that has passed, in its largest whole unit."""
    seconds = max(time.time() - since, 0)
    unit, length = next((each for each in _UNITS if seconds >= each[1]), ("second", 1))
    count = int(seconds // length)
    return f"{count} {unit}{'' if count == 1 else 's'}"
