"""The counts that -o keeps between runs, so that learning can go on where it left off."""

from collections.abc import Mapping
from typing import Any

from mailfilter import arrayfile
from mailfilter.dbacl.category import by_field, settings_as_json, settings_from_json
from mailfilter.dbacl.settings import Features, Format
from mailfilter.errors import MailfilterError
from mailfilter.learners.maxent_counts import Level, Tally
from mailfilter.learners.maxent_digrams import Words

_KIND, _VERSION = "tally", 1


def save(
    path: str, form: Format, features: Features, messages: int, tallies: Mapping[str, Tally]
) -> None:
    arrays: dict[str, Any] = {}
    for field, (words, ids, counts, levels) in tallies.items():
        listed = [*words, ids, counts, *(array for level in levels for array in level)]
        arrays |= {f"{field}/{place}": array for place, array in enumerate(listed)}
    meta = settings_as_json(form, features) | {"messages": messages}
    arrayfile.write(path, _KIND, _VERSION, meta, arrays)


def load(path: str, form: Format, features: Features) -> tuple[int, dict[str, Tally]]:
    """The number of messages, and each field's counts."""
    meta, arrays = arrayfile.read(path, _KIND, _VERSION)
    if settings_from_json(meta) != (form, features):
        raise MailfilterError(f"{path} was counted with other options; give the same ones")
    tallies = {}
    for field, some in by_field(arrays).items():
        buffer, starts, ends, ids, counts, *rest = some.values()
        levels = [Level(*rest[at : at + 3]) for at in range(0, len(rest), 3)]
        tallies[field] = Tally(Words(buffer, starts, ends), ids, counts, levels)
    return meta["messages"], tallies
