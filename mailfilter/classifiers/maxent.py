"""`learner = "maxent"`: dbacl's maximum-entropy model of each field of each folder's mail.

The folders share one digramic reference for each field. It then cancels out of every comparison,
and a score needs only the weights of the words that a folder has seen, and its normaliser.
"""

import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.arrayfile import Arrays
from mailfilter.classifiers.maxent_words import Cut, cut_words
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Evidence, Examples
from mailfilter.features.counts import BATCH, BODY, Field
from mailfilter.features.tokens import alphabet, fold
from mailfilter.features.weighting import Floats
from mailfilter.learners import maxent
from mailfilter.learners.maxent_counts import Ids, Tally, Total, distinct, find, messages, tally
from mailfilter.learners.maxent_digrams import Indices, estimate
from mailfilter.message.document import Document

# Each has the name of a document's attribute. Body fields come first.
_FIELDS = (
    *(Field.TEXT, Field.STRUCTURE),
    *(Field.SUBJECT, Field.SENDER, Field.RECIPIENTS, Field.HEADERS),
)
_LETTERS = alphabet()
_ASCII_LETTERS = (string.ascii_lowercase + string.digits).encode()
_NO_EXAMPLES = -1e6  # The bias of a class that must never win.


def _cut(documents: Sequence[Document], fields: Sequence[Field]) -> Cut:
    """A stretch of events for each field of each document."""
    names = [field.name.lower() for field in fields]
    texts = [getattr(document, name) for document in documents for name in names]
    return cut_words([text if text.isascii() else fold(text) for text in texts], _LETTERS)


class _Gains(NamedTuple):
    found: Cut
    stretches: Indices
    worth: Floats
    """[event]: the factor for its gains."""
    which: Indices
    """[event]: its row below."""
    gains: Floats
    """[distinct word, class]: the bits saved against the reference."""


class MaxentScorer(NamedTuple):
    """A sparse matrix of weights, with a row for each word that is known in a field."""

    ids: Ids
    """[row]: the word's hash plus its field's place, rising."""
    starts: NDArray[np.int32]
    """[row + 1]: where its entries start."""
    classes: NDArray[np.uint16]
    weights: NDArray[np.float32]
    log_z: NDArray[np.float32]
    """[field, class]"""
    bias: NDArray[np.float32]

    def _gains(self, documents: Sequence[Document]) -> _Gains:
        fields = len(self.log_z)
        found = _cut(documents, _FIELDS[:fields])
        sizes = np.diff(found.bounds)
        stretches = np.arange(len(sizes)).repeat(sizes)
        ids = found.events.ids + (stretches % fields).view(np.uint64)
        chosen, which = distinct(ids)
        gains = -self.log_z[stretches[chosen] % fields]
        hits, rows = find(self.ids, ids[chosen])
        lengths = self.starts[rows + 1] - self.starts[rows]
        entries = np.arange(lengths.sum()) + (self.starts[rows + 1] - lengths.cumsum()).repeat(
            lengths
        )
        gains[hits.repeat(lengths), self.classes[entries]] += self.weights[entries]
        # A field's words are not independent witnesses: a long body must not drown the sender.
        worth = (sizes[stretches] ** -0.5).astype(np.float32)
        return _Gains(found, stretches, worth, which, gains)

    def scores(self, batch: Batch) -> Floats:
        scores = np.tile(self.bias, (len(batch), 1))
        for start in range(0, len(batch), BATCH):
            found, _, worth, which, gains = self._gains(batch.documents[start : start + BATCH])
            bounds = found.bounds[:: len(self.log_z)].tolist()
            for row, first, end in zip(scores[start:], bounds, bounds[1:], strict=False):
                row += worth[first:end] @ gains.take(which[first:end], axis=0)
        return scores

    def evidence(self, batch: Batch, words: dict[int, tuple[Field, str]]) -> list[Evidence]:
        found, stretches, worth, which, gains = self._gains(batch.documents)
        firsts = np.unique(which, return_index=True)[1]
        spelled = found.events.words.take(firsts).spelled()
        sums = (gains * np.bincount(which, worth)[:, None]).astype(np.float32)
        return [
            Evidence(_FIELDS[field], word.decode(errors="replace"), scores)
            for field, word, scores in zip(stretches[firsts], spelled, sums, strict=True)
        ]

    def stored(self) -> tuple[Any, Arrays]:
        return {}, self._asdict()


def _tally(examples: Examples, label: int, field: Field) -> Tally:
    total = Total()
    own = ((examples.labels == label) & (examples.weights > 0)).nonzero()[0]
    for start in range(0, len(own), BATCH):
        some = own[start : start + BATCH]
        events, bounds = _cut([examples.batch.documents[at] for at in some], [field])
        total.add(tally(events, messages(bounds, examples.weights[some].astype(np.float64))))
    return total.sum()


def fit(recipe: Recipe, examples: Examples) -> MaxentScorer:
    """Fit a model to each field of each class."""
    fields = [field for field in _FIELDS if recipe.headers or field in BODY]
    size = len(examples.classes)
    log_z = np.zeros((len(fields), size), np.float32)
    parts = []
    for place, field in enumerate(fields):
        tallies = [_tally(examples, label, field) for label in range(size)]
        everything = Total()
        for counted in tallies:
            everything.add(counted)
        digrams = estimate(everything.sum().words, _ASCII_LETTERS, "dirichlet")
        for label, counted in enumerate(tallies):
            model = maxent.fit(counted, digrams)
            log_z[place, label] = model.log_z
            ids, weights = model.weights[0]
            parts.append((ids + np.uint64(place), np.full(len(ids), label, np.uint16), weights))
    ids, classes, weights = map(np.concatenate, zip(*parts, strict=True))
    order = ids.argsort(kind="stable")
    rows, firsts = np.unique(ids[order], return_index=True)
    shares = np.bincount(examples.labels, examples.weights, size)
    bias = np.where(shares > 0, np.log2(shares.clip(1e-9) / max(shares.sum(), 1e-9)), _NO_EXAMPLES)
    starts = np.append(firsts, len(ids)).astype(np.int32)
    return MaxentScorer(rows, starts, classes[order], weights[order], log_z, bias.astype("f4"))


def restore(meta: Any, arrays: Arrays) -> MaxentScorer:
    """Undo `stored`."""
    return MaxentScorer(**arrays)
