"""What every classifier is given, and what it offers once it is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mailfilter.arrayfile import Arrays
from mailfilter.features.counts import Counts, Field
from mailfilter.features.weighting import Floats
from mailfilter.message.document import Document


@dataclass(frozen=True, slots=True)
class Batch:
    """Messages to learn from or to score."""

    counts: Counts
    documents: Sequence[Document] = ()
    """In training, present only for a learner that `registry.needs_text`."""

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, chosen: NDArray[np.intp]) -> "Batch":
        """The given messages, in the given order."""
        documents = [self.documents[index] for index in chosen] if self.documents else ()
        return Batch(self.counts.take(chosen), documents)


@dataclass(frozen=True, slots=True)
class Examples:
    """Labelled messages, oldest first."""

    batch: Batch
    labels: NDArray[np.intp]
    """Indices into `classes`. A class may have no example."""
    weights: Floats
    """How much each counts: 1 for ordinary filing."""
    classes: Sequence[str]

    def take(self, chosen: NDArray[np.intp]) -> "Examples":
        """The given examples, with the same classes."""
        labels, weights = self.labels[chosen], self.weights[chosen]
        return Examples(self.batch.take(chosen), labels, weights, self.classes)


class Evidence(NamedTuple):
    """What one word adds to each class's score."""

    field: Field
    word: str
    scores: Floats


class Scorer(Protocol):
    """A fitted classifier. Its module's `restore(meta, arrays)` undoes `stored`."""

    def scores(self, batch: Batch) -> Floats:
        """[message, class]: finite, and larger for the likelier class."""

    def evidence(self, batch: Batch, words: dict[int, tuple[Field, str]]) -> list[Evidence]:
        """For a batch of one message, whose `words` are given by id."""

    def stored(self) -> tuple[Any, Arrays]:
        """JSON and arrays for a model file."""
