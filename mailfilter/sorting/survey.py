"""A whole mailbox as records, read on all cores where the cache does not have them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.registry import needs_text
from mailfilter.mailboxes.mailbox import DATED, DELETED, Entry, Folder, Mailbox, Role
from mailfilter.message.document import ANALYSED_BYTES, Document
from mailfilter.message.files import read_stored
from mailfilter.parallel import cores, parallel_map
from mailfilter.progress import shown
from mailfilter.sorting import cache
from mailfilter.sorting.cache import SIGHTINGS, Cache
from mailfilter.sorting.identity import digest
from mailfilter.sorting.records import Records, join, records_of
from mailfilter.sorting.teaching import DAY, PLACES, arrival_times

_CHUNK = 64
_REMOTE_CHUNK = 500  # A server's round trips cost more than our processor's caches save.
_PATIENCE = 20  # Seconds for a chunk, or for one message that is being tried alone.
_REMOTE_PATIENCE = 900


@dataclass(frozen=True)
class Survey:
    """A row for each message, oldest first. Spam that has expired is shown in Junk still."""

    folders: list[Folder]
    places: NDArray[Any]
    records: Records
    sightings: NDArray[Any]
    entries: list[Entry | None]
    read: int
    """How many messages were not in the cache."""


class _Chunk(NamedTuple):
    folder: Folder
    rows: list[int]


def survey(
    mailbox: Mailbox,
    recipe: Recipe,
    known: Cache | None = None,
    *,
    now: float = 0,
    remember_days: float = 0,
    subject_tag: str | None = None,
    progress: bool = False,
) -> Survey:
    """Look at every folder that can teach anything."""
    known = known or cache.empty()
    folders = [folder for folder in mailbox.folders() if folder.role is not Role.IGNORED]
    entries, places, keys = _listing(mailbox, folders)
    index = dict(zip(known.sightings["key"].tolist(), range(len(known.sightings)), strict=True))
    sources = np.array([index.get(key, -1) for key in keys.tolist()], np.intp)
    size = _REMOTE_CHUNK if mailbox.max_readers else _CHUNK
    chunks = []
    for number, folder in enumerate(folders):
        rows = np.flatnonzero((places["folder"] == number) & (sources < 0)).tolist()
        chunks += [_Chunk(folder, rows[at : at + size]) for at in range(0, len(rows), size)]
    parts, fresh = [known.records], []
    results = _read(mailbox, entries, chunks, recipe, subject_tag)
    for rows, part in shown(results, len(chunks), "reading") if progress else results:
        fresh += rows
        parts.append(part)
    sources[fresh] = len(known.records) + np.arange(len(fresh))
    everything = join(parts)

    found = np.flatnonzero(sources >= 0)
    places, sources = places[found], sources[found]
    sightings = np.zeros(len(found), SIGHTINGS)
    sightings["key"] = keys[found]
    roles = np.array([folder.role for folder in folders], object)[places["folder"]]
    sightings["gone"][roles == Role.JUNK] = np.inf
    kept = everything.facts["content"][sources[roles != Role.TRASH]]
    expired, gone = _expired(known, kept, now, remember_days)
    if len(expired) and not any(folder.role is Role.JUNK for folder in folders):
        expired = expired[:0]
    remembered = known.sightings[expired]
    remembered["gone"] = gone[expired]
    former = np.zeros(len(expired), PLACES)
    former["folder"] = next((n for n, f in enumerate(folders) if f.role is Role.JUNK), 0)
    for name in ("flags", "arrived"):
        sightings[name], former[name] = places[name], remembered[name]

    places, sources = np.append(places, former), np.append(sources, expired)
    order = _order(everything.facts[sources], places)
    listed = [*(entries[row] for row in found.tolist()), *[None] * len(expired)]
    return Survey(
        folders,
        places[order],
        everything.take(sources[order]),
        np.append(sightings, remembered)[order],
        [listed[row] for row in order.tolist()],
        len(fresh),
    )


def _listing(
    mailbox: Mailbox, folders: Sequence[Folder]
) -> tuple[list[Entry], NDArray[Any], NDArray[np.uint64]]:
    entries: list[Entry] = []
    numbers, keys = [], []
    for number, folder in enumerate(folders):
        listed = [entry for entry in mailbox.entries(folder) if not entry.flags & DELETED]
        entries += listed
        numbers += [number] * len(listed)
        # Sent mail has more facts recorded, so it cannot share a record with a copy elsewhere.
        mark = "sent " if folder.role is Role.SENT else ""
        keys += [digest((mark + entry.key).encode(errors="surrogatepass")) for entry in listed]
    places = np.zeros(len(entries), PLACES)
    places["folder"] = numbers
    places["flags"] = [entry.flags for entry in entries]
    places["arrived"] = [entry.arrived for entry in entries]
    return entries, places, np.array(keys, np.uint64)


def _read(
    mailbox: Mailbox,
    entries: Sequence[Entry],
    chunks: Sequence[_Chunk],
    recipe: Recipe,
    subject_tag: str | None,
) -> Iterator[tuple[list[int], Records]]:
    """For each chunk, the rows that could be read and their records."""
    tag = (subject_tag or "").encode()

    def untagged(document: Document) -> Document:
        return document._replace(subject=document.subject.removeprefix(tag))

    def read(chunk: _Chunk) -> tuple[list[int], Records]:
        raws = mailbox.read(chunk.folder, [entries[row] for row in chunk.rows], ANALYSED_BYTES)
        found = [pair for pair in zip(chunk.rows, raws, strict=True) if pair[1] is not None]
        documents = [read_stored(entries[row].place, raw or b"") for row, raw in found]
        return [row for row, _ in found], records_of(
            list(map(untagged, documents)) if tag else documents,
            recipe,
            sent=chunk.folder.role is Role.SENT,
            keep_text=needs_text(recipe),
        )

    def run(some: Sequence[_Chunk]) -> Iterator[tuple[list[int], Records]]:
        patience = _REMOTE_PATIENCE if mailbox.max_readers else _PATIENCE
        workers = min(cores(), mailbox.max_readers or cores())
        return parallel_map(read, some, rescue=rescue, timeout=patience, workers=workers)

    def rescue(chunk: _Chunk) -> tuple[list[int], Records]:
        """A message has crashed or hung a parser. It is passed over, and the others are not."""
        if len(chunk.rows) == 1:
            return [], join([])
        singles = list(run([_Chunk(chunk.folder, [row]) for row in chunk.rows]))
        return [row for rows, _ in singles for row in rows], join([part for _, part in singles])

    return run(chunks)


def _expired(
    known: Cache, kept: NDArray[np.uint64], now: float, days: float
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The cache's rows of spam that is to be remembered, and when each row was first missed."""
    gone = np.minimum(known.sightings["gone"], now)
    recent = (gone > 0) & (now - gone < days * DAY)
    return np.flatnonzero(recent & ~np.isin(known.records.facts["content"], kept)), gone


def _order(facts: NDArray[Any], places: NDArray[Any]) -> NDArray[np.intp]:
    """Of arrival. Ties go by content, so the order owes nothing to the format or the cache."""
    arrived = places["arrived"]
    numbered = bool(((arrived > 0) & (arrived < DATED)).all())
    times = arrived if numbered else arrival_times(facts, places)
    return np.lexsort((places["folder"], facts["content"], times))
