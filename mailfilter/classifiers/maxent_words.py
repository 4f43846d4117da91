"""Texts as the maximum-entropy model's events: each word, after the words before it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mailfilter.features.tokens import PADDING, hashes, words
from mailfilter.learners.maxent_counts import Events
from mailfilter.learners.maxent_digrams import Indices, Words


class Cut(NamedTuple):
    """Events, in order, and the texts or lines that they came from."""

    events: Events
    bounds: Indices
    """Where each one's events start, and the last one's end."""


class Laid(NamedTuple):
    """Texts end to end in a padded buffer, with a line end after each."""

    text: bytes
    starts: Indices
    """Where each starts, and where the next would."""

    def lines(self) -> Indices:
        """Where each line starts, and where the next would."""
        ends: Indices = (np.frombuffer(self.text, np.uint8) == ord("\n")).nonzero()[0]
        return ends + 1


def lay_out(texts: Sequence[bytes]) -> Laid:
    starts = np.cumsum([1, *(len(text) + 1 for text in texts)])
    return Laid(b"\n".join([b"", *texts, PADDING]), starts)


def single_words(found: Words) -> Events:
    """Each word as an event without a history."""
    return Events(found, hashes(*found), len(found.starts))


def cut_words(texts: Sequence[bytes], letters: bytes) -> Cut:
    """Folded texts as single words. `letters` is a table from `features.tokens.alphabet`."""
    laid = lay_out(texts)
    found = Words(*words(laid.text.translate(letters)))
    return Cut(single_words(found), found.starts.searchsorted(laid.starts))


def histories(bounds: Indices, depth: int) -> list[Indices]:
    """For `Events`: up to `depth` words before each, as far back as the last of `bounds`."""
    everyone = np.arange(bounds[-1])
    before = everyone - bounds[:-1].repeat(np.diff(bounds))
    return [np.where(before >= back, everyone - back, -1) for back in range(1, depth + 1)]
