"""The names among which a recipe chooses. A configuration can be checked without NumPy."""

from typing import Literal

LearnerName = Literal[
    "svm",
    "bernoulli",
    "multinomial",
    "tfidf-bayes",
    "poisson",
    "perceptron",
    "averaged-perceptron",
    "maxent",
]
WeightingName = Literal["binary", "counts", "tfidf"]
Language = Literal["english", "chinese"]
SelectionName = Literal[
    "chi-square",
    "information-gain",
    "mutual-information",
    "odds-ratio",
    "cross-entropy",
    "between-class",
]
SegmentationName = Literal["ngrams", "forward", "backward", "bidirectional", "jieba"]

MATCHING = ("forward", "backward", "bidirectional")
"""The segmentations that need a word list."""

FEATURES = 10_000
"""How many words a selection keeps, unless told."""
