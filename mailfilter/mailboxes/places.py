"""Where a message for a named folder is to be stored. No name or symlink leads out of a mailbox."""

import os
import stat
from contextlib import suppress

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.mailbox import INBOX
from mailfilter.mailboxes.names import to_utf7


def folder_path(mailbox: str, name: str) -> str | None:
    """The Maildir directory or the mbox file of an existing folder that can take mail."""
    levels = name.split("/")
    if "\0" in name or any(level in ("", ".", "..") for level in levels):
        return None
    if name == INBOX:
        if _is_maildir(mailbox) or os.path.isfile(mailbox):
            return mailbox
    elif name.isprintable():
        for form in dict.fromkeys((to_utf7(name), name)):
            if "." not in form and _is_folder(mailbox, ["." + form.replace("/", ".")]):
                return f"{mailbox}/.{form.replace('/', '.')}"
            if not form.startswith(".") and _is_folder(mailbox, form.split("/")):
                return f"{mailbox}/{form}"
    return _search(mailbox, name)


def _is_directory(path: str) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except (OSError, ValueError):
        return False


def _is_maildir(path: str) -> bool:
    return _is_directory(f"{path}/cur") or (
        _is_directory(f"{path}/new") and _is_directory(f"{path}/tmp")
    )


def _is_folder(path: str, levels: list[str]) -> bool:
    for level in levels:
        if not _is_directory(path := f"{path}/{level}"):
            return False
    return _is_maildir(path) and not os.access(f"{path}/dovecot-shared", os.F_OK)


def _search(mailbox: str, name: str) -> str | None:
    """The slow way, for mboxes and unusual spellings: find the folder as training does."""
    from mailfilter.mailboxes.discovery import discover
    from mailfilter.mailboxes.files import Place
    from mailfilter.mailboxes.loose import LooseFolder

    with suppress(OSError, MailfilterError):
        for found in discover(Place(mailbox, confined=True)) if os.path.isdir(mailbox) else ():
            folder = found.folder
            if found.name == name and not (found.is_foreign or isinstance(folder, LooseFolder)):
                return None if folder.refusal() else folder.place.path
    return None
