"""The choices that make a classifier. A model stores them, so that it reads mail the same way."""

from collections.abc import Sequence
from dataclasses import dataclass

from mailfilter.features.counts import BODY, Counts, count
from mailfilter.message.document import Document


@dataclass(frozen=True)
class Recipe:
    """Every value is a JSON scalar, or a tuple of them."""

    learner: str = "svm"
    headers: bool = True
    """Whether headers are features. If not, only the body counts."""

    def count(self, documents: Sequence[Document]) -> Counts:
        """The documents' features."""
        counts = count(documents)
        return counts if self.headers else counts.only(BODY)

    def reading(self) -> "Recipe":
        """This recipe with only what `count` depends on. Equal readings give equal counts."""
        return Recipe(headers=self.headers)
