"""The safety gate: signs that a new model comes from an accident, and must not replace the old."""

import math

from mailfilter.sorting.model import Summary

_LEAST_EXAMPLES = 20  # A model of fewer is not worth guarding.


def shrunk(old: Summary, messages: int) -> str | None:
    """Why a mailbox that now has so many messages looks broken, if it does."""
    before = sum(old.examples.values())
    if before >= _LEAST_EXAMPLES and messages < before / 10:
        return f"the mailbox had {before:,} messages to learn from, and now has {messages:,}"
    return None


def worse(old: Summary, new: Summary, junk: str) -> str | None:
    """Why the new model looks much worse, if it does."""
    good_before, good_now = (sum(s.examples.values()) - s.examples.get(junk, 0) for s in (old, new))
    lost, junked = good_before - good_now, new.examples.get(junk, 0) - old.examples.get(junk, 0)
    if min(lost, junked) > max(good_before / 3, _LEAST_EXAMPLES):
        return f"about {min(lost, junked):,} good messages have been moved to {junk}"
    if old.accuracy is None or new.accuracy is None:
        return None
    chance = 2 * math.sqrt(new.accuracy * (1 - new.accuracy) / new.held_out)
    if old.accuracy - new.accuracy > max(0.15, (1 - old.accuracy) / 2) + chance:
        return f"its accuracy would fall from {old.accuracy:.0%} to {new.accuracy:.0%}"
    return None
