"""Counts as SciPy matrices for training, with a column for each word that occurs."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mailfilter.features.counts import FIELDS, ID_BITS, Counts
from mailfilter.features.weighting import Weighting, rarity
from mailfilter.parallel import cores

_CHUNK = 400  # Documents, whose arrays fit into a core's cache.


class WordMatrix:
    """Rarity is measured in the documents marked as `typical`, and only if words may be `rare`."""

    def __init__(
        self, counts: Counts, weighting: Weighting, rare: bool, typical: NDArray[np.bool_]
    ) -> None:
        self.weighting = weighting
        bounds = counts.bounds().astype(np.int32)
        ones = np.ones(len(counts.ids), np.float32)
        by_id = csr_array((ones, counts.ids, bounds), (len(counts), 1 << ID_BITS)).T
        values, columns = np.empty_like(ones), np.empty(len(ones), np.int32)
        with ThreadPoolExecutor(cores()) as threads:  # NumPy and SciPy release the GIL.
            among, others = threads.map(by_id.dot, np.array([typical, ~typical], np.float32))
            self.ids = np.flatnonzero(among + others)
            """[column]"""
            self.frequencies, self.others = among[self.ids], others[self.ids]
            """[column]: in how many fields of the typical documents, and of the others, it is."""
            documents = int(typical.sum()) if rare else 0
            self.rarities = rarity(self.frequencies, documents)
            self.unknown_rarity = float(rarity(0, documents))
            column_of = np.zeros(1 << ID_BITS, np.int32)
            column_of[self.ids] = np.arange(len(self.ids))

            def fill(chunk: tuple[int, int]) -> tuple[NDArray[np.intp], NDArray[np.int8]]:
                entries = slice(bounds[chunk[0]], bounds[chunk[1]])
                part = Counts(
                    counts.sizes[slice(*chunk)], counts.ids[entries], counts.times[entries]
                )
                columns[entries] = found = column_of.take(part.ids).astype(np.intp)
                values[entries] = weighting.values(part, self.rarities.take(found))
                fields = np.tile(np.arange(FIELDS, dtype=np.int8), len(part))
                return found, fields.repeat(part.sizes.ravel())

            self.fields = np.zeros(len(self.ids), np.int8)
            """[column]: the field in which it was last seen."""
            chunks = pairwise([*range(0, len(counts), _CHUNK), len(counts)])
            for found, fields in threads.map(fill, chunks):
                self.fields[found] = fields
        shape = (len(counts), len(self.ids))
        self.values = csr_array((values, columns, bounds), shape)
        self.presence = csr_array((ones, columns, bounds), shape)

    def columns_of(self, ids: NDArray[np.int32]) -> NDArray[np.intp]:
        """For those of the ids that occur."""
        places = self.ids.searchsorted(ids)
        inside = places < len(self.ids)
        columns: NDArray[np.intp] = places[inside][self.ids[places[inside]] == ids[inside]]
        return columns
