"""A mailbox, or folders of text files, as labelled examples. Nothing in it is changed."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch, Examples
from mailfilter.errors import MailfilterError
from mailfilter.evaluation.dates import received
from mailfilter.evaluation.progress import shown
from mailfilter.evaluation.texts import read_file
from mailfilter.features.counts import Counts, join
from mailfilter.mailboxes.mailbox import DELETED, Entry, Folder, Mailbox, Role
from mailfilter.mailboxes.roles import role_of
from mailfilter.message.document import ANALYSED_BYTES, Document
from mailfilter.parallel import parallel_map

HAM, SPAM = "Ham", "Spam"
SET_FOLDER = re.compile(r"(?:Data/)?(.+)/(?:Set([0-9]{1,6})|reservoir)")
"""A folder of SpamBayes' tree: its class, and the number of its set."""

_SORTED_INTO = (Role.INBOX, Role.FOLDER, Role.JUNK)
_CHUNK = 200
_PATIENCE = 60.0  # Seconds for a chunk, which takes a fraction of one.


class Class(NamedTuple):
    """What a folder's messages are examples of."""

    name: str
    is_spam: bool


class Message(NamedTuple):
    """Where an example came from."""

    folder: Folder
    entry: Entry
    received: float | None
    """Only if dates were asked for, and it has one."""


@dataclass(frozen=True)
class Corpus:
    """`messages` has one for each example."""

    examples: Examples
    messages: Sequence[Message]
    spam: int | None
    """The class of spam."""

    def take(self, chosen: NDArray[np.intp]) -> "Corpus":
        """The given examples, in the given order."""
        messages = [self.messages[index] for index in chosen.tolist()]
        return Corpus(self.examples.take(chosen), messages, self.spam)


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


class _Chunk(NamedTuple):
    counts: Counts
    documents: list[Document]
    found: list[tuple[int, bytes | None, float | None]]
    """For each message that was still there: its place in the task, its identity and its time."""


def _identity(document: Document) -> bytes | None:
    """What two copies of a message share. A text file is always an example of its own."""
    if not document.named:
        return None
    parts = (document.named.get(b"date", b""), document.thread, document.subject, document.text)
    return hashlib.blake2b(b"\0".join(parts), digest_size=16).digest()


def read(
    mailbox: Mailbox,
    classes: Mapping[Folder, Class],
    recipe: Recipe,
    *,
    text: bool = False,
    dates: bool = False,
) -> Corpus:
    """Read these folders, keeping the `text` and finding the `dates` if asked.

    A message is an example once in each class that holds it. Empty classes are left out.
    """

    def read_chunk(task: tuple[Folder, list[Entry]]) -> _Chunk:
        documents, found = [], []
        for place, raw in enumerate(mailbox.read(*task, ANALYSED_BYTES)):
            if raw is not None:
                entry = task[1][place]
                documents.append(document := read_file(entry.place, raw))
                found.append((place, _identity(document), received(raw, entry) if dates else None))
        kept = [document._replace(named=dict(document.named)) for document in documents if text]
        return _Chunk(recipe.count(documents), kept, found)

    def one_by_one(task: tuple[Folder, list[Entry]]) -> _Chunk:
        """One that kills its reader is left out."""
        singles = [(task[0], [entry]) for entry in task[1]]
        nothing = _Chunk(join([]), [], [])
        parts = list(parallel_map(read_chunk, singles, rescue=lambda _: nothing, timeout=_PATIENCE))
        return _Chunk(
            join([part.counts for part in parts]),
            [document for part in parts for document in part.documents],
            [(place, *part.found[0][1:]) for place, part in enumerate(parts) if part.found],
        )

    tasks = []
    for folder in classes:
        entries = [entry for entry in mailbox.entries(folder) if not entry.flags & DELETED]
        tasks += [(folder, entries[at : at + _CHUNK]) for at in range(0, len(entries), _CHUNK)]
    reading = parallel_map(read_chunk, tasks, rescue=one_by_one, timeout=_PATIENCE)
    chunks = list(shown(reading, len(tasks), "reading"))
    messages: list[Message] = []
    firsts: dict[object, int] = {}
    for (folder, entries), chunk in zip(tasks, chunks, strict=True):
        for place, identity, time in chunk.found:
            firsts.setdefault((classes[folder], identity or len(messages)), len(messages))
            messages.append(Message(folder, entries[place], time))
    kinds = sorted({classes[message.folder] for message in messages})
    label_of = {kind: label for label, kind in enumerate(kinds)}
    examples = Examples(
        Batch(join([c.counts for c in chunks]), [d for c in chunks for d in c.documents]),
        np.array([label_of[classes[message.folder]] for message in messages], np.intp),
        np.ones(len(messages), np.float32),
        [kind.name for kind in kinds],
    )
    spam = next((label for kind, label in label_of.items() if kind.is_spam), None)
    return Corpus(examples, messages, spam).take(np.array(list(firsts.values()), np.intp))


def combined(train: Examples, test: Examples) -> Examples:
    """One after the other, with their classes matched by name."""
    classes = sorted({*train.classes, *test.classes})
    labels = [np.searchsorted(classes, part.classes)[part.labels] for part in (train, test)]
    counts = join([train.batch.counts, test.batch.counts])
    batch = Batch(counts, [*train.batch.documents, *test.batch.documents])
    return Examples(batch, np.concatenate(labels), np.append(train.weights, test.weights), classes)
