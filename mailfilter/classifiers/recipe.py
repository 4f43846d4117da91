"""The choices that make a classifier. A model stores them, so that it reads mail the same way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mailfilter.classifiers.choices import FEATURES, MATCHING
from mailfilter.errors import MailfilterError
from mailfilter.features.counts import BODY, Counts, Field, count, spellings
from mailfilter.features.weighting import Weighting
from mailfilter.message.document import Document

# The one weighting that these learners' models of a document allow.
_FIXED_WEIGHTING = {"bernoulli": "binary", "tfidf-bayes": "tfidf", "maxent": "counts"}


@dataclass(frozen=True)
class Recipe:
    """Every value is a JSON scalar. Word lists are held whole, so a model needs no other file."""

    learner: str = "svm"
    headers: bool = True
    """Whether headers are features. If not, only the body counts."""
    weighting: str | None = None
    """None leaves it to the learner."""
    stop_words: str = field(default="", repr=False)
    """The words themselves, one a line."""
    selection: str | None = None
    features: int = FEATURES
    """How many words `selection` keeps."""
    segmentation: str = "ngrams"
    word_list: str = field(default="", repr=False)
    """For maximum matching: the words themselves, one a line."""

    def __post_init__(self) -> None:
        fixed = _FIXED_WEIGHTING.get(self.learner)
        if fixed and self.weighting not in (None, fixed):
            raise MailfilterError(
                f"{self.learner} works only with {fixed} weighting, not with {self.weighting}"
            )
        if self.segmentation in MATCHING and not self.word_list:
            raise MailfilterError(f"{self.segmentation} matching needs a word list")

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> "Recipe":
        """Undo `dataclasses.asdict`."""
        return cls(**stored)

    def count(self, documents: Sequence[Document]) -> Counts:
        """The documents' features."""
        ngrams = self.segmentation == "ngrams"
        counts = count(documents if ngrams else list(map(self._segmented, documents)), ngrams)
        return counts if self.headers else counts.only(BODY)

    def spellings(self, document: Document) -> Iterator[tuple[int, Field, str]]:
        """The id, the field and the text of each word that `count` counts, in order."""
        ngrams = self.segmentation == "ngrams"
        found = spellings(document if ngrams else self._segmented(document), ngrams)
        return (word for word in found if self.headers or word[1] in BODY)

    def reading(self) -> "Recipe":
        """This recipe with only what `count` depends on. Equal readings give equal counts."""
        return Recipe(
            headers=self.headers, segmentation=self.segmentation, word_list=self.word_list
        )

    def settings(self) -> dict[str, Any]:
        """All but the learner, to record beside results. Word lists are given by their sizes."""
        found = {name: value for name, value in vars(self).items() if name != "learner"}
        sizes = {name: len(found[name].split()) for name in ("stop_words", "word_list")}
        return found | sizes | {"features": self.features if self.selection else None}

    def weighted(self, own: Weighting, rare: bool = True) -> tuple[Weighting, bool]:
        """The weighting to use in place of a learner's `own`, and whether rarity counts."""
        if self.weighting is None:
            return own, rare
        if self.weighting == "tfidf":
            return replace(own, frequency="log", normalised=True), True
        return replace(own, frequency="binary" if self.weighting == "binary" else "count"), False

    def _segmented(self, document: Document) -> Document:
        from mailfilter.features.segmentation import segmented

        return segmented(document, self.segmentation, self.word_list)
