"""The default classifier: a linear SVM for each folder, helped by simpler views of the same mail.

An SVM alone is slow to trust a small or new folder. So a folder's score mixes several views: the
SVM, likeness to the folder's average message, where this subject, thread and sender went before,
whether the message names the folder, and the folder's size. Each view is linear in the features,
so any mix of them is one column of weights. Spam is a stage of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mailfilter.classifiers.linear import LinearScorer, linear_scorer
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Examples
from mailfilter.features.counts import Field, count
from mailfilter.features.matrix import WordMatrix
from mailfilter.features.weighting import Floats, Weighting
from mailfilter.learners.calibration import IMPOSSIBLE, Doubles
from mailfilter.learners.svm import solve
from mailfilter.message.document import Document
from mailfilter.parallel import parallel_map

Result = TypeVar("Result")

WEIGHTING = Weighting("damped", (0.8, 0.6, 0.15, 0.4, 0.7, 0.2, 0.2, 0.15), normalised=True)

_VOTERS = (Field.SUBJECT, Field.SENDER, Field.THREAD)
# For the views in order: SVM, likeness, name, each of the voters, size, being INBOX. A user's own
# held-out mail moves their mix away from this one, by about the spread.
MIX = np.array([2.5, 8.0, 6.0, 1.7, 1.0, 2.5, -0.35, 0.5])
MIX_SPREAD = np.array([0.7, 1.5, 2.0, 0.7, 0.6, 0.8, 0.1, 0.5])
_OF_WORDS = 6  # The views after these are the same for every message.
SPAM_MIX = np.array([9.0, -0.8])  # The slope and the offset of the log odds.
SPAM_SPREAD = np.array([0.7, 0.25])

_COST, _SPAM_COST = 2.0, 10.0
_VOTE_DOUBT = 0.2  # As if this much of a message with the word had gone to no folder.
_MOST_WORDS, _MOST_WEIGHTS = 100_000, 8_000_000
_WORTH_FORKING = 30_000_000  # Words times folders.


class Fitting:
    """The examples as a matrix, from which the first so many can be learned.

    `spam` is the class that has a stage of its own, in which examples count by `spam_weights`.
    """

    def __init__(
        self, recipe: Recipe, examples: Examples, spam: int | None, spam_weights: Floats
    ) -> None:
        self._labels, self._classes, self._spam = examples.labels, examples.classes, spam
        self._is_spam = examples.labels == spam
        self._weights, self._spam_weights = examples.weights * ~self._is_spam, spam_weights
        # Rarity is measured in good mail, so that a Junk folder leaves the others as they were.
        self._words = WordMatrix(examples.batch.counts, *recipe.weighted(WEIGHTING), ~self._is_spam)
        self._matrix, self._presence, self._ids = (
            self._words.values,
            self._words.presence,
            self._words.ids,
        )
        self._voters = [np.flatnonzero(self._words.fields == field) for field in _VOTERS]
        self._shares: dict[int | None, Floats] = {}  # Each solution is where the next one starts.

    def _each_folder(self, end: int, job: Callable[[int, Floats], Result]) -> Iterator[Any]:
        """(folder, what `job` makes of its [view, word] weights), learned from the first `end`."""
        weights = self._weights * (np.arange(len(self._labels)) < end)
        folders = np.unique(self._labels[weights > 0]).tolist()
        if len(folders) == 1 and self._classes[folders[0]] == "INBOX":
            yield folders[0], job(folders[0], np.zeros((_OF_WORDS, len(self._ids)), np.float32))
            return
        totals = self._presence.T @ weights + np.float32(_VOTE_DOUBT)

        def learn(folder: int) -> tuple[Floats | None, Result]:
            views = np.zeros((_OF_WORDS, len(self._ids)), np.float32)
            members = (self._labels == folder) & (weights > 0)
            shares = None
            if len(folders) > 1:
                start = self._shares.get(folder)
                views[0], _, shares = solve(
                    self._matrix, _signs(members), weights * _COST, start=start
                )
            views[1] = _sum_of_rows(self._matrix, members, weights)
            views[1] /= np.linalg.norm(views[1]) + 1e-9
            views[2] = self._name_view(self._classes[folder])
            votes = _sum_of_rows(self._presence, members, weights)
            for view, field, words in zip(views[3:], _VOTERS, self._voters, strict=True):
                view[words] = np.sqrt(votes[words] / totals[words]) / WEIGHTING.fields[field]
            return shares, job(folder, views)

        large = len(folders) > 1 and self._matrix.nnz * len(folders) > _WORTH_FORKING
        results = parallel_map(learn, folders) if large else map(learn, folders)
        for folder, (shares, result) in zip(folders, results, strict=True):
            if shares is not None:
                self._shares[folder] = shares
            yield folder, result

    def _name_view(self, name: str) -> Floats:
        view = np.zeros(len(self._ids), np.float32)
        text = name.encode(errors="replace")
        ids = count([Document(text=text, subject=text, headers=text)]).ids
        view[self._words.columns_of(ids)] = np.sqrt(3 / max(len(ids), 3))
        return view

    def _standing(self, end: int) -> Doubles:
        """[class, view]. INBOX holds all kinds of mail, so the other views underrate it."""
        counted = np.minimum(self._weights[:end], 1)
        sizes = np.bincount(self._labels[:end], counted, len(self._classes))
        is_inbox = [name == "INBOX" for name in self._classes]
        return np.column_stack((np.log((sizes + 0.5) / (sizes.max(initial=0) + 0.5)), is_inbox))

    def folder_views(self, start: int, end: int) -> Floats:
        """[example, class, view] for those from `start` to `end`, learned from the ones before."""
        later = self._matrix[start:end]
        result = np.zeros((end - start, len(self._classes), len(MIX)), np.float32)
        for folder, scores in self._each_folder(start, lambda _, views: later @ views.T):
            result[:, folder, :_OF_WORDS] = scores
        result[:, :, _OF_WORDS:] = self._standing(start)
        return result

    def _learn_spam(self, end: int) -> tuple[Floats, Floats]:
        weights = self._spam_weights * (np.arange(len(self._labels)) < end)
        # Words that lean to one side by their counts alone may get larger weights (NBSVM).
        rates = []
        for side, total in (
            (~self._is_spam, self._words.frequencies),
            (self._is_spam, self._words.others),
        ):
            found = total - _sum_of_rows(
                self._presence, side & (weights == 0), np.ones_like(weights)
            )
            rates.append(
                found / (np.count_nonzero(weights[side]) + 1) + 1 / (np.count_nonzero(weights) + 2)
            )
        good, bad = rates
        freedom = ((1 + np.abs(np.log(bad / good))) ** 3 / 8).astype(np.float32)
        column, scores, self._shares[None] = solve(
            self._matrix,
            _signs(self._is_spam),
            weights * _SPAM_COST,
            tolerance=0.01,
            freedom=freedom,
            start=self._shares.get(None),
        )
        return column, scores

    def spam_scores(self, start: int, end: int) -> Floats:
        """The spam stage's score for those from `start` to `end`, learned from the ones before."""
        return self._learn_spam(start)[1][start:end]

    def scorer(self, mix: Doubles, spam_mix: Doubles) -> LinearScorer:
        """Learned from all. It gives folders their logits, and spam its log odds."""
        end = len(self._labels)
        bias = np.full(len(self._classes), IMPOSSIBLE)
        standing, mix32 = self._standing(end), mix[:_OF_WORDS].astype(np.float32)
        columns = dict(self._each_folder(end, lambda _, views: _sparse(mix32 @ views)))
        for folder in columns:
            bias[folder] = standing[folder] @ mix[_OF_WORDS:]
        if self._spam is not None:
            columns[self._spam] = _sparse(self._learn_spam(end)[0] * np.float32(spam_mix[0]))
            bias[self._spam] = spam_mix[1]
        kept = self._words_to_keep(list(columns.values()), end)
        row_of = np.full(len(self._ids), len(kept))
        row_of[kept] = np.arange(len(kept))
        weights = np.zeros((len(kept) + 1, len(self._classes)), np.float32)
        for label, (words, values) in columns.items():
            weights[row_of[words], label] = values
        return linear_scorer(
            self._words.weighting,
            self._ids[kept],
            weights[:-1],
            bias,
            self._words.rarities[kept],
            unknown_rarity=self._words.unknown_rarity,
            compact=True,
        )

    def _words_to_keep(self, columns: Sequence[Any], examples: int) -> NDArray[np.intp]:
        worth = np.zeros(len(self._ids), np.float32)
        for words, values in columns:
            worth[words] = np.maximum(worth[words], np.abs(values))
        # A common word is kept for its rarity even if it has no weight.
        worth = (worth + np.float32(0.02)) * np.maximum(self._words.frequencies, 1)
        most = min(_MOST_WORDS + 2 * examples, _MOST_WEIGHTS // len(self._classes))
        return np.sort(np.argsort(-worth, kind="stable")[:most])


def _signs(positive: NDArray[np.bool_]) -> Floats:
    return np.where(positive, np.float32(1), np.float32(-1))


def _sum_of_rows(matrix: Any, members: NDArray[np.bool_], weights: Floats) -> Any:
    if members.mean() > 0.25:  # Too many to be worth copying.
        return matrix.T @ (weights * members)
    return matrix[members.nonzero()[0]].T @ weights[members]


def _sparse(column: Floats) -> tuple[NDArray[np.int32], Floats]:
    words = np.flatnonzero(np.abs(column) > 1e-3).astype(np.int32)
    return words, column[words]


def fit(recipe: Recipe, examples: Examples) -> LinearScorer:
    """With the usual mix, and no spam stage. `calibrating.fit` suits both to the user."""
    return Fitting(recipe, examples, None, examples.weights).scorer(MIX, SPAM_MIX)
