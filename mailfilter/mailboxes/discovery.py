"""Finding a mailbox's folders, whatever their format and layout.

The walk only lists directories, and stays out of a Maildir's `cur` and `new`, so it is cheap.
Files are looked into only when the folders themselves are wanted.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.files import Place
from mailfilter.mailboxes.loose import SEQUENCES, LooseFolder
from mailfilter.mailboxes.maildir import MaildirFolder
from mailfilter.mailboxes.mbox import MboxFolder
from mailfilter.mailboxes.names import joined, shown
from mailfilter.mailboxes.sniffing import mbox_stem, sort_files
from mailfilter.mailboxes.stored import StoredFolder

MAX_DEPTH = 100

_MAILDIR_PARTS = {"cur", "new", "tmp"}
_NOT_FOLDERS = ("lost+found", "__MACOSX", ".mozmsgs", ".wdseml")
_HOLDERS = (".sbd", ".directory")  # Thunderbird and KMail keep a folder's children in these.
_FOREIGN_MARKS = {"dovecot-virtual", "dovecot-shared"}


class Directory(NamedTuple):
    """One directory of a mailbox."""

    place: Place
    path: str
    levels: list[str]
    """The name that it has as a folder."""
    files: list[str]
    links: set[str]
    """Those of its files and directories that are symlinks."""
    is_maildir: bool
    is_leaf: bool
    is_foreign: bool
    """Symlinked, shared or virtual."""
    maildirs_only: bool
    """Below a Maildir, any other directory is some program's own."""


class Found(NamedTuple):
    """One folder of a mailbox."""

    name: str
    folder: StoredFolder
    is_foreign: bool


def walk(root: Place) -> list[Directory]:
    """Every directory that is a folder or may hold some, parents first."""
    found: list[Directory] = []
    _visit(root, root.root, [], found, is_link=False, maildirs_only=False)
    return found


def _visit(
    place: Place,
    path: str,
    levels: list[str],
    found: list[Directory],
    *,
    is_link: bool,
    maildirs_only: bool,
) -> None:
    if len(place.levels) > MAX_DEPTH:
        raise MailfilterError(f"{place.root} has folders more than {MAX_DEPTH} levels deep")
    if is_link and place.confined:
        found.append(Directory(place, path, levels, [], set(), False, True, True, False))
        return
    try:
        files, children, links = _list(path)
    except (FileNotFoundError, NotADirectoryError):
        if not place.levels:
            raise
        return
    if place.confined and links:
        files = [name for name in files if name not in links]
    is_maildir = "cur" in children or (
        "new" in children
        and ("tmp" in children or all(name == "new" or name[0] == "." for name in children))
    )
    if is_maildir:
        children = [name for name in children if name not in _MAILDIR_PARTS]
    is_dotted = is_maildir_plus(place)
    if is_dotted and not is_maildir:
        return
    is_foreign = is_link or (bool(levels) and not _FOREIGN_MARKS.isdisjoint(files))
    is_leaf = all(name[0] == "." for name in children)
    found.append(
        Directory(place, path, levels, files, links, is_maildir, is_leaf, is_foreign, maildirs_only)
    )
    if is_link or is_dotted:
        return
    for name in sorted(children):
        if not name.endswith(_NOT_FOLDERS):
            _visit(
                place.below(name),
                f"{path}/{name}",
                levels + _levels_of(name),
                found,
                is_link=name in links,
                maildirs_only=maildirs_only or is_maildir,
            )


def is_maildir_plus(place: Place) -> bool:
    """Whether a directory is named as a Maildir++ folder is, which has no folders within it."""
    name = place.levels[-1] if place.levels else ""
    return name.startswith(".") and not name.endswith(_HOLDERS)


def _list(path: str) -> tuple[list[str], list[str], set[str]]:
    files, children, links = [], [], set()
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                files.append(entry.name)
            elif entry.is_dir(follow_symlinks=False):
                children.append(entry.name)
            elif entry.is_symlink():
                links.add(entry.name)
                if os.path.isdir(entry):
                    children.append(entry.name)
                elif os.path.isfile(entry):
                    files.append(entry.name)
    return files, children, links


def _levels_of(name: str) -> list[str]:
    if name.endswith((*_HOLDERS, ".mbox")):
        return [shown(name.rpartition(".")[0].removeprefix(".")) or name]
    if name[0] == ".":  # Maildir++.
        return [shown(level) for level in name.split(".") if level] or [name]
    return [shown(name)]


def discover(root: Place, *, documents: bool = False) -> list[Found]:
    """The folders at or below a path. A lone mbox is an INBOX.

    A text file that lies beside folders is taken for a README, unless `documents` are wanted.
    """
    if not os.path.isdir(root.root):
        return [Found(joined([]), MboxFolder(root), False)]
    directories = walk(root)
    has_maildirs = any(directory.is_maildir for directory in directories)
    return [
        found
        for directory in directories
        for found in _folders_in(directory, has_maildirs, documents)
    ]


def _folders_in(directory: Directory, has_maildirs: bool, documents: bool) -> Iterator[Found]:
    place, levels, is_foreign = directory.place, directory.levels, directory.is_foreign
    if directory.is_maildir:
        yield Found(joined(levels), MaildirFolder(place), is_foreign)
        return
    if directory.maildirs_only:
        return
    messages, mboxes = sort_files(place, directory.files)
    for name in mboxes:
        stem = mbox_stem(name)
        own = [*levels, shown(stem)] if stem else levels
        yield Found(
            joined(own), MboxFolder(place.below(name)), is_foreign or name in directory.links
        )
    if has_maildirs or not (levels or directory.is_leaf or documents):
        messages = [name for name in messages if name[0].isdigit() or name.endswith(".eml")]
    is_mh = SEQUENCES in directory.files
    could_hold_mail = bool(levels) and not (mboxes or directory.path.endswith(_HOLDERS))
    if messages or (
        could_hold_mail and (is_foreign or not has_maildirs) and (directory.is_leaf or is_mh)
    ):
        yield Found(joined(levels), LooseFolder(place, messages, is_mh), is_foreign)
