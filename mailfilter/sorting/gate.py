"""The safety gate: signs that a new model comes from an accident, and must not replace the old."""

import math

from mailfilter.sorting.model import Model

_LEAST_EXAMPLES = 20  # A model of fewer is not worth guarding.
_LEAST_LEFT = 0.1
_MOST_IN_NEW_FOLDERS = 0.1  # With more, the task has changed, and accuracies can't be compared.


def _spam(model: Model) -> int:
    return model.summary.examples.get(model.junk, 0)


def _good(model: Model) -> int:
    """Spam is left out, since servers expire it wholesale."""
    return sum(model.summary.examples.values()) - _spam(model)


def shrunk(old: Model, messages: int) -> str | None:
    """Why a mailbox whose folders now hold so many messages looks broken, if it does."""
    if not messages or (_good(old) >= _LEAST_EXAMPLES and messages < _good(old) * _LEAST_LEFT):
        before = _good(old) + _spam(old)
        return f"the mailbox had {before:,} messages to learn from, and now has {messages:,}"
    return None


def worse(old: Model, new: Model) -> str | None:
    """Why the new model looks much worse, if it does."""
    junked = min(_good(old) - _good(new), _spam(new) - _spam(old))
    if junked > max(_good(old) / 3, _LEAST_EXAMPLES):
        return f"about {junked:,} good messages have been moved to {new.junk}"
    if _good(old) >= _LEAST_EXAMPLES and _good(new) < _good(old) * _LEAST_LEFT:
        return f"it learned from {_good(old):,} good messages, and only {_good(new):,} are left"
    before, after, examples = old.summary.accuracy, new.summary.accuracy, new.summary.examples
    in_new_folders = sum(examples[name] for name in examples.keys() - {*old.classes, new.junk})
    if before is None or after is None or in_new_folders > _good(new) * _MOST_IN_NEW_FOLDERS:
        return None
    chance = 2 * math.sqrt(after * (1 - after) / new.summary.held_out)
    if before - after > max(0.15, (1 - before) / 2) + chance:
        return f"its accuracy would fall from {before:.0%} to {after:.0%}"
    return None
