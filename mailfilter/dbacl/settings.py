"""How input becomes features. A category stores these, so that it reads all text the same way."""

from typing import NamedTuple

from mailfilter.dbacl.running import Flags
from mailfilter.errors import MailfilterError

CLASSES = ("alpha", "alnum", "graph", "char", "cef", "adp")
MAX_ORDER = 9

_SUBTYPES = {
    "text": (),
    "email": ("headers", "theaders", "xheaders", "noheaders", "atts", "plain", "noplain"),
    "html": ("links", "alt", "scripts", "styles", "forms", "comments"),
    "xml": (),
}


class Format(NamedTuple):
    """What -T says."""

    kind: str = "text"
    extras: tuple[str, ...] = ()


class Features(NamedTuple):
    """What -e, -w, -g, -j, -S, -M and -i say."""

    letters: str = "alpha"
    order: int = 1
    regexes: tuple[str, ...] = ()
    keep_case: bool = False
    straddle: bool = False
    multinomial: bool = False
    international: bool = False


def format_of(flags: Flags) -> Format | None:
    """None if no -T is given."""
    kinds, extras = set(), set()
    for value in flags.all("T"):
        kind, _, extra = value.partition(":")
        if kind not in _SUBTYPES or (extra and extra not in _SUBTYPES[kind]):
            names = [*_SUBTYPES, *(f"{kind}:{each}" for each in _SUBTYPES.get(kind, ()))]
            raise MailfilterError(f"-T takes one of {', '.join(names)}, not {value!r}")
        kinds.add(kind)
        extras.add(extra)
    for kind in "email", "html", "xml", "text":
        if kind in kinds:
            return Format(kind, tuple(sorted(extras - {""})))
    return None


def features_of(flags: Flags) -> Features:
    order = flags.number("W", 1, MAX_ORDER) or flags.number("w", 1, MAX_ORDER) or 1
    return Features(
        letters=flags.choice("e", CLASSES),
        order=1 if "g" in flags else order,
        regexes=tuple(flags.all("g")),
        keep_case="j" in flags,
        straddle="S" in flags and "W" not in flags,
        multinomial="M" in flags,
        international="i" in flags,
    )
