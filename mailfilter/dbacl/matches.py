"""Features from regular expressions (-g).

Every match is one occurrence of one feature: the strings that it tags. A match whose last strings
are exactly those of a shorter match, at the same place, extends it: the two are one event, and the
other strings are its history. That is what makes a word pair a step of a Markov chain.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mailfilter.classifiers.maxent_words import Cut, single_words
from mailfilter.dbacl.posix import compiled
from mailfilter.dbacl.settings import Features
from mailfilter.dbacl.words import JOINER
from mailfilter.errors import MailfilterError
from mailfilter.features.tokens import PADDING, spans
from mailfilter.learners.maxent_digrams import Words

if TYPE_CHECKING:
    import regex

_JOINER = JOINER.decode()
_Event = list[str]  # The word, and then its history, nearest first.


class Pattern(NamedTuple):
    matcher: "regex.Pattern[str]"
    tags: tuple[int, ...]


@cache
def patterns(features: Features) -> list[Pattern]:
    """Those that tag fewer strings come first."""
    found = []
    for text in features.regexes:
        suffix = re.search(r"\|\|([0-9]+)\Z", text)
        matcher = compiled(text[: suffix.start()] if suffix else text, not features.keep_case)
        groups = range(1, matcher.groups + 1)
        tags = sorted(set(map(int, suffix[1]))) if suffix else groups
        if not set(tags) <= set(groups):
            raise MailfilterError(f"'{text}' tags a subexpression that it doesn't have")
        found.append(Pattern(matcher, tuple(tags) or (0,)))
    return sorted(found, key=lambda pattern: len(pattern.tags))


def _separate(line: str, wanted: Sequence[Pattern]) -> list[str]:
    """The features of a line, where none can extend another."""
    found: list[str] = []
    for matcher, tags in wanted:
        strings = matcher.findall(line, overlapped=True)
        if matcher.groups > 1:
            strings = list(map(itemgetter(*[tag - 1 for tag in tags]), strings))
        found += filter(None, strings) if len(tags) == 1 else map(_JOINER.join, strings)
    return found


def _nested(line: str, wanted: Sequence[Pattern]) -> list[_Event]:
    events = []
    extendable: dict[tuple[tuple[int, int], ...], _Event] = {}
    for matcher, tags in wanted:
        for match in matcher.finditer(line, overlapped=True):
            place = tuple(map(match.span, tags))
            strings = [line[start:end] for start, end in place]
            for extra in range(1, len(place)):
                if event := extendable.pop(place[extra:], None):
                    event.append(_JOINER.join(strings[:extra]) or _JOINER)
                    break
            else:
                event = [_JOINER.join(strings)]
                if not event[0]:
                    continue
                events.append(event)
            extendable[place] = event
    return events


def cut_matches(texts: Sequence[bytes], features: Features, by_line: bool) -> Cut:
    """The events in UTF-8 texts."""
    wanted = patterns(features)
    can_nest = len(wanted[0].tags) < len(wanted[-1].tags) and not features.multinomial
    strings: list[str] = []
    events: list[_Event] = []
    sizes = []
    for text in texts:
        plain = text.replace(b"\0", b" ").replace(b"\r\n", b"\n").decode("utf-8-sig", "replace")
        ends = []
        for line in unicodedata.normalize("NFC", plain).removesuffix("\r").split("\n"):
            if can_nest:
                events += _nested(line, wanted)
            else:
                strings += _separate(line, wanted)
            ends.append(len(events) + len(strings))
        sizes += ends if by_line else ends[-1:]
    strings += [event[0] for event in events]
    size, histories = len(strings), []
    lengths = np.fromiter(map(len, events), np.intp)
    for depth in range(1, lengths.max(initial=0)):
        longer = lengths > depth
        histories.append(np.where(longer, longer.cumsum() - 1 + len(strings), -1))
        strings += [event[depth] for event in events if len(event) > depth]
    listed = "\0".join(["", *strings])
    data = (listed if features.keep_case else listed.casefold()).encode() + PADDING
    buffer = np.frombuffer(data, np.uint8)
    found = single_words(Words(buffer, *spans(buffer)))
    return Cut(found._replace(size=size, histories=histories), np.array([0, *sizes]))
