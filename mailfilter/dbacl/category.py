"""A learned category, and its file."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from mailfilter import arrayfile
from mailfilter.dbacl.settings import Features, Format
from mailfilter.dbacl.words import ascii_letters
from mailfilter.errors import MailfilterError
from mailfilter.learners import maxent
from mailfilter.learners.maxent_digrams import uniform

_KIND, _VERSION = "dbacl", 1
_OURS, _THEIRS = b"mailfilterdbacl", b"# dbacl "
_MODE = 0o640  # As the C dbacl's: a group may share categories. They hold no readable words.

FIELDS = ("body", "headers")
"""Each has a model of its own, so that header text never mixes with body text."""


class Category(NamedTuple):
    name: str
    form: Format
    features: Features
    size: int
    """How many messages it was learned from, or for other text how many features it has."""
    models: Mapping[str, maxent.Model]

    def model(self, field: str) -> maxent.Model:
        return self.models.get(field) or self.models["body"]


def path_of(name: str) -> str:
    return os.path.join(os.environ.get("DBACL_PATH", ""), name)


def random_like(other: Category) -> Category:
    """The category of purely random text, for the same features as `other`."""
    model = maxent.reference_only(uniform(ascii_letters(other.features)))
    return other._replace(name="random", models={"body": model})


def settings_as_json(form: Format, features: Features) -> dict[str, Any]:
    return {"format": form._asdict(), "features": features._asdict()}


def settings_from_json(meta: Any) -> tuple[Format, Features]:
    form, features = Format(**meta["format"]), Features(**meta["features"])
    return form._replace(extras=tuple(form.extras)), features._replace(
        regexes=tuple(features.regexes)
    )


def is_replaceable(path: str) -> bool:
    """Whether it is absent, or a category however damaged, and not a text named in error."""
    if not os.path.isfile(path):
        return not os.path.exists(path)
    with open(path, "rb") as file:
        start = file.read(4096)
    return b"\0" in start or any(mark.startswith(start[: len(mark)]) for mark in (_OURS, _THEIRS))


def save(category: Category, path: str) -> None:
    """Replace the file atomically."""
    meta = settings_as_json(category.form, category.features) | {"size": category.size}
    arrays = {
        f"{field}/{name}": array
        for field, model in category.models.items()
        for name, array in model.arrays().items()
    }
    arrayfile.write(path, _KIND, _VERSION, meta, arrays)
    umask = os.umask(0o077)
    os.umask(umask)
    os.chmod(path, _MODE & ~umask)


def by_field(arrays: arrayfile.Arrays) -> dict[str, dict[str, Any]]:
    """Arrays named `field/name`, by field and then by name."""
    fields: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        field, _, name = key.partition("/")
        fields.setdefault(field, {})[name] = array
    return fields


def load(name: str) -> Category:
    path = path_of(name)
    try:
        meta, arrays = arrayfile.read(path, _KIND, _VERSION)
    except arrayfile.UnreadableFile as error:
        with open(path, "rb") as file:
            is_old = file.read(len(_THEIRS)) == _THEIRS
        cause = f"{path} was written by the C dbacl, which keeps its weights differently"
        raise MailfilterError(f"{cause if is_old else error}; learn it again with -l") from error
    models = {field: maxent.from_arrays(some) for field, some in by_field(arrays).items()}
    return Category(os.path.basename(path), *settings_from_json(meta), meta["size"], models)
