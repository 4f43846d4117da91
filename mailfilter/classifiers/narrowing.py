"""Stop words and feature selection, for every learner alike.

Words that are left out are taken from a message before its learner sees it, in training and in
scoring, so that they don't even add to its length.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.arrayfile import Arrays
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Evidence, Examples, Scorer
from mailfilter.features.bags import filtered
from mailfilter.features.counts import ID_BITS, Field
from mailfilter.features.selection import select
from mailfilter.features.stopwords import stop_ids
from mailfilter.features.weighting import Floats
from mailfilter.message.document import Document

_KEPT = "kept words"


@dataclass(frozen=True)
class Sieve:
    """Takes from messages the words that are not kept."""

    recipe: Recipe
    rewrites: bool
    """Whether the learner reads the documents, whose text must then be cut down too."""
    bits: NDArray[np.uint8]
    """For each id, whether it is kept."""

    def _keeps(self, ids: NDArray[Any]) -> NDArray[np.bool_]:
        kept: NDArray[np.bool_] = (self.bits.take(ids >> 3) >> (ids & 7) & 1).astype(bool)
        return kept

    def _rewritten(self, document: Document) -> Document:
        words = list(self.recipe.spellings(document))
        kept = self._keeps(np.array([word[0] for word in words], np.intp))
        texts: dict[str, list[str]] = {field.name.lower(): [] for field in Field if field}
        for (_, field, word), keep in zip(words, kept.tolist(), strict=True):
            if keep:
                texts[max(field, Field.TEXT).name.lower()].append(word)
        fields = {name: " ".join(text).encode() for name, text in texts.items()}
        return Document(**fields, named=document.named)

    def __call__(self, batch: Batch) -> Batch:
        documents = list(map(self._rewritten, batch.documents)) if self.rewrites else ()
        return Batch(filtered(batch.counts, self._keeps(batch.counts.ids)), documents)


@dataclass(frozen=True)
class NarrowedScorer:
    """Another scorer, which is shown only the words that were kept."""

    inner: Scorer
    sieve: Sieve

    def scores(self, batch: Batch) -> Floats:
        return self.inner.scores(self.sieve(batch))

    def evidence(self, batch: Batch, words: dict[int, tuple[Field, str]]) -> list[Evidence]:
        return self.inner.evidence(self.sieve(batch), words)

    def stored(self) -> tuple[Any, Arrays]:
        meta, arrays = self.inner.stored()
        return meta, {**arrays, _KEPT: self.sieve.bits}


def choose(recipe: Recipe, examples: Examples, text: bool) -> Sieve:
    """Choose the words by these examples alone, for a learner that may need their `text`."""
    kept = np.ones(1 << ID_BITS, bool)
    kept[stop_ids(recipe.stop_words)] = False
    if recipe.selection:
        counts = filtered(examples.batch.counts, kept[examples.batch.counts.ids])
        kept[:] = False
        kept[select(counts, examples.labels, recipe.selection, recipe.features)] = True
    return Sieve(recipe, text, np.packbits(kept, bitorder="little"))


def fit(
    recipe: Recipe, examples: Examples, learn: Callable[[Recipe, Examples], Scorer], text: bool
) -> NarrowedScorer:
    """`learn` from the words that `choose` keeps."""
    sieve = choose(recipe, examples, text)
    return NarrowedScorer(learn(recipe, replace(examples, batch=sieve(examples.batch))), sieve)


def restore(
    recipe: Recipe, meta: Any, arrays: Arrays, undo: Callable[[Any, Arrays], Scorer], text: bool
) -> NarrowedScorer:
    """Undo `stored`, given what will `undo` the inner scorer's."""
    inner = undo(meta, {name: array for name, array in arrays.items() if name != _KEPT})
    return NarrowedScorer(inner, Sieve(recipe, text, arrays[_KEPT]))
