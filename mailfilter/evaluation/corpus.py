"""A mailbox, or folders of text files, as labelled examples. Nothing in it is changed."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Examples
from mailfilter.errors import MailfilterError
from mailfilter.features.counts import Field, join
from mailfilter.mailboxes.mailbox import Entry, Folder, Mailbox, Role
from mailfilter.mailboxes.roles import role_of
from mailfilter.message.files import is_mail
from mailfilter.message.headers import cut
from mailfilter.sorting.survey import Survey, survey

HAM, SPAM = "Ham", "Spam"
SET_FOLDER = re.compile(r"(?:Data/)?(.+)/(?:Set([0-9]{1,6})|reservoir)")
"""A folder of SpamBayes' tree: its class, and the number of its set."""

_SORTED_INTO = (Role.INBOX, Role.FOLDER, Role.JUNK)


class Class(NamedTuple):
    """What a folder's messages are examples of."""

    name: str
    is_spam: bool


class Message(NamedTuple):
    """Where an example came from."""

    folder: Folder
    entry: Entry


@dataclass(frozen=True)
class Corpus:
    """`messages` and `facts` have one for each example."""

    examples: Examples
    messages: Sequence[Message]
    facts: NDArray[Any]
    spam: int | None
    """The class of spam."""

    def take(self, chosen: NDArray[np.intp]) -> "Corpus":
        """The given examples, in the given order."""
        messages = [self.messages[index] for index in chosen.tolist()]
        return Corpus(self.examples.take(chosen), messages, self.facts[chosen], self.spam)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip("/")


def classes_of(
    folders: Sequence[Folder], wanted: Sequence[str] = (), spam_only: bool = False
) -> dict[Folder, Class]:
    """The class of each `wanted` folder, or else of each that mail is sorted into.

    All of the junk folders are one class, and so are a class's sets in SpamBayes' tree.
    """
    found = {}
    for folder in folders:
        in_set = SET_FOLDER.fullmatch(folder.name)
        name, role = (in_set[1], role_of(in_set[1])) if in_set else (folder.name, folder.role)
        if _plain(name) in map(_plain, wanted) if wanted else role in _SORTED_INTO:
            found[folder] = Class(name, role is Role.JUNK)
    if spam_only:
        return {folder: Class(SPAM if spam else HAM, spam) for folder, (_, spam) in found.items()}
    junk = next((kind for kind in found.values() if kind.is_spam), None)
    return {folder: junk if junk and kind.is_spam else kind for folder, kind in found.items()}


def check_named(folders: Sequence[Folder], wanted: Sequence[str]) -> None:
    """Raise if one of the `wanted` folders is not there."""
    for name in wanted:
        if not classes_of(folders, [name]):
            names = ", ".join(repr(folder.name) for folder in folders[:30])
            more = ", ..." if len(folders) > 30 else ""
            raise MailfilterError(f"there is no folder {name!r}; the folders are {names}{more}")


class _Chosen:
    """As much of a mailbox as a survey needs: some of its folders, whatever their roles."""

    def __init__(self, mailbox: Mailbox, folders: Sequence[Folder]) -> None:
        self._mailbox, self.max_readers = mailbox, mailbox.max_readers
        self._real = {replace(folder, role=Role.FOLDER): folder for folder in folders}

    def folders(self) -> list[Folder]:
        return list(self._real)

    def entries(self, folder: Folder) -> list[Entry]:
        return self._mailbox.entries(self._real[folder])

    def read(self, folder: Folder, entries: Sequence[Entry], limit: int) -> Iterator[bytes | None]:
        contents = self._mailbox.read(self._real[folder], entries, limit)
        for entry, raw in zip(entries, contents, strict=True):
            # Whatever a text file is called, a first line such as `Note: ...` is no header.
            is_text = raw and not is_mail(entry.place, raw) and cut(raw)[0]
            yield b"\n" + raw if raw and is_text else raw


def messages_of(found: Survey) -> list[Message]:
    """Where each row came from, for a survey that was made without a cache."""
    pairs = zip(found.places["folder"].tolist(), found.entries, strict=True)
    return [Message(found.folders[folder], entry) for folder, entry in pairs if entry]


def reread(
    mailbox: Mailbox, messages: Sequence[Message], chosen: Sequence[int], limit: int | None
) -> Iterator[tuple[int, bytes]]:
    """The place and the first `limit` bytes of each chosen message that is still there."""
    by_folder: dict[Folder, list[int]] = {}
    for place in chosen:
        by_folder.setdefault(messages[place].folder, []).append(place)
    for folder, places in by_folder.items():
        contents = mailbox.read(folder, [messages[place].entry for place in places], limit)
        yield from ((at, raw) for at, raw in zip(places, contents, strict=True) if raw is not None)


def read(
    mailbox: Mailbox, classes: Mapping[Folder, Class], recipe: Recipe, *, text: bool = False
) -> Corpus:
    """Read these folders, oldest first, and keep the documents if their `text` is needed.

    A message is an example once in each class that holds it. Empty classes are left out.
    """
    chosen = _Chosen(mailbox, list(classes))
    reading = replace(recipe.reading(), learner="maxent" if text else "svm")
    found = survey(cast(Mailbox, chosen), reading, progress=True)
    messages = messages_of(replace(found, folders=list(classes)))
    kinds = sorted({classes[message.folder] for message in messages})
    label_of = {kind: label for label, kind in enumerate(kinds)}
    labels = np.array([label_of[classes[message.folder]] for message in messages], np.intp)
    batch, facts = found.records.batch, found.records.facts
    examples = Examples(batch, labels, np.ones(len(labels), np.float32), [k.name for k in kinds])
    spam = next((label for kind, label in label_of.items() if kind.is_spam), None)
    # A text file has no identity but its place, so a corpus keeps the size that it is known by.
    has_headers = batch.counts.sizes[:, Field.SUBJECT :].any(axis=1) | (not recipe.headers)
    places = np.where(has_headers, -1, np.arange(len(labels)))
    keys = np.column_stack((facts["content"].astype(np.int64), labels, places))
    firsts = np.sort(np.unique(keys, axis=0, return_index=True)[1])
    return Corpus(examples, messages, facts, spam).take(firsts)


def combined(train: Examples, test: Examples) -> Examples:
    """One after the other, with their classes matched by name."""
    classes = sorted({*train.classes, *test.classes})
    labels = [np.searchsorted(classes, part.classes)[part.labels] for part in (train, test)]
    counts = join([train.batch.counts, test.batch.counts])
    batch = Batch(counts, [*train.batch.documents, *test.batch.documents])
    return Examples(batch, np.concatenate(labels), np.append(train.weights, test.weights), classes)
