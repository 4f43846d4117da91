"""What training keeps of a message: its features and a few facts. None of it is readable text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch
from mailfilter.features import counts
from mailfilter.message.dates import header_time
from mailfilter.message.document import Document
from mailfilter.message.headers import addresses, header_text
from mailfilter.sorting.identity import content_key, digest, message_ids, name_key, sender_of
from mailfilter.sorting.verdict import Action

ACTIONS = {action: code for code, action in enumerate(Action, 1)}
"""In `FACTS["action"]`, where 0 means that we never saw the message."""

_ADDRESSEES = 5  # Those further down a long list are hardly correspondents.
FACTS = np.dtype(
    [
        ("content", "<u8"),
        ("sender", "<u8"),
        ("list", "<u8"),
        ("date", "<f8"),  # 0 if it gives none.
        ("action", "<u8"),
        ("placed", "<u8"),  # The folder in our header.
        ("message_id", "<u8"),  # This and the next are filled only for sent mail.
        ("addressees", "<u8", _ADDRESSEES),
    ]
)
_NOT_SENT = (0, (0,) * _ADDRESSEES)


@dataclass(frozen=True)
class Records:
    """A row for each message."""

    facts: NDArray[Any]
    batch: Batch

    def __len__(self) -> int:
        return len(self.facts)

    def take(self, chosen: NDArray[np.intp]) -> "Records":
        """The given rows, in the given order."""
        return Records(self.facts[chosen], self.batch.take(chosen))


def join(parts: Sequence[Records]) -> Records:
    """One after another."""
    return Records(
        np.concatenate([np.zeros(0, FACTS), *(part.facts for part in parts)]),
        Batch(
            counts.join([part.batch.counts for part in parts if len(part)]),
            [document for part in parts for document in part.batch.documents],
        ),
    )


def records_of(
    documents: Sequence[Document], recipe: Recipe, *, sent: bool = False, keep_text: bool = False
) -> Records:
    """With `keep_text`, the batch holds the documents too, and is not fit for a cache."""
    facts = np.array([_facts(document, sent) for document in documents], FACTS)
    return Records(facts, Batch(recipe.count(documents), documents if keep_text else ()))


def _facts(document: Document, sent: bool) -> tuple[Any, ...]:
    get = document.named.get
    action = placed = 0
    if status := get(b"x-mailfilter-status"):
        name: Any = status.partition(b";")[0].decode(errors="replace")
        action = ACTIONS.get(name, 0)
        folder = header_text(get(b"x-mailfilter-folder", b"").replace(b"\n", b""))
        placed = name_key(folder.decode(errors="replace"))
    return (
        content_key(document),
        name_key(sender_of(document)),
        digest(get(b"list-id", b"")),
        header_time(get(b"date", b"")) or 0,
        action,
        placed,
        *(_sent_facts(document) if sent else _NOT_SENT),
    )


def _sent_facts(document: Document) -> tuple[int, tuple[int, ...]]:
    lists = b",".join(document.named.get(name, b"")[:4096] for name in (b"to", b"cc"))
    keys = (*map(name_key, addresses(lists)), *_NOT_SENT[1])
    return next(iter(message_ids(document, b"message-id")), 0), keys[:_ADDRESSEES]
