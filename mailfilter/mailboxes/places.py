"""Where a message for a named folder is to be stored. No name or symlink leads out of a mailbox."""

import os
import stat
from contextlib import suppress

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.files import Place
from mailfilter.mailboxes.mailbox import INBOX
from mailfilter.mailboxes.names import to_utf7


def folder_path(mailbox: str, name: str) -> str | None:
    """The Maildir directory or the mbox file of an existing folder that can take mail."""
    levels = name.split("/")
    if "\0" in name or any(level in ("", ".", "..") for level in levels):
        return None
    if name == INBOX and (_is_maildir(mailbox) or os.path.isfile(mailbox)):
        return mailbox
    if name.isprintable():
        for form in (INBOX, "inbox") if name == INBOX else dict.fromkeys((to_utf7(name), name)):
            dotted = "." + form.replace("/", ".")
            if "." not in form and _is_folder(mailbox, [dotted]):
                return f"{mailbox}/{dotted}"
            if not form.startswith(".") and _is_folder(mailbox, form.split("/")):
                return f"{mailbox}/{form}"
    return _search(mailbox, name)


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except (OSError, ValueError):
        return 0


def _is_directory(path: str) -> bool:
    return stat.S_ISDIR(_mode(path))


def _is_maildir(path: str) -> bool:
    return _is_directory(f"{path}/cur") or (
        _is_directory(f"{path}/new") and _is_directory(f"{path}/tmp")
    )


def _is_folder(mailbox: str, levels: list[str]) -> bool:
    path = mailbox
    for level in levels[:-1]:
        if not _is_directory(path := f"{path}/{level}"):
            return False
    mode = _mode(path := f"{path}/{levels[-1]}")
    if stat.S_ISREG(mode):
        return not (_is_maildir(mailbox) or _mode(f"{path}.msf")) and _has_mail(path)
    return stat.S_ISDIR(mode) and _is_maildir(path) and not _mode(f"{path}/dovecot-shared")


def _has_mail(path: str) -> bool:
    with suppress(OSError), Place(path).opened() as descriptor:
        return os.read(descriptor, 5) == b"From " and not path.endswith(".eml")
    return False


def _search(mailbox: str, name: str) -> str | None:
    """The slow way, for unusual spellings and empty mboxes: find the folder as training does."""
    from mailfilter.mailboxes.discovery import discover
    from mailfilter.mailboxes.loose import LooseFolder

    with suppress(OSError, MailfilterError):
        for found in discover(Place(mailbox, confined=True)) if os.path.isdir(mailbox) else ():
            folder = found.folder
            if found.name == name and not (found.is_foreign or isinstance(folder, LooseFolder)):
                return None if folder.refusal() else folder.place.path
    return None
