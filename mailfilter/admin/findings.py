"""What `check` reports, and asking what another account may do."""

import os
import pwd
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from mailfilter.durable import AnyPath
from mailfilter.sorting.ownership import Owner, groups_of

_VERBS = {os.R_OK: "read", os.W_OK: "write to", os.X_OK: "run"}


class Finding(NamedTuple):
    """A problem stops or misroutes mail. With a warning, mail flows but is sorted less well."""

    level: Literal["ok", "warning", "problem"]
    text: str


def name_of(uid: int) -> str:
    """An account's name, or its number if it has none."""
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return f"uid {uid}"


def access(owner: Owner | None, mode: int, path: AnyPath) -> Iterator[Finding]:
    """A problem if `owner` is denied. All but root can ask only for themselves."""
    wanted = mode | (os.X_OK if os.path.isdir(path) else 0)
    if owner is None or os.geteuid() != 0:
        uid, allowed = os.geteuid(), os.access(path, wanted)
    else:
        groups, gid = os.getgroups(), os.getegid()
        try:
            os.setgroups(groups_of(owner))
            os.setegid(owner.gid)
            os.seteuid(owner.uid)
            uid, allowed = owner.uid, os.access(path, wanted, effective_ids=True)
        finally:
            os.seteuid(0)
            os.setegid(gid)
            os.setgroups(groups)
    if not allowed:
        yield Finding("problem", f"{name_of(uid)} cannot {_VERBS[mode]} {path}")
