"""Each message's record, kept between trainings so that only new mail is read.

The cache also remembers spam that has left Junk without turning up anywhere else. It holds hashes,
not text. One that is damaged or was made with other settings is simply built again.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter import arrayfile
from mailfilter.classifiers.scorer import Batch
from mailfilter.features.counts import Counts
from mailfilter.sorting.records import FACTS, Records, join

KIND, VERSION = "cache", 1

SIGHTINGS = np.dtype([("key", "<u8"), ("flags", "<i8"), ("arrived", "<f8"), ("gone", "<f8")])
"""`key` stands for an `Entry.key`. For spam, `gone` is when it was first missed, or infinity while
it is in Junk. For other mail it is 0."""


@dataclass(frozen=True)
class Cache:
    """A sighting for each record."""

    sightings: NDArray[Any]
    records: Records
    fault: str | None = None
    """Why the file could not be used."""

    def save(self, path: Path, reading: str) -> None:
        """`reading` stands for all that the records depend on besides the messages."""
        counts = self.records.batch.counts
        arrays: arrayfile.Arrays = {
            "sightings": self.sightings.view(np.uint8),
            "facts": self.records.facts.view(np.uint8),
            "sizes": counts.sizes,
            "ids": counts.ids,
            "times": counts.times,
        }
        arrayfile.write(path, KIND, VERSION, {"reading": reading}, arrays)


def empty(fault: str | None = None) -> Cache:
    """A cache of no messages."""
    return Cache(np.zeros(0, SIGHTINGS), join([]), fault)


def load(path: Path, reading: str) -> Cache:
    """The cache at `path`, or an empty one."""
    try:
        with suppress(FileNotFoundError):
            meta, arrays = arrayfile.read(path, KIND, VERSION)
            if meta["reading"] == reading:
                counts = Counts(arrays["sizes"], arrays["ids"], arrays["times"])
                records = Records(arrays["facts"].view(FACTS), Batch(counts))
                return Cache(arrays["sightings"].view(SIGHTINGS), records)
    except arrayfile.UnreadableFile as error:
        return empty(str(error))
    return empty()
