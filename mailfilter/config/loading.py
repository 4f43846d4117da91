"""Reads a TOML file into the section dataclasses, checking it against their fields and types.

Any fault raises `MailfilterError` with the file, the key and, where there is one, the nearest
right spelling. Relative paths are taken from the file's own folder.
"""

import dataclasses
import io
import os
import tomllib
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin, get_type_hints
from unicodedata import normalize

from mailfilter.config.files import read_limited
from mailfilter.config.location import Location, absolute
from mailfilter.config.site import Config, UserSection, personal_state
from mailfilter.config.sorting import Sorting
from mailfilter.errors import MailfilterError
from mailfilter.message.charsets import to_utf8

# Room for a section for each of 100,000 users; anything larger is some other file.
MAX_BYTES = 16 << 20

_KINDS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    list: "a list in square brackets",
    dict: "a section or table",
}


def load_config(path: str | os.PathLike[str]) -> Config:
    """Read and check a configuration file."""
    data = read_limited(path, "configuration", MAX_BYTES)
    return parse_config(to_utf8(data).decode("utf-8-sig"), Path(path).absolute())


def parse_config(text: str, path: Path) -> Config:
    """Check the text of the configuration that is, or will be, at `path`."""
    try:
        table = tomllib.loads(normalize("NFC", io.StringIO(text, newline=None).read()))
    except tomllib.TOMLDecodeError as error:
        hint = "; use straight quotes and plain spaces" if set(text) & set("“”„‘’\xa0") else ""
        raise MailfilterError(f"{path}: not valid TOML: {error}{hint}") from error
    except (RecursionError, ValueError) as error:
        raise MailfilterError(f"{path}: a value is too long or too deeply nested") from error
    try:
        return _config(table, path)
    except MailfilterError as error:
        raise MailfilterError(f"{path}: {error}") from error


@cache
def keys_of(section: Any) -> dict[str, Any]:
    """A section's keys and their types, without the None that stands for "not set"."""
    hints = get_type_hints(section, include_extras=True)
    fields = (f for f in dataclasses.fields(section) if f.init and f.metadata.get("key", True))
    return {field.name: _required(hints[field.name]) for field in fields}


def _is_section(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind)


def _required(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        (kind,) = (choice for choice in get_args(kind) if choice is not NoneType)
    return kind


def choices_of(kind: Any) -> list[Any]:
    """The values that a key can have, or nothing if it is not one of a few."""
    if isinstance(kind, type) and issubclass(kind, Enum):
        return list(kind)
    return list(get_args(kind)) if get_origin(kind) is Literal else []


def _config(table: dict[str, Any], path: Path) -> Config:
    base = path.parent
    sections = _expect(table.pop("user", {}), dict, "user")
    if set(sections) & {"mailbox", "system", "domains"}:
        raise MailfilterError('[user] needs an address, [user."ADDRESS"]; did you mean [users]?')
    values = _values(keys_of(Config), table, "", base)
    if "mailbox" in values:
        values.setdefault("state_dir", personal_state())
    site = values.get("sorting", Sorting())
    values["user"] = {
        address: _user(section, site, f'user."{address}"', base)
        for address, section in sections.items()
    }
    return Config(**values, path=path)


def _user(table: object, site: Sorting, where: str, base: Path) -> UserSection:
    own = keys_of(UserSection)
    values = _values(own | keys_of(Sorting), table, where, base)
    sorting = dict(vars(site))
    for key in values.keys() - own.keys():
        value = values.pop(key)
        if isinstance(value, dict):
            value = {**sorting[key], **value}
        elif isinstance(value, tuple):
            value += sorting[key]
        sorting[key] = value
    return UserSection(**values, sorting=_build(Sorting, sorting, where))


def _values(keys: Mapping[str, Any], table: object, where: str, base: Path) -> dict[str, Any]:
    values = {}
    for key, value in _expect(table, dict, where).items():
        if key not in keys:
            _unknown(key, value, keys, where)
        values[key] = _convert(value, keys[key], f"{where}.{key}" if where else key, base)
    return values


def _build(section: Any, values: dict[str, Any], where: str) -> Any:
    for field in dataclasses.fields(section):
        no_default = field.default is field.default_factory is dataclasses.MISSING
        if no_default and field.init and field.name not in values:
            raise MailfilterError(f"[{where}] needs the key {field.name}")
    try:
        return section(**values)
    except MailfilterError as error:
        raise MailfilterError(f"in [{where}], {error}") from error


def _convert(value: Any, kind: Any, where: str, base: Path) -> Any:
    if _is_section(kind):
        return _build(kind, _values(keys_of(kind), value, where, base), where)
    if kind is Path or kind == Location:
        if not _expect(value, str, where).strip() or "\0" in value:
            raise MailfilterError(f"{where} must be a path, not {value!r}")
        return Path(absolute(value, base)) if kind is Path else absolute(value, base)
    if choices := choices_of(kind):
        if value not in choices:
            names = [str(choice) for choice in choices]
            raise MailfilterError(
                f"{where} must be one of {', '.join(names)}, not {value!r}"
                + _suggestion(str(value), names)
            )
        return choices[choices.index(value)]
    if get_origin(kind) is tuple:
        items = enumerate(_expect(value, list, where), 1)
        return tuple(_convert(item, get_args(kind)[0], f"{where}[{n}]", base) for n, item in items)
    if get_origin(kind) is Mapping:
        return {
            name: _convert(item, get_args(kind)[1], f'{where}."{name}"', base)
            for name, item in _expect(value, dict, where).items()
        }
    if type(value) is int and value.bit_length() > 63:  # TOML's own limit.
        raise MailfilterError(f"{where} is too large")
    return _expect(float(value) if kind is float and type(value) is int else value, kind, where)


def _expect(value: Any, kind: type, where: str) -> Any:
    if type(value) is not kind:
        # The value itself is not shown: it may be a password.
        found = _KINDS.get(type(value), "a date or time")
        raise MailfilterError(f"{where} must be {_KINDS[kind]}, not {found}")
    return value


def _suggestion(word: str, choices: Iterable[str]) -> str:
    import difflib  # Only a faulty file pays for this import.

    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def _unknown(key: str, value: object, keys: Iterable[str], where: str) -> NoReturn:
    top = keys_of(Config)
    homes = [
        f"in [{name}]" for name, kind in top.items() if _is_section(kind) and key in keys_of(kind)
    ]
    if key in top:
        homes.append("at the top of the file, before any section")
    if where.startswith("user.") and "@" in where and isinstance(value, dict) and not homes:
        advice = _suggestion(key, keys) or '; an address needs quotes: [user."ann@example.org"]'
    elif homes:
        advice = f"; it belongs {' or '.join(homes)}"
    else:
        advice = _suggestion(key, keys) or f"; the choices are {', '.join(keys)}"
    noun = "section" if isinstance(value, dict) and not where else "key"
    raise MailfilterError(f"unknown {noun} {key!r}{f' in [{where}]' if where else ''}{advice}")
