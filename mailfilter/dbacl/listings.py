"""The model and its features in readable form, for -d, -D and -v."""

import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mailfilter import __version__
from mailfilter.dbacl.category import Category
from mailfilter.dbacl.words import JOINER
from mailfilter.learners.maxent import Model
from mailfilter.learners.maxent_counts import Events, Level, Tally, find, step
from mailfilter.learners.maxent_digrams import Reals, log_probabilities

_LN2 = float(np.log(2))  # Weights are listed as natural logarithms, as the C dbacl lists them.


def _token(feature: bytes) -> bytes:
    return b"[]%b[]" % feature.replace(JOINER, b"[]")


def _features(events: Events) -> list[list[tuple[int, bytes]]]:
    """For each event, the id and the text of each feature that it fires."""
    spelled = events.words.spelled()
    fired = [[pair] for pair in zip(events.ids[: events.size].tolist(), spelled, strict=False)]
    for history, (reached, ids, _) in zip(events.histories, events.steps(), strict=True):
        for event, before, feature in zip(reached, history[reached], ids.tolist(), strict=True):
            fired[event].append((feature, spelled[before] + JOINER + fired[event][-1][1]))
    return fired


def matches(events: Events) -> bytes:
    """A line for each occurrence of a feature."""
    return b"".join(
        b"match %08x %b(1) %d\n" % (feature >> 32, _token(text), text.count(JOINER) + 1)
        for fired in _features(events)
        for feature, text in fired
    )


def contributions(events: Events, bits: Reals) -> bytes:
    """A line for each event, with what it adds to each category's score."""
    return b"".join(
        b"%b\t%b\n" % (b" ".join(b"%8.2f" % each for each in row), _token(fired[-1][1]))
        for fired, row in zip(_features(events), bits.T.tolist(), strict=True)
    )


def _rows(model: Model, counted: Tally, medium: int) -> Iterator[bytes]:
    spelled = counted.words.spelled()
    references = (log_probabilities([model.digrams], counted.words)[0] * _LN2).tolist()
    # By id: a feature's text, and the reference weight of the word that it predicts.
    known = dict(zip(counted.ids.tolist(), zip(spelled, references, strict=True), strict=True))
    levels: list[Tally | Level] = [counted, *counted.levels]
    for depth, (level, weights) in enumerate(zip(levels, model.weights, strict=False)):
        if isinstance(level, Level):
            before = dict(zip(step(counted.ids, depth - 1).tolist(), spelled, strict=True))
            for feature, parent in zip(level.ids.tolist(), level.parents.tolist(), strict=True):
                text, reference = known[parent]
                known[feature] = before[(feature - parent) % (1 << 64)] + JOINER + text, reference
        hits, places = find(weights.ids, level.ids)
        rows = zip(
            level.counts[0, hits].tolist(),
            level.ids[hits].tolist(),
            (weights.values[places] * _LN2).tolist(),
            strict=True,
        )
        for count, feature, weight in sorted(rows, key=lambda row: (-row[0], known[row[1]])):
            text, reference = known[feature]
            values = weight, reference, count, feature >> 32, _token(text), medium
            yield b"%9.3f %9.3f %7d %08x %b(%d)\n" % values


def _sizes(counted: Tally) -> Sequence[int]:
    return [int(counted.counts[0].sum()), *(int(each.counts[0].sum()) for each in counted.levels)]


def dump(learned: Category, tallies: Mapping[str, Tally]) -> bytes:
    """Header lines, and a row for each feature. Those of the headers end in (2)."""
    body, features = learned.models["body"], learned.features
    kind = "multinomial" if features.multinomial else "hierarchical"
    occurrences = sum(sum(_sizes(each)) for each in tallies.values())
    kept = sum(len(table.ids) for model in learned.models.values() for table in model.weights)
    head = [
        f"dbacl {__version__} (mailfilter) category {learned.name}",
        f"logZ {body.log_z * _LN2:f} max_order {len(body.weights)} type {kind}",
        f"features {occurrences} unique_features {kept}",
        *(f"regex {pattern!r}" for pattern in features.regexes),
        "lambda | dig_ref | count | id     | token",
    ]
    rows = (
        row
        for medium, (field, model) in enumerate(learned.models.items(), 1)
        for row in _rows(model, tallies[field], medium)
    )
    return os.fsencode("".join(f"# {line}\n" for line in head)) + b"".join(rows)


def summary(learned: Category, tallies: Mapping[str, Tally], path: str) -> str:
    """What was counted and fitted."""
    lines = []
    for field, model in learned.models.items():
        counted = tallies[field]
        lines.append(
            f"{field}: picked up {sum(_sizes(counted))} ({counted.rows()} distinct) tokens"
        )
        for order, table in enumerate(model.weights, 1):
            lines.append(f"{field}: fitted {len(table.ids)} weights of order {order}")
        lines.append(f"{field}: logZ {model.log_z * _LN2:f}")
    return "".join(f"{line}\n" for line in [*lines, f"saved {path}"])
