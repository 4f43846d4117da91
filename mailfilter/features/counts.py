"""Documents as counts of hashed words, field by field.

A whole batch is tokenised, hashed and counted at once. The result holds no readable text.
"""

import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.features.tokens import PADDING, Offsets, alphabet, fold, hashes, words
from mailfilter.message.document import Document

VERSION = 1
"""Goes up whenever a message would get other features, which outdates models and caches."""

ID_BITS = 21
BATCH = 256
"""The most documents whose number, with a field and an id, fits into 32 bits for sorting."""


class Field(IntEnum):
    """Each is weighted on its own. Words of the body never share an id with those of a header."""

    LEAD = 0  # The first words of the text. They have the same ids as the rest of it.
    TEXT = 1
    STRUCTURE = 2
    SUBJECT = 3
    HEADERS = 4
    SENDER = 5
    RECIPIENTS = 6
    THREAD = 7


FIELDS = len(Field)
BODY = (Field.LEAD, Field.TEXT, Field.STRUCTURE)
LEAD_WORDS = 50

_WORDS = alphabet()
_ADDRESSES = alphabet(string.digits + "@._-$%=+")
# The attributes of a document that are read, with the field and the alphabet of each.
_SOURCES = (
    ("text", Field.TEXT, _WORDS),
    ("structure", Field.STRUCTURE, _ADDRESSES),
    ("subject", Field.SUBJECT, _WORDS),
    ("headers", Field.HEADERS, _WORDS),
    ("sender", Field.SENDER, _ADDRESSES),
    ("recipients", Field.RECIPIENTS, _ADDRESSES),
    ("thread", Field.THREAD, _ADDRESSES),
)
_FIELD_OF = np.array([field for _, field, _ in _SOURCES], np.uint32)
_SALTS = _FIELD_OF * np.uint32(0x9E3779B1) >> np.uint32(32 - ID_BITS)
# For each source of each document: what is XORed into its words' hashes to make sort keys.
_MARKS = (np.arange(BATCH, dtype=np.uint32)[:, None] * FIELDS + _FIELD_OF) << ID_BITS | _SALTS
_SEGMENT_KEYS = np.arange(BATCH * FIELDS, dtype=np.uint32) << ID_BITS


@dataclass(frozen=True, slots=True)
class Counts:
    """A sparse matrix with a row for each field of each document."""

    sizes: NDArray[np.int32]
    """[document, field]: how many distinct words it has."""
    ids: NDArray[np.int32]
    """Those words' ids, one row after another."""
    times: NDArray[np.uint8]
    """How often each occurs, up to 255."""

    def __len__(self) -> int:
        return len(self.sizes)

    def bounds(self) -> Offsets:
        """Where in `ids` each document starts, and the last one ends."""
        return offsets(self.sizes.sum(axis=1))

    def take(self, documents: NDArray[Any] | Sequence[int]) -> "Counts":
        """The given documents, in the given order."""
        if len(documents) == 1:  # The usual case in a daemon with many users.
            sizes = self.sizes[documents[0] : documents[0] + 1]
            start = int(self.sizes[: documents[0]].sum())
            words = slice(start, start + sum(sizes[0].tolist()))
            return Counts(sizes, self.ids[words], self.times[words])
        chosen = np.asarray(documents, np.intp)
        if not len(chosen):
            return Counts(self.sizes[:0], self.ids[:0], self.times[:0])
        # Neighbours are copied as one piece.
        breaks = np.flatnonzero(np.diff(chosen) != 1)
        bounds = self.bounds()
        starts = bounds[chosen[np.append(0, breaks + 1)]].tolist()
        ends = bounds[chosen[np.append(breaks, -1)] + 1].tolist()
        pieces = list(map(slice, starts, ends))
        return Counts(
            self.sizes[chosen],
            _joined([self.ids[piece] for piece in pieces]),
            _joined([self.times[piece] for piece in pieces]),
        )

    def only(self, fields: Sequence[Field]) -> "Counts":
        """The same documents with their other fields empty."""
        kept = np.isin(np.arange(FIELDS), fields)
        entries = np.repeat(np.tile(kept, len(self)), self.sizes.ravel())
        return Counts(self.sizes * kept, self.ids[entries], self.times[entries])

    def matrix(self, values: NDArray[Any] | None = None) -> Any:
        """SciPy's CSR matrix of [document, id], holding `values` or else the counts.

        A word of the lead that comes again later has two entries, which `sum_duplicates` joins.
        """
        from scipy.sparse import csr_array  # Never needed to judge a message.

        data = self.times.astype(np.float32) if values is None else values
        return csr_array(
            (data, self.ids, self.bounds().astype(np.int32)), (len(self), 1 << ID_BITS)
        )


