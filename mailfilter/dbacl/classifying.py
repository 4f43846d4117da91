"""dbacl -c: a result for the whole input, for each file (-F), or for each line (-f)."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from mailfilter.dbacl import category, layouts
from mailfilter.dbacl.indenting import as_flagged, unindented
from mailfilter.dbacl.inputs import Passage, Source, list_sources, list_tasks, process
from mailfilter.dbacl.running import Flags, warn, write
from mailfilter.dbacl.scoring import BITS, Judge, Scores, combined
from mailfilter.dbacl.settings import Format, format_of
from mailfilter.errors import MailfilterError
from mailfilter.learners.maxent_digrams import Indices


class _Part(NamedTuple):
    """The scores of some passages, and any output that goes before the result."""

    sources: Indices
    scores: Scores
    listing: bytes = b""


def _judge(flags: Flags) -> Judge:
    categories = [category.load(name) for name in flags.all("c")]
    if "i" in flags:
        wide = [each.features._replace(international=True) for each in categories]
        categories = [each._replace(features=f) for each, f in zip(categories, wide, strict=True)]
    if "R" in flags:
        categories.append(category.random_like(categories[0]))
    others = [each.name for each in categories if not each.features.multinomial]
    if "M" in flags and others:
        warn(f"-M doesn't apply to what was learned without it: {', '.join(others)}")
    size = flags.number("h", 0, 63)
    detailed = "U" in flags and not any(letter in flags for letter in "fnN")
    return Judge(
        categories, detailed, "M" in flags, size if size is None else 1 << size, "P" in flags
    )


def _kept(flags: Flags, judge: Judge) -> list[bool]:
    kept = [False] * len(judge.categories)
    given = [*flags.all("c"), "random"]
    for keep in flags.all("f"):
        places = [at for at, each in enumerate(judge.categories) if keep in (each.name, given[at])]
        if not places and keep.isdecimal() and 1 <= int(keep) <= len(kept):
            places = [int(keep) - 1]
        if not places:
            names = ", ".join(each.name for each in judge.categories)
            raise MailfilterError(f"-f {keep} is not the name or the number of any of: {names}")
        for at in places:
            kept[at] = True
    return kept


def _filter_lines(flags: Flags, judge: Judge) -> None:
    kept = np.array(_kept(flags, judge))
    names = [each.name for each in judge.categories]
    form = format_of(flags) or Format()

    def filtered(bundle: list[Passage]) -> bytes:
        texts = [unindented(each.body) if "A" in flags else each.body for each in bundle]
        texts = [text.removesuffix(b"\n") for text in texts if text]
        sums = judge.finished(judge.score(texts, by_line=True))
        lines = b"\n".join(texts).split(b"\n") if texts else []
        if "n" in flags or "N" in flags:
            heads = map(os.fsencode, layouts.results(flags, names, sums)[1])
            return b"".join(b"%b%b\n" % pair for pair in zip(heads, lines, strict=True))
        return b"\n".join([*compress(lines, kept[sums[:, BITS].argmin(axis=1)].tolist()), b""])

    tasks = list_tasks(list_sources(flags.files, form.kind == "email"), form, eager=True)
    for output in process(tasks, lambda bundles: map(filtered, bundles)):
        write(output)
        sys.stdout.flush()


def _joined(parts: Sequence[_Part]) -> _Part:
    """One part, with a row for each source."""
    sources = np.concatenate([part.sources for part in parts])
    firsts = np.diff(sources, prepend=-1).nonzero()[0]
    sums = np.add.reduceat(np.concatenate([part.scores.sums for part in parts]), firsts)
    listed = [each for part in parts for each in part.scores.frequencies]
    edges = pairwise([*firsts, len(sources)] if listed else [])
    return _Part(sources[firsts], Scores(sums, [reduce(combined, listed[a:b]) for a, b in edges]))


def _rows(part: _Part, chosen: slice) -> _Part:
    sums, frequencies = part.scores
    return _Part(part.sources[chosen], Scores(sums[chosen], frequencies[chosen]))


def _listing(flags: Flags, judge: Judge, texts: list[bytes], field: str) -> bytes:
    if "d" in flags:
        from mailfilter.dbacl.listings import contributions

        scored = judge.surprises(texts, field)
        return b"".join(contributions(found.events, bits) for _, found, bits in scored)
    return b"".join(text.removesuffix(b"\n") + b"\n" for text in texts if text)


def _scored(flags: Flags, judge: Judge, sources: Sequence[Source]) -> Iterator[_Part]:
    """Complete rows: one for each source with -F, or else one for them all."""
    form = _format(flags, judge)
    fields = [
        f for f in category.FIELDS if all(f in each.models for each in _learned(flags, judge))
    ]

    def of_bundle(bundle: list[Passage]) -> _Part:
        numbers = np.array([passage.source for passage in bundle]) * ("F" in flags)
        texts = {field: [getattr(passage, field) for passage in bundle] for field in fields}
        scores, *others = (judge.score(some, field) for field, some in texts.items())
        for other in others:
            both = list(map(combined, scores.frequencies, other.frequencies))
            scores = Scores(scores.sums + other.sums, both)
        listed = fields if "d" in flags or "D" in flags else []
        listing = b"".join(_listing(flags, judge, texts[field], field) for field in listed)
        return _joined([_Part(numbers, scores)])._replace(listing=listing)

    unfinished: list[_Part] = []
    for part in process(list_tasks(sources, form), lambda bundles: map(of_bundle, bundles)):
        write(part.listing)
        part = _joined([*unfinished, part])
        unfinished = [_rows(part, slice(-1, None))]
        if len(part.sources) > 1:
            yield _rows(part, slice(-1))
    yield from unfinished or [of_bundle([Passage(0, b"")])] * ("F" not in flags)


def _learned(flags: Flags, judge: Judge) -> Sequence[category.Category]:
    return judge.categories[: len(flags.all("c"))]


def _format(flags: Flags, judge: Judge) -> Format:
    """The one that was given, with the sub-options that the first category was learned with."""
    learned = judge.categories[0].form
    given = format_of(flags) or learned
    return learned if given.kind == learned.kind and not given.extras else given


def _report(flags: Flags, judge: Judge, sources: Sequence[Source], names: Sequence[str]) -> int:
    """Print the results, and return the last one's category as a number."""
    best = 0
    for part in _scored(flags, judge, sources):
        sums = judge.finished(part.scores)
        best = int(sums[-1, BITS].argmin()) + 1
        prefix, lines = layouts.results(flags, [each.name for each in judge.categories], sums)
        if "F" in flags:
            numbers = part.sources.tolist()
            lines = [f"{names[at]} {line}" for at, line in zip(numbers, lines, strict=True)]
        if "d" not in flags:
            write("".join(f"{prefix * ('a' in flags)}{line}\n" for line in lines if line))
    return best


def _report_on(flags: Flags, judge: Judge, sources: Sequence[Source]) -> int:
    with as_flagged(flags, sources) as readable:
        return _report(flags, judge, readable, [source.name for source in sources])


def classify(flags: Flags) -> int:
    """Return the exit status."""
    judge = _judge(flags)
    if "f" in flags:
        if "a" in flags:
            warn("-a has no effect with -f")
        _filter_lines(flags, judge)
        return 0
    if "d" in flags:
        write(f"# bits for each token: {' '.join(each.name for each in judge.categories)}\n")
    sources = list_sources(flags.files, _format(flags, judge).kind == "email" and "F" not in flags)
    if "a" in flags and "F" in flags:
        return [0, *(_report_on(flags, judge, [source]) for source in sources)][-1]
    return _report_on(flags, judge, sources)
