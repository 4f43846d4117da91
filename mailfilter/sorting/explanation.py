"""Why one message gets its verdict."""

import re
from dataclasses import dataclass, replace

from mailfilter.classifiers.scorer import Batch
from mailfilter.features.counts import Field, spellings
from mailfilter.message.anatomy import Anatomy, Attachment, Hop
from mailfilter.message.document import Document
from mailfilter.sorting.judging import Grounds, Judge
from mailfilter.sorting.model import Model
from mailfilter.sorting.verdict import Action, Verdict

WORDS = 10

_HEADER = re.compile(rb"\n([!-9;-~]+)[ \t]*:.*(?:\n[ \t].*)*")

_NAMED = (b"date", b"precedence", b"list-unsubscribe", b"list-id")  # Kept without their names.
_PARTS = {
    Field.LEAD: "body",
    Field.TEXT: "body",
    Field.STRUCTURE: "links and parts",
    Field.SUBJECT: "subject",
    Field.HEADERS: "other headers",
    Field.SENDER: "sender",
    Field.RECIPIENTS: "recipients",
    Field.THREAD: "thread",
}


@dataclass(frozen=True)
class Word:
    """A positive weight favours the likeliest folder, and a negative one its rival."""

    word: str
    part: str
    weight: float


@dataclass(frozen=True)
class Explanation:
    """docs/api.md describes each field."""

    folder: str
    best: str
    probabilities: dict[str, float]
    action: str
    reason: str
    decided_by: str
    notes: list[str]
    rival: str | None
    parts: dict[str, float]
    words_for: list[Word]
    words_against: list[Word]
    hops: list[Hop]
    defects: list[str]
    attachments: list[Attachment]


def explain(
    judge: Judge, document: Document, anatomy: Anatomy, tag: str | None = None, words: int = WORDS
) -> Explanation:
    """The verdict is the one that delivery would give."""
    ((verdict, probabilities),) = judge.judge([document], [tag])
    grounds = judge.grounds(document)
    ranked = dict(sorted(probabilities.items(), key=lambda item: -item[1]))
    best, rival, *_ = [*ranked, None]
    assert best
    weighed = _weighed(grounds, document, best, rival) if rival else []
    parts: dict[str, float] = {}
    for word in weighed:
        parts[word.part] = parts.get(word.part, 0) + word.weight
    headers = _headers_by_word(document)
    weighed = [
        replace(word, part=headers.get(word.word, word.part))
        if word.part == _PARTS[Field.HEADERS]
        else word
        for word in weighed
    ]
    return Explanation(
        verdict.folder,
        verdict.best or best,
        ranked,
        verdict.action.value,
        verdict.reason,
        *_decider(verdict, grounds),
        rival,
        dict(sorted(parts.items(), key=lambda item: -abs(item[1]))),
        [word for word in weighed[:words] if word.weight > 0],
        [word for word in weighed[::-1][:words] if word.weight < 0],
        **vars(anatomy),
    )


def _headers_by_word(document: Document) -> dict[str, str]:
    """For each word of the other headers, the name of one that holds it."""
    lines = [(found[1], found[0]) for found in _HEADER.finditer(document.headers)][::-1]
    lines += [(name.title(), document.named.get(name, b"")) for name in _NAMED]
    return {
        word: name.decode()
        for name, line in lines
        for _, _, word in spellings(Document(headers=line))
    }


def _decider(verdict: Verdict, grounds: Grounds) -> tuple[str, list[str]]:
    """What had the last word, and a sentence on each thing besides the user's model."""
    decider, notes = "model", []
    if grounds.site:
        notes.append(f"The site's model gives {1 - grounds.own_share:.0%} of the spam score.")
        if grounds.own_share < 0.5 and (not grounds.model or verdict.spam):
            decider = "site model"
    if grounds.acquainted:
        notes.append(
            "It is from someone whom the user has written to, or replies to the user's mail,"
            " so it is much less likely to be spam."
        )
        if grounds.spammy and not verdict.spam:
            decider = "correspondent"
    if grounds.precedent:
        notes.append(f"The user moved mail just like it, from this sender, to {grounds.precedent}.")
        decider = "precedent"
    if verdict.action is Action.RULE or verdict.reason.startswith("rule "):
        notes.append(f"{verdict.reason.partition(',')[0].capitalize()} overrides the model.")
        decider = "rule"
    return decider, notes


def _weighed(grounds: Grounds, document: Document, best: str, rival: str) -> list[Word]:
    """Every word that counts between two folders, from the most for `best` to the most against."""
    leading = grounds.model or grounds.site
    assert leading
    if leading.junk not in (best, rival):
        sources = [(leading, 1.0, best, rival)]
    else:
        sign, good = (1, rival) if best == leading.junk else (-1, best)
        shares = ((grounds.model, grounds.own_share), (grounds.site, 1 - grounds.own_share))
        sources = [(model, sign * share, model.junk, good) for model, share in shares if model]
    totals: dict[tuple[str, str], float] = {}
    for model, factor, one, other in sources:
        for key, weight in _contrast(model, document, one, other):
            totals[key] = totals.get(key, 0) + factor * weight
    found = [Word(*key, weight) for key, weight in totals.items() if weight]
    return sorted(found, key=lambda word: -word.weight)


def _contrast(
    model: Model, document: Document, one: str, other: str
) -> list[tuple[tuple[str, str], float]]:
    """What each (word, part) adds to the score of `one` over that of `other`."""
    if one not in model.classes:
        return []
    first = model.classes.index(one)
    second = model.classes.index(other) if other in model.classes else 0
    # The default learner's score for spam is already one against all good mail.
    alone = one == model.junk and not model.classifier.calibration.slopes
    spelled = {key: (field, word) for key, field, word in model.recipe.spellings(document)}
    batch = Batch(model.recipe.count([document]), [document])
    return [
        ((word, _PARTS[field]), float(scores[first] - (0 if alone else scores[second])))
        for field, word, scores in model.classifier.scorer.evidence(batch, spelled)
    ]
