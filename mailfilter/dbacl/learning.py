"""dbacl -l: count the input's features, fit a model to them, and replace the category."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from mailfilter.classifiers.maxent_words import Cut
from mailfilter.dbacl import category, listings, online
from mailfilter.dbacl.indenting import as_flagged
from mailfilter.dbacl.inputs import Passage, list_sources, list_tasks, process
from mailfilter.dbacl.running import Flags, warn, write
from mailfilter.dbacl.settings import Features, Format, features_of, format_of
from mailfilter.dbacl.words import ascii_letters, cut
from mailfilter.errors import MailfilterError
from mailfilter.learners import maxent
from mailfilter.learners.maxent_counts import Tally, Total, messages, tally
from mailfilter.learners.maxent_digrams import MEASURES, estimate

_MAX_BITS = 63


class _Counted(NamedTuple):
    messages: int
    tallies: Mapping[str, Tally]
    listing: bytes = b""


class _Fitting(NamedTuple):
    """What -L, -r, -h, -H and -z say."""

    measure: str
    reference_only: bool
    limit: int | None
    above: int

    def fit(self, counted: Tally, features: Features) -> maxent.Model:
        occurrences = counted.counts[0]
        seen = occurrences.nonzero()[0]
        # Beside features, the reference predicts only new words, which are like the rare ones.
        weights = occurrences[seen] if self.reference_only else None
        digrams = estimate(counted.words.take(seen), ascii_letters(features), self.measure, weights)
        if self.reference_only:
            return maxent.reference_only(digrams)
        above = self.above if self.above >= 0 else occurrences.max(initial=0) + self.above
        return maxent.fit(counted, digrams, self.limit, max(above, 0))


def _fitting(flags: Flags) -> _Fitting:
    sizes = [size for letter in "hH" if (size := flags.number(letter, 0, _MAX_BITS)) is not None]
    limit = 1 << max(sizes) if sizes else None
    above = flags.number("z", -(1 << 31), 1 << 31) or 0
    return _Fitting(flags.choice("L", MEASURES), "r" in flags, limit, above)


def _decimated(found: Cut, decimation: int, seed: int) -> Cut:
    """Each event is kept with probability 2 ** -decimation."""
    events = found.events
    kept = (np.random.default_rng(seed).random(events.size) < 0.5**decimation).nonzero()[0]
    order = np.concatenate((kept, np.arange(len(events.ids))))
    histories = [np.where(each[kept] < 0, -1, each[kept] + len(kept)) for each in events.histories]
    fewer = events._replace(
        words=events.words.take(order), ids=events.ids[order], size=len(kept), histories=histories
    )
    return Cut(fewer, kept.searchsorted(found.bounds))


def _sum(parts: Iterable[_Counted]) -> _Counted:
    totals: defaultdict[str, Total] = defaultdict(Total, body=Total())
    count, listed = 0, []
    for part in parts:
        count += part.messages
        listed.append(part.listing)
        for field, counted in part.tallies.items():
            totals[field].add(counted)
    tallies = {field: total.sum() for field, total in totals.items()}
    return _Counted(count, tallies, b"".join(listed))


def _count(flags: Flags, form: Format, features: Features) -> Iterator[_Counted]:
    decimation = flags.number("x", 0, _MAX_BITS)
    is_mail = form.kind == "email"

    def of_bundle(bundle: list[Passage]) -> _Counted:
        tallies, listing = {}, b""
        for field in category.FIELDS:
            texts = [getattr(passage, field) for passage in bundle]
            if not any(texts):
                continue
            found = cut(texts, features)
            if decimation:
                found = _decimated(found, decimation, zlib.crc32(b"".join(texts)))
            within = messages(found.bounds) if is_mail and not features.multinomial else None
            tallies[field] = tally(found.events, within)
            if "D" in flags and "d" not in flags:
                listing += listings.matches(found.events)
        count = sum(1 for passage in bundle if passage.body or passage.headers) if is_mail else 0
        return _Counted(count, tallies, listing)

    with as_flagged(flags, list_sources(flags.files, only_mail=is_mail)) as sources:
        tasks = list_tasks(sources, form)
        for part in process(tasks, lambda bundles: [_sum(map(of_bundle, bundles))]):
            write(part.listing)
            yield part._replace(listing=b"")


def _with_earlier(flags: Flags, form: Format, features: Features) -> _Counted:
    kept = [category.path_of(name) for name in flags.all("o")[-1:]]
    paths = [*filter(os.path.exists, kept), *map(category.path_of, flags.all("O"))]
    earlier = [_Counted(*online.load(path, form, features)) for path in paths]
    counted = _sum(chain(earlier, _count(flags, form, features)))
    for path in kept:
        online.save(path, form, features, counted.messages, counted.tallies)
    return counted


def learn(flags: Flags) -> None:
    """A failure leaves the old category as it was."""
    if len(flags.all("l")) > 1:
        raise MailfilterError("only one category can be learned at a time")
    path = category.path_of(flags.all("l")[0])
    form, features, fitting = format_of(flags) or Format(), features_of(flags), _fitting(flags)
    if not category.is_replaceable(path):
        raise MailfilterError(f"{path} is not a category, so it stays; give -l another name")
    cut([], features)  # Finds a bad regular expression before any input is read.
    counted = _with_earlier(flags, form, features)
    found = sum(each.rows() for each in counted.tallies.values())
    if not found:
        if os.path.exists(path) and os.path.getsize(path):
            warn(f"the input has no features, so {path} stays as it was")
            return
        warn("the input has no features")
    if fitting.limit is not None and found > fitting.limit and not fitting.reference_only:
        warn(f"of {found} features only the commonest {fitting.limit} fit; raise -h or -H")
    models = {field: fitting.fit(each, features) for field, each in counted.tallies.items()}
    size = counted.messages or found
    learned = category.Category(os.path.basename(path), form, features, size, models)
    category.save(learned, path)
    if "d" in flags:
        write(listings.dump(learned, counted.tallies))
    elif "v" in flags:
        write(listings.summary(learned, counted.tallies, path))
