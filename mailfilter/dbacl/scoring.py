"""Texts' scores under the categories: how many bits each needs for them. The lowest wins."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mailfilter.classifiers.maxent_words import Cut
from mailfilter.dbacl.category import Category
from mailfilter.dbacl.settings import Features
from mailfilter.dbacl.words import cut
from mailfilter.learners.maxent import surprises
from mailfilter.learners.maxent_counts import Events, Ids, distinct, find
from mailfilter.learners.maxent_digrams import Indices, Reals

# What is summed over a text's events, for each category. The last three only on request.
BITS, COMPLEXITY, SQUARES, KNOWN, ENTROPY = range(5)

Frequencies = dict[tuple[Features, str], tuple[Ids, Reals]]
"""A text's distinct words and their counts, for each way of cutting it and each field."""


class Scores(NamedTuple):
    sums: Reals
    """[text, what is summed, category]"""
    frequencies: list[Frequencies]
    """[text], or empty if they are not needed."""


def _sums(values: Reals, bounds: Indices) -> Reals:
    """[row, stretch], from [row, event]."""
    sums = np.zeros((len(values), len(bounds) - 1))
    filled = (bounds[1:] > bounds[:-1]).nonzero()[0]
    if len(filled):
        sums[:, filled] = np.add.reduceat(values, bounds[filled], axis=1)
    return sums


def _frequencies(ids: Ids, weights: Reals | None = None) -> tuple[Ids, Reals]:
    chosen, which = distinct(ids)
    return ids[chosen], np.bincount(which, weights, len(chosen)).astype(np.float64)


def combined(first: Frequencies, second: Frequencies) -> Frequencies:
    both = first | second
    for key in first.keys() & second.keys():
        (ids, counts), (more_ids, more_counts) = first[key], second[key]
        both[key] = _frequencies(np.append(ids, more_ids), np.append(counts, more_counts))
    return both


def _orderings(counts: Reals) -> float:
    """log2 of the number of orders that the words could come in."""
    values, times = np.unique(counts, return_counts=True)
    repeats = sum(time * math.lgamma(value + 1) for value, time in zip(values, times, strict=True))
    return float(math.lgamma(counts.sum() + 1) - repeats) / math.log(2)


class Judge(NamedTuple):
    categories: Sequence[Category]
    detailed: bool = False
    """Whether more than bits and complexity is summed."""
    multinomial: bool = False
    limit: int | None = None
    """How many distinct features the multinomial correction may take into account."""
    priors: bool = False

    def surprises(
        self, texts: Sequence[bytes], field: str, by_line: bool = False
    ) -> Iterator[tuple[list[int], Cut, Reals]]:
        """For each way of cutting: its categories' places, its events, [category, event] bits."""
        for features in dict.fromkeys(each.features for each in self.categories):
            places = [at for at, each in enumerate(self.categories) if each.features == features]
            found = cut(texts, features, by_line)
            models = [self.categories[at].model(field) for at in places]
            yield places, found, surprises(models, found.events)

    def _known(self, places: list[int], field: str, events: Events) -> Reals:
        known = np.zeros((len(places), events.size))
        for at, row in zip(places, known, strict=True):
            words = self.categories[at].model(field).weights[0].ids
            row[find(words, events.ids[: events.size])[0]] = 1
        return known

    def score(self, texts: Sequence[bytes], field: str = "body", by_line: bool = False) -> Scores:
        """Sums that can be added up over a text's parts, and then need to be `finished`."""
        scores = None
        for places, (events, bounds), bits in self.surprises(texts, field, by_line):
            if scores is None:
                shape = len(bounds) - 1, (ENTROPY if self.detailed else COMPLEXITY) + 1
                wanted = range(shape[0] if self.detailed or self.multinomial else 0)
                scores = Scores(np.zeros((*shape, len(self.categories))), [{} for _ in wanted])
            scores.sums[:, BITS, places] = _sums(bits, bounds).T
            scores.sums[:, COMPLEXITY, places] = np.diff(bounds)[:, None]
            if self.detailed:
                scores.sums[:, SQUARES, places] = _sums(bits**2, bounds).T
                scores.sums[:, KNOWN, places] = _sums(self._known(places, field, events), bounds).T
            key = self.categories[places[0]].features, field
            for frequencies, (start, end) in zip(
                scores.frequencies, pairwise(bounds), strict=False
            ):
                frequencies[key] = _frequencies(events.ids[start:end])
        assert scores is not None
        return scores

    def finished(self, scores: Scores) -> Reals:
        """The sums, with what can only be reckoned from whole texts."""
        sums = scores.sums
        if self.detailed:  # From here on, squares are taken about their mean.
            sums[:, SQUARES] -= sums[:, BITS] ** 2 / sums[:, COMPLEXITY].clip(1)
        for text, frequencies in zip(sums, scores.frequencies, strict=False):
            for (features, _), (ids, counts) in frequencies.items():
                places = [each.features == features for each in self.categories]
                if self.detailed:
                    text[ENTROPY, places] += counts @ np.log2(counts.sum() / counts)
                if self.multinomial and features.multinomial:
                    commonest = counts[np.lexsort((ids, -counts))[: self.limit]]
                    text[BITS, places] -= _orderings(commonest)
        if self.priors:
            sizes = np.array([max(each.size, 1) for each in self.categories])
            sums[:, BITS] -= np.log2(sizes / sizes.sum())
        return sums
