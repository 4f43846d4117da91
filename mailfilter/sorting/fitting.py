"""From lessons to a model: what counts how much, and which folders may be filed into."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.classifiers import calibrating
from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Examples
from mailfilter.config.sorting import Sorting
from mailfilter.errors import MailfilterError
from mailfilter.features.weighting import Floats
from mailfilter.mailboxes.mailbox import INBOX
from mailfilter.sorting import precedents
from mailfilter.sorting.identity import name_key
from mailfilter.sorting.judging import choices, costs
from mailfilter.sorting.model import Model, Summary
from mailfilter.sorting.records import Records
from mailfilter.sorting.teaching import DAY, INBOX_CLASS, SPAM_CLASS, Lessons

# An example counts half when so many have come after it, in all or in its own folder. The fall is
# slow after that, so no mail is ever forgotten.
_HALVED_AFTER, _HALVED_IN_FOLDER, _SPAM_HALVED_AFTER = 400, 400, 2000

LEAST_EXAMPLES = 10
_IDLE_DAYS = 365
_MOST_MISFILED = 0.15
_BENEFIT_OF_DOUBT = 5  # As if so many held-out messages had been filed there rightly.
# Mail is strange if it scores under half of what rightly filed mail does, and under this.
_FAMILIAR = 4.5
_LEAST_HELD_OUT = 10
_MANY_SOURCES, _NARROWEST = 40, 0.35  # Senders and lists; the least that spam's odds are trusted.


class NothingToLearn(MailfilterError):
    """No message teaches anything."""


def fit_model(
    recipe: Recipe,
    records: Records,
    lessons: Lessons,
    sorting: Sorting,
    now: float,
    own_addresses: Iterable[str] = (),
) -> Model:
    """Learn from records, oldest first, and what each teaches."""
    rows = np.flatnonzero(lessons.weights + lessons.spam_weights)
    if not len(rows):
        raise NothingToLearn("it holds no mail to learn from")
    present = np.unique(lessons.labels[rows])
    if present.tolist() == [SPAM_CLASS]:
        present = np.array([INBOX_CLASS, SPAM_CLASS])
    classes = [lessons.classes[label] for label in present]
    junk = lessons.classes[SPAM_CLASS]
    spam = classes.index(junk) if SPAM_CLASS in present else None
    labels = present.searchsorted(lessons.labels[rows])
    is_spam = labels == spam
    weights, spam_weights = lessons.weights[rows], lessons.spam_weights[rows]
    taught = records.take(rows)
    classifier, held_out = calibrating.fit(
        recipe,
        Examples(taught.batch, labels, _by_age(weights, labels), classes),
        spam,
        spam_weights * _fading(spam_weights > 0, _SPAM_HALVED_AFTER),
        _breadth(taught.facts, lessons.labels[rows], spam_weights > 0),
    )

    # Only what the user did or saw shows that a folder is in use, or that we were right.
    vouched = np.where(is_spam, spam_weights, weights) >= 1
    sizes = np.bincount(labels[vouched], minlength=len(classes))
    worth = np.minimum(spam_weights * 10, 1)  # What we junked unseen is little of the user's own.
    evidence = round(float(min(worth[is_spam].sum(), worth[~is_spam].sum())))
    probabilities = held_out.forecast.probabilities(spam)
    first = len(rows) - len(probabilities)
    truth, tested = labels[first:], vouched[first:]
    # The user's own thresholds are left out, so that a bold one does not disqualify its folder.
    chosen = np.array(choices(probabilities, costs(Sorting(), classes, junk)), np.intp)
    chosen[~tested] = -1
    idle = _idle(labels[vouched], lessons.times[rows][vouched], len(classes), now)
    passed_over = {}
    for label, name in enumerate(classes):
        filed = truth[chosen == label]
        if name == INBOX:
            continue
        if (evidence if label == spam else sizes[label]) < LEAST_EXAMPLES:
            passed_over[name] = "too few examples"
        elif len(classes) == 1:
            passed_over[name] = "no other folder to tell it from"
        elif idle[label] and label != spam:
            passed_over[name] = "unused for a year"
        elif (filed != label).sum() > _MOST_MISFILED * (len(filed) + _BENEFIT_OF_DOUBT):
            passed_over[name] = "too often confused with other folders"
    destinations = [name for name in classes if name != INBOX and name not in passed_over]
    is_destination = np.array([name in destinations for name in classes] + [False])
    familiarity = held_out.forecast.familiarity
    right = familiarity[is_destination[chosen] & (chosen == truth) & (truth != spam)]
    least_familiarity = min(float(np.median(right)) / 2, _FAMILIAR) if len(right) else -1e9

    summary = Summary(
        now,
        dict(zip(classes, np.bincount(labels, minlength=len(classes)).tolist(), strict=True)),
        destinations,
        passed_over=passed_over,
        corrections=int(lessons.corrected.sum()),
    )
    if (tested := tested & held_out.known).sum() >= _LEAST_HELD_OUT and len(classes) > 1:
        chosen = np.array(choices(probabilities, costs(sorting, classes, junk)), np.intp)
        moved = is_destination[chosen] & ((familiarity >= least_familiarity) | (chosen == spam))
        summary = summary._replace(
            accuracy=float((probabilities.argmax(axis=1) == truth)[tested].mean()),
            filed=float(moved[tested].mean()),
            misfiled=float((moved & (chosen != truth))[tested].sum() / max(moved[tested].sum(), 1)),
            held_out=int(tested.sum()),
        )
    inbox = classes.index(INBOX) if INBOX in classes else None
    moves = lessons.times[rows], lessons.corrected[rows], lessons.moved[rows], vouched, inbox
    return Model(
        recipe,
        classes,
        classifier,
        summary,
        junk,
        evidence,
        least_familiarity,
        precedents.gather(taught.batch.counts, taught.facts["sender"], labels, *moves),
        _acquaintances(records.facts[lessons.sent], own_addresses),
    )


def _breadth(facts: NDArray[Any], labels: NDArray[np.intp], counted: NDArray[np.bool_]) -> float:
    """If INBOX is always empty and the folders hold a few lists, all else looks like spam."""
    if np.count_nonzero(counted & (labels == INBOX_CLASS)) >= LEAST_EXAMPLES:
        return 1.0
    good = counted & (labels != SPAM_CLASS)
    sources = np.unique(np.where(facts["list"], facts["list"], facts["sender"])[good])
    return float(np.clip(len(sources) / _MANY_SOURCES, _NARROWEST, 1))


def _fading(counted: NDArray[np.bool_], halved_after: int) -> Floats:
    later = counted[::-1].cumsum()[::-1] - counted
    result: Floats = (1 / (1 + later / halved_after)).astype(np.float32)
    return result


def _by_age(weights: Floats, labels: NDArray[np.intp]) -> Floats:
    counted = weights > 0
    result = weights * _fading(counted, _HALVED_AFTER)
    for label in np.unique(labels):
        members = labels == label
        result[members] *= _fading(counted[members], _HALVED_IN_FOLDER)
    return result


def _idle(labels: NDArray[Any], times: NDArray[Any], classes: int, now: float) -> NDArray[np.bool_]:
    """Whether each class's last mail is much older than the mailbox's, give or take wrong dates."""
    last = np.zeros(classes)
    np.maximum.at(last, labels, times)
    dated = times[(times > 0) & (times <= now + DAY)]
    present = np.quantile(dated, 0.99, method="lower") if len(dated) else 0
    return (last > 0) & (last < present - _IDLE_DAYS * DAY)


def _acquaintances(sent: NDArray[Any], own_addresses: Iterable[str]) -> NDArray[np.uint64]:
    # Spam often claims to be from its own recipient, and people write to themselves.
    own = np.array([0, *map(name_key, own_addresses), *sent["sender"].tolist()], np.uint64)
    return np.setdiff1d(np.append(sent["addressees"], sent["message_id"]), own)