def offsets(sizes: NDArray[Any]) -> Offsets:
    """Where each of several pieces starts when they are joined, and where the last ends."""
    result = np.zeros(len(sizes) + 1, np.intp)
    sizes.cumsum(out=result[1:])
    return result


def _joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def join(parts: Sequence[Counts]) -> Counts:
    """One after another."""
    if not parts:
        return Counts(np.zeros((0, FIELDS), np.int32), np.zeros(0, np.int32), np.zeros(0, np.uint8))
    return Counts(
        _joined([part.sizes for part in parts]),
        _joined([part.ids for part in parts]),
        _joined([part.times for part in parts]),
    )


def count(documents: Sequence[Document], split_unspaced: bool = True) -> Counts:
    """Count the words. Without `split_unspaced`, Chinese must have spaces between its words."""
    batches = range(0, len(documents), BATCH)
    return join([_count(documents[at : at + BATCH], split_unspaced) for at in batches])


def spellings(document: Document, split_unspaced: bool = True) -> Iterator[tuple[int, Field, str]]:
    """The id, the field and the text of each word, in order."""
    text, starts, ends, keys = _keys([document], split_unspaced)
    for start, end, key in zip(starts.tolist(), ends.tolist(), keys.tolist(), strict=True):
        field, feature = divmod(key, 1 << ID_BITS)
        yield feature, Field(field), text[start:end].decode(errors="replace")


def _keys(
    documents: Sequence[Document], split_unspaced: bool
) -> tuple[bytes, Offsets, Offsets, NDArray[np.uint32]]:
    """All the text, and each word's start, end and key: its document, field and id, as bits."""
    pieces = [
        (value if (value := getattr(document, name)).isascii() else fold(value)).translate(letters)
        for document in documents
        for name, _, letters in _SOURCES
    ]
    text = b"\0".join([b"", *pieces, PADDING])
    buffer, starts, ends = words(text, split_unspaced)
    first = starts.searchsorted(offsets(np.array([len(piece) + 1 for piece in pieces])))
    sizes = first[1:] - first[:-1]
    # The text is split in two: its marks and sizes go in twice.
    marks = np.empty((len(documents), FIELDS), np.uint32)
    marks[:, 1:] = _MARKS[: len(documents)]
    marks[:, 0] = marks[:, 1] - (1 << ID_BITS)
    runs = np.empty((len(documents), FIELDS), np.intp)
    runs[:, 1:] = sizes.reshape(len(documents), -1)
    runs[:, 0] = np.minimum(runs[:, 1], LEAD_WORDS)
    runs[:, 1] -= runs[:, 0]
    keys = (hashes(buffer, starts, ends) >> np.uint64(64 - ID_BITS)).astype(np.uint32)
    keys ^= marks.ravel().repeat(runs.ravel())
    return text, starts, ends, keys


def _count(documents: Sequence[Document], split_unspaced: bool) -> Counts:
    keys = _keys(documents, split_unspaced)[3]
    keys.sort()
    is_first = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:-1])
    firsts = is_first.nonzero()[0]
    distinct = keys[firsts[:-1]]
    edges = np.append(
        distinct.searchsorted(_SEGMENT_KEYS[: len(documents) * FIELDS]), len(distinct)
    )
    distinct &= np.uint32((1 << ID_BITS) - 1)
    return Counts(
        (edges[1:] - edges[:-1]).astype(np.int32).reshape(-1, FIELDS),
        distinct.view(np.int32),
        np.minimum(firsts[1:] - firsts[:-1], 255).astype(np.uint8),
    )
