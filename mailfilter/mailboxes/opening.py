"""Opening a mailbox on disk. Its format is recognised, folder by folder."""

import os
import stat
from collections.abc import Mapping

from mailfilter.durable import AnyPath
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.files import Place
from mailfilter.mailboxes.local import LocalMailbox
from mailfilter.mailboxes.mailbox import Role


def open_mailbox(
    location: AnyPath,
    inbox: AnyPath | None = None,
    roles: Mapping[str, Role] | None = None,
    *,
    confined: bool = False,
) -> LocalMailbox:
    """The mailbox at `location`, with its INBOX at `inbox` if that lies elsewhere.

    In a `confined` mailbox no symlink is followed, so its owner cannot have us read other mail.
    """
    path = os.fspath(location).rstrip("/") or os.fspath(location)
    try:
        mode = os.stat(path).st_mode
    except OSError as error:
        raise MailfilterError(f"cannot open the mailbox {path}: {error.strerror}") from error
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise MailfilterError(f"{path} is not a mailbox: it is neither a directory nor a file")
    if inbox and not os.path.isdir(os.path.dirname(os.path.abspath(inbox))):
        raise MailfilterError(f"cannot open the inbox {inbox}: its directory does not exist")
    elsewhere = Place(os.fspath(inbox), confined=confined) if inbox else None
    return LocalMailbox(Place(path, confined=confined), elsewhere, roles or {})
