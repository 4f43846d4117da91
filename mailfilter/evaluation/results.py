"""What an experiment finds: tables and charts, apart from any way of showing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Cell = str | int | float | None


class Column(NamedTuple):
    """`format` is for people. JSON and CSV hold the values as they are: a rate is from 0 to 1."""

    key: str
    format: str = ""

    @property
    def heading(self) -> str:
        return self.key.replace("_", " ")

    def show(self, cell: Cell) -> str:
        return "-" if cell is None else format(cell, self.format)


@dataclass(frozen=True)
class Table:
    """`name` is its key in JSON, and the stem of its file."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Lines:
    """A chart of rates, from 0 to 1. Each series is an array of [point, (x, rate)]."""

    name: str
    title: str
    x_label: str
    series: Mapping[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Confusion:
    """A chart of how many messages of each folder were taken for each."""

    name: str
    title: str
    folders: Sequence[str]
    counts: NDArray[np.intp]
    """[true folder, predicted folder]"""

    def shares(self) -> NDArray[np.float64]:
        """The counts as percentages of their true folders."""
        totals = np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        return np.asarray(100 * self.counts / totals)


Chart = Lines | Confusion


@dataclass(frozen=True)
class Results:
    """`tables` hold everything, for programs. `digest` is what is worth a terminal's space."""

    settings: Mapping[str, Any]
    tables: Sequence[Table]
    digest: Sequence[Table]
    charts: Sequence[Chart] = field(default_factory=list)


def share(part: Any, whole: Any) -> float | None:
    """A rate, or None where there is nothing to take it of."""
    return float(part / whole) if whole else None
