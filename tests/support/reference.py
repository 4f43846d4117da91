"""Writes docs/configuration.md from the configuration's dataclasses and their docstrings.

python -m tests.support.reference
"""

import ast
import dataclasses
import inspect
import json
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import get_args, get_origin

from mailfilter.config.loading import choices_of, keys_of
from mailfilter.config.location import Location
from mailfilter.config.site import Config

PAGE = Path(__file__).parents[2] / "docs/configuration.md"

INTRODUCTION = """\
# Configuration

<!-- Generated from mailfilter/config/ by `python -m tests.support.reference`. Edit it there. -->

The configuration is one TOML file. Commands read the one that `--config` names, or else
`~/.config/mailfilter/mailfilter.toml`, or else `/etc/mailfilter/mailfilter.toml`.
`mailfilter init` writes one, `mailfilter check` tests it, and
[config/mailfilter.toml](../config/mailfilter.toml) is a commented example.

A relative path starts at the file's own folder, and `~` is the home directory. An unknown key or a
value of the wrong type is an error. A server runs when its section is present. After a change,
run `systemctl reload mailfilter` and `systemctl restart mailfilter-watch`.
"""

NOUNS = {
    bool: "true or false",
    int: "whole number",
    float: "number",
    str: "text",
    Path: "path",
    Location: "path or URL",
}


def field_docs(section):
    """The docstring under each field, inherited ones too."""
    docs = {}
    for owner in reversed(section.__mro__[:-1]):
        (definition,) = ast.parse(inspect.getsource(owner)).body
        for field, below in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                docs[field.target.id] = " ".join(below.value.value.split())
    return docs


def noun(kind):
    if choices := choices_of(kind):
        return ", ".join(f"`{choice}`" for choice in choices)
    if get_origin(kind) is tuple:
        return f"list of {noun(get_args(kind)[0])}"
    if get_origin(kind) is Mapping:
        return f"table of {noun(get_args(kind)[1])}"
    return "tables" if dataclasses.is_dataclass(kind) else NOUNS[kind]


def default(field):
    if field.default is field.default_factory is dataclasses.MISSING:
        return "required"
    if field.default in (None, (), dataclasses.MISSING):
        return ""
    return f"`{json.dumps(field.default, default=str)}`"


def inner(name, kind):
    """The heading and class of the section that a key holds, if it holds one."""
    if dataclasses.is_dataclass(kind):
        return f"[{name}]", kind
    for member in filter(dataclasses.is_dataclass, get_args(kind)):
        return (f"[[{name}]]" if get_origin(kind) is tuple else f'[{name}."ADDRESS"]'), member
    return None


def sections(heading, section, prefix=""):
    docs, fields = field_docs(section), {f.name: f for f in dataclasses.fields(section)}
    rows, below = [], []
    for name, kind in keys_of(section).items():
        if held := inner(prefix + name, kind):
            below += sections(f"`{held[0]}`", held[1], f"{prefix}{name}.")
        if prefix or not held:
            cells = [f"`{name}`", noun(kind), default(fields[name]), docs[name]]
            rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n")
    table = "| Key | Value | Default | Meaning |\n| --- | --- | --- | --- |\n" + "".join(rows)
    return [f"## {heading}\n\n{inspect.getdoc(section)}\n\n{table}", *below]


def page():
    return "\n".join([INTRODUCTION, *sections("Top of the file", Config)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
