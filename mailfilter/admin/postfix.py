"""Reading Postfix's settings, and the `postconf` commands that put our pieces among them.

`MAIL_CONFIG` names another instance's directory, as it does for Postfix's own commands.
Nothing here changes Postfix.
"""

import re
from collections.abc import Iterator, Mapping
from shlex import quote

from mailfilter.admin.programs import output_of

# Lists to which we add. Forged headers go before any other check, and other milters see mail first.
_OURS_FIRST = ("header_checks", "smtp_header_checks")
_OURS_LAST = ("smtpd_milters", "non_smtpd_milters")
# These follow `header_checks` unless set, so they are pinned to what they are without ours.
_PINNED = ("mime_header_checks", "nested_header_checks")


def settings() -> dict[str, str]:
    """All of main.cf with its defaults, expanded. Empty where there is no Postfix."""
    lines = (output_of("postconf", "-x") or "").splitlines()
    return {name.strip(): value.strip() for name, _, value in (x.partition("=") for x in lines)}


def items(value: str) -> list[str]:
    """The members of a list, with those in braces left whole."""
    found, depth = [""], 0
    for character in value:
        depth += (character == "{") - (character == "}")
        if depth <= 0 and character in ", \t":
            found.append("")
        else:
            found[-1] += character
    return [item for item in found if item]


def drops_our_headers(tables: str) -> bool:
    """Whether these header checks remove a header of ours."""
    for table in items(tables):
        if action := output_of("postmap", "-q", "X-Mailfilter-Folder: Junk", table):
            return action.upper().startswith(("IGNORE", "STRIP"))
    return False


def main_commands(piece: str, present: Mapping[str, str]) -> Iterator[str]:
    """Commands for a piece of main.cf, which keep the header checks and milters that are there."""
    own_tables = set(re.findall(r"regexp:\S+", piece))
    for line in piece.splitlines():
        if line.startswith("#"):
            yield line
            continue
        name, value = (part.strip() for part in line.split("=", 1))
        before = present.get(name, "").replace("$", "$$")
        others = [item for item in items(before) if item != value and item not in own_tables]
        if name in _OURS_FIRST:
            value = ", ".join([value, *others])
        elif name in _OURS_LAST:
            value = ", ".join([*others, value])
        elif name in _PINNED:
            value = ", ".join(others)
        elif others and before != value and not name.endswith("_limit"):
            yield f"# This replaces: {name} = {before}"
        yield "postconf -e " + quote(f"{name} = {value}".strip())


def master_commands(piece: str) -> Iterator[str]:
    """Commands for a piece of master.cf, which add or replace its services."""
    for entry in re.split(r"\n(?! )", piece.strip()):
        if entry.startswith("#"):
            yield entry
            continue
        line, *options = re.split(r"\s+-o ", entry)
        service = "/".join(line.split()[:2])
        yield "postconf -M " + quote(f"{service}={line}")
        yield " \\\n    ".join(["postconf -P", *(quote(f"{service}/{x}") for x in options)])
