"""Which of a directory's files are messages, which are mboxes, and which are not mail."""

import os
import re
from enum import Enum, auto

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.files import Place, read_start, unless_gone
from mailfilter.mailboxes.loose import SEQUENCES
from mailfilter.mailboxes.mbox_format import has_several, is_cr_mbox, is_mbox
from mailfilter.mailboxes.names import natural_order

_DOCUMENTS = (".eml", ".txt", ".html", ".htm", ".xml")
MESSAGE_SUFFIXES = (*_DOCUMENTS, *map(str.upper, _DOCUMENTS))
_MBOX_SUFFIX = re.compile(r"(?:\.mbox|\.mbx|^mbox)(?:\.(?:gz|bz2|xz|zst))?$")
_NOT_MAIL = re.compile(
    r"[.,#].*|.*(?:~|\.(?:msf|lock|dat|json|sqlite|db|ini|log|plist|sieve|svbin))|filterlog\.html"
    r"|junklog\.html|table_of_contents|maildirsize|maildirfolder"
    r"|dovecot(?:\.(?:list\.)?index|-uidlist|-keywords|-uidvalidity|-acl).*",
    re.DOTALL,
)
_NUMBERED = re.compile(r"(?!(?:19|20)\d\d(?:[-._]?\d\d)?$)\d+(?:\.\S*)?")  # But not as a year is.
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?[!-9;-~]+:")
_SAMPLE = 24  # Of more files than this, a sample with no real mbox in it speaks for all.
_SNIFFED_BYTES = 1 << 18


class _Content(Enum):
    SEVERAL = auto()  # An mbox beyond doubt.
    ONE = auto()  # An mbox with one message, or a message that has kept its `From ` line.
    EMPTY = auto()
    HEADERS = auto()
    TEXT = auto()
    OTHER = auto()


def _sniff(file: Place) -> _Content:
    with unless_gone(), file.opened() as descriptor:
        try:
            start = read_start(descriptor, file.path, _SNIFFED_BYTES)
        except MailfilterError:  # Reading it as what its name says will report the damage.
            return _Content.ONE
        if is_cr_mbox(start):  # Reading it will say what is wrong.
            start = start.replace(b"\r", b"\n")
        if is_mbox(start):
            several = len(start) == _SNIFFED_BYTES or has_several(start)
            return _Content.SEVERAL if several else _Content.ONE
        if not start.strip():
            return _Content.EMPTY
        if _HEADER.match(start):
            return _Content.HEADERS
        if b"\0" not in start:
            return _Content.TEXT
    return _Content.OTHER


def sort_files(directory: Place, names: list[str]) -> tuple[list[str], list[str]]:
    """The names of a directory's messages and of its mboxes, each in order."""
    if SEQUENCES in names:
        return natural_order([name for name in names if name.isdecimal()]), []
    messages: list[str] = []
    rest: list[str] = []
    for name in names:
        if name[0].isdigit() and name.endswith(".eml"):  # The commonest case, spared the pattern.
            messages.append(name)
        elif not _NOT_MAIL.fullmatch(name):
            (messages if name.endswith(MESSAGE_SUFFIXES) else rest).append(name)
    indexed = {name[:-4] for name in names if name.endswith(".msf")} if rest else set()
    mboxes = {name for name in rest if name in indexed or _MBOX_SUFFIX.search(name)}
    rest = sorted(set(rest) - mboxes)
    if len(rest) > _SAMPLE and not mboxes:
        sample = {name: _sniff(directory.below(name)) for name in rest[:: len(rest) // _SAMPLE]}
        if not any(_is_surely_mbox(*item) for item in sample.items()) and not (
            {_Content.OTHER, _Content.EMPTY} & set(sample.values()) and messages
        ):
            return natural_order(messages + rest), []
    contents = {name: _sniff(directory.below(name)) for name in rest}
    like_mbox = {
        name
        for name, content in contents.items()
        if content in (_Content.SEVERAL, _Content.ONE, _Content.EMPTY)
    }
    with_headers = [name for name, content in contents.items() if content is _Content.HEADERS]
    numbered = {name for name in like_mbox if _NUMBERED.fullmatch(name)}
    against = len(numbered) + len(with_headers) + sum(name.endswith(".eml") for name in messages)
    if len(mboxes | like_mbox - numbered) > against:
        mboxes |= like_mbox
        messages = [name for name in messages if name.lower().endswith(".eml")] + with_headers
    else:
        mboxes |= {name for name in like_mbox if _is_surely_mbox(name, contents[name])}
        # Plain text is a document where all the files are such, and otherwise somebody's notes.
        only_text = not (messages or with_headers or like_mbox)
        messages += with_headers + [
            name
            for name, content in contents.items()
            if (name in like_mbox - mboxes and (content is not _Content.EMPTY or name in numbered))
            or (content is _Content.TEXT and (only_text or _NUMBERED.fullmatch(name)))
        ]
    return natural_order(messages), sorted(mboxes)


def _is_surely_mbox(name: str, content: _Content) -> bool:
    return content is _Content.SEVERAL and not _NUMBERED.fullmatch(name)


def mbox_stem(name: str) -> str:
    """An mbox's name as a folder's: `Work.mbox.gz` is `Work`, and Apple Mail's `mbox` is ``."""
    stem, suffix = os.path.splitext(name)
    return _MBOX_SUFFIX.sub("", stem if suffix in (".gz", ".bz2", ".xz", ".zst") else name)
