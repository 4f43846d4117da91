"""From documents to verdicts, for one user. Every way in, and every command, comes through here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mailfilter.classifiers.calibrated import Forecast
from mailfilter.classifiers.scorer import Batch
from mailfilter.config.sorting import Sorting
from mailfilter.learners.calibration import Doubles
from mailfilter.mailboxes.mailbox import INBOX
from mailfilter.message.document import Document
from mailfilter.sorting.model import Model
from mailfilter.sorting.verdict import Action, Verdict, unjudged

# A stranger's model counts as much as this many of the user's own spam.
_SITE_EVIDENCE = 25
# Taken off the log odds of spam for mail from a correspondent, or in a thread of the user's.
_ACQUAINTED = 4.0
# Taken off the site's log odds for mail like that in the user's folders, which it has never seen.
_RECOGNISED = 6.0
_PRECEDENT = 0.98
_BULK = (b"bulk", b"list", b"junk")


class Judgement(NamedTuple):
    """A verdict with the probabilities behind it."""

    verdict: Verdict
    probabilities: dict[str, float]


class Grounds(NamedTuple):
    """What a verdict on one message rests on, besides any rule."""

    model: Model | None
    site: Model | None
    own_share: float
    """The part of the spam stage that is the user's own, and not the site's."""
    precedent: str | None
    acquainted: bool
    spammy: bool
    """It would be junked, but for any precedent or acquaintance."""


def costs(sorting: Sorting, classes: Sequence[str], junk: str) -> Doubles:
    """What it costs to file a message wrongly in each class, where not filing it costs 1."""

    def cost(name: str) -> float:
        usual = sorting.spam_threshold if name == junk else sorting.threshold
        threshold = sorting.thresholds.get(name, usual)
        return sorting.costs.get(name, threshold / (1 - threshold) if threshold < 1 else np.inf)

    return np.array([cost(name) for name in classes])


def choices(probabilities: Doubles, costs: Doubles) -> Sequence[int]:
    """For each message, the class of least expected loss, or -1 if leaving it alone is best."""
    gains = probabilities - np.minimum(costs, 1e300) * (1 - probabilities + 1e-290)
    chosen: list[int] = np.where(gains.max(axis=1) > 0, gains.argmax(axis=1), -1).tolist()
    return chosen


class Judge:
    """One user's model and settings, and the site's spam model. Either model may be missing."""

    def __init__(
        self, model: Model | None, sorting: Sorting, site: Model | None = None, stores: bool = True
    ) -> None:
        self._model, self._sorting = model, sorting
        self._site = site if site and site.junk in site.summary.destinations else None
        self._filed = Action.FILED if stores else Action.ADVISED
        self.classes = list(model.classes) if model else [INBOX]
        self._junk = model.junk if model else site.junk if site else ""
        self._destinations = {INBOX, *(model.summary.destinations if model else ())}
        self._own_share = 1.0
        if self._site:
            evidence = model.spam_evidence if model else 0
            self._own_share = evidence / (evidence + _SITE_EVIDENCE)
            if self._own_share < 0.5:
                self._destinations.add(self._junk)
            if self._junk not in self.classes:
                self.classes.append(self._junk)
        self._spam = self.classes.index(self._junk) if self._junk in self.classes else None
        self._costs = costs(sorting, self.classes, self._junk)

    def judge(
        self,
        documents: Sequence[Document],
        tags: Sequence[str | None] | None = None,
        batch: Batch | None = None,
    ) -> list[Judgement]:
        """`tags` are the recipient's, for rules. `batch` saves counting the words again."""
        if self._model or self._site:
            judgements = self._by_model(documents, batch)
        else:
            judgements = [Judgement(unjudged("no model"), {})] * len(documents)
        if self._sorting.rules:
            return list(map(self._by_rule, judgements, documents, tags or [None] * len(documents)))
        return judgements

    def grounds(self, document: Document) -> Grounds:
        """For an explanation."""
        model = self._model or self._site
        assert model
        batch = Batch(model.recipe.count([document]), [document])
        precedents, acquainted = self._personal(batch)
        precedent = self.classes[precedents[0]] if precedents else None
        (choice,) = choices(self._forecast(batch).probabilities(self._spam), self._costs)
        known, spammy = bool(acquainted), choice == self._spam
        return Grounds(self._model, self._site, self._own_share, precedent, known, spammy)

    def _by_rule(self, judgement: Judgement, document: Document, tag: str | None) -> Judgement:
        from mailfilter.sorting.rules import first_match

        index = first_match(self._sorting.rules, document, tag)
        if index is None:
            return judgement
        folder, reason = self._sorting.rules[index].folder, f"rule {index + 1}"
        verdict = judgement.verdict._replace(
            folder=folder, action=Action.RULE, reason=reason, spam=folder == self._junk
        )
        if self._sorting.mode == "tag" and folder != INBOX:
            verdict = verdict.in_inbox(f'{reason}, but the mode is "tag"')._replace(best=folder)
        return judgement._replace(verdict=verdict)

    def _forecast(self, batch: Batch) -> Forecast:
        size = len(batch.documents)
        if self._model:
            odds, shares, familiarity = self._model.classifier.forecast(batch)
        else:
            odds, shares, familiarity = np.zeros(size), np.ones((size, 1)), np.zeros(size)
        if self._site:
            if self._model and self._site.recipe.reading() != self._model.recipe.reading():
                batch = Batch(self._site.recipe.count(batch.documents), batch.documents)
            site_odds = self._site.classifier.forecast(batch).spam_odds
            if self._model:
                wanted = [n != INBOX and n in self._destinations for n in self._model.classes]
                familiar = familiarity >= self._model.least_familiarity
                site_odds -= _RECOGNISED * familiar * (shares @ np.array(wanted, float))
            odds = self._own_share * odds + (1 - self._own_share) * site_odds
            shares = np.pad(shares, ((0, 0), (0, len(self.classes) - shares.shape[1])))
        return Forecast(odds, shares, familiarity)

    def _by_model(self, documents: Sequence[Document], batch: Batch | None) -> list[Judgement]:
        model = self._model or self._site
        assert model
        batch = batch or Batch(model.recipe.count(documents), documents)
        forecast = self._forecast(batch)
        precedents, acquainted = self._personal(batch)
        if acquainted:
            forecast.spam_odds[acquainted] -= _ACQUAINTED
        probabilities = forecast.probabilities(self._spam)
        for message, label in precedents.items():
            probabilities[message] *= 1 - _PRECEDENT
            probabilities[message, label] += _PRECEDENT
        floor = self._model.least_familiarity if self._model else 0
        familiar = (forecast.familiarity >= floor).tolist()
        judgements = []
        rows = zip(probabilities.tolist(), choices(probabilities, self._costs), strict=True)
        for message, (row, choice) in enumerate(rows):
            top = max(row)
            folder = self.classes[choice] if choice >= 0 else None
            action, reason = self._action(
                folder, documents[message], familiar[message], precedents.get(message) == choice
            )
            verdict = Verdict(
                folder if folder and action is self._filed else INBOX,
                action,
                reason,
                self.classes[row.index(top)],
                top,
                folder == self._junk and action is not Action.UNSURE,
            )
            judgements.append(Judgement(verdict, dict(zip(self.classes, row, strict=True))))
        return judgements

    def _personal(self, batch: Batch) -> tuple[dict[int, int], list[int]]:
        """The class of each message that has a precedent, and the messages from acquaintances."""
        model = self._model
        precedents: dict[int, int] = {}
        acquainted = []
        if model and (len(model.precedents.senders) or len(model.acquaintances)):
            from mailfilter.sorting.identity import message_ids, name_key, sender_of

            for message, document in enumerate(batch.documents):
                sender = name_key(sender_of(document))
                if (label := model.precedents.find(sender, batch.counts, message)) is not None:
                    precedents[message] = label
                if len(known := model.acquaintances):
                    thread = message_ids(document, b"references", b"in-reply-to")
                    keys = np.array([sender, *thread], np.uint64)
                    if (known.take(known.searchsorted(keys), mode="clip") == keys).any():
                        acquainted.append(message)
        return precedents, acquainted

    def _action(
        self, folder: str | None, document: Document, familiar: bool, precedent: bool
    ) -> tuple[Action, str]:
        if folder is None:
            return Action.UNSURE, "no folder is likely enough"
        reason = "like a message that the user moved" if precedent else "likely enough"
        if folder == INBOX:
            return self._filed, reason
        if not precedent:
            if folder not in self._destinations:
                assert self._model
                why = self._model.summary.passed_over.get(folder, "")
                return Action.UNSURE, f"the likeliest folder is no destination: {why}"
            if not familiar and folder != self._junk:
                return Action.UNSURE, "unlike the mail that is filed there"
        mode = self._sorting.mode
        if mode == "file" or (mode == "bulk" and (folder == self._junk or _is_bulk(document))):
            return self._filed, reason
        return Action.TAGGED, f'{reason}, but the mode is "{mode}"'


def _is_bulk(document: Document) -> bool:
    named = document.named
    listed = b"list-id" in named or b"list-unsubscribe" in named
    return listed or named.get(b"precedence", b"").strip().lower() in _BULK
