"""Where a mailbox is: a path or an IMAP URL, perhaps with placeholders for a user's address."""

import os
import re
from collections.abc import Mapping
from typing import Annotated
from urllib.parse import quote

Location = Annotated[str, "location"]
"""A key of this type is made absolute when the file is loaded."""

PLACEHOLDER = re.compile(r"\{(\w*)\}")


def is_url(location: str) -> bool:
    """Whether the mailbox is on an IMAP server."""
    return location.lower().startswith(("imap://", "imaps://"))


def absolute(location: str, base: str | os.PathLike[str] = "") -> str:
    """Expand `~`, and take a relative path from `base`."""
    if is_url(location) or location.startswith("{home}"):
        return location
    return os.path.abspath(os.path.join(base, os.path.expanduser(location)))


def fill(template: str, values: Mapping[str, str]) -> str:
    """Replace placeholders in one pass, so that a value is never read as a template."""
    if is_url(template):
        values = {name: quote(value, safe="") for name, value in values.items()}
    return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template)
