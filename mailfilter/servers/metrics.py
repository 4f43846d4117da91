"""Numbers that the daemon's processes share, and their text for Prometheus.

They are one table in shared memory. Each process writes only its own row, so there are no locks,
and a worker's successor carries its counts on.
"""

import mmap
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from mailfilter.sorting.verdict import Action

ROWS = 2048
SUPERVISOR = 0

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_OUTCOMES = [
    f'{{server="{server}",status="{status}"}}'
    for server in ("lmtp", "smtp", "milter")
    for status in ("accepted", "deferred", "refused")
]
_FAMILIES = {
    "recipients_total": ("Recipients, by the reply that they got.", _OUTCOMES),
    "verdicts_total": ("Verdicts on accepted mail.", [f'{{action="{a}"}}' for a in Action]),
    "message_bytes_total": ("Bytes of mail received.", [""]),
    "analysis_failures_total": ("Messages that crashed or outlasted the analysis.", [""]),
    "next_hop_failures_total": ("Times that a next hop was down, silent or garbled.", [""]),
    "connections_refused_total": ("Clients turned away.", [""]),
    "worker_restarts_total": ("Workers that died and were replaced.", [""]),
    "reload_failures_total": ("Reloads that kept the old configuration.", [""]),
    "connections": ("Open connections.", [""]),
    "workers": ("Workers that take connections.", [""]),
}
_NAMES = [name + labels for name, (_, series) in _FAMILIES.items() for labels in series]
_NAMES += ["heartbeat", "rows", "seconds"]
_COLUMNS = {name: column for column, name in enumerate(_NAMES)}
_FIRST_BUCKET = len(_NAMES)
_WIDTH = _FIRST_BUCKET + len(_SECONDS) + 1


class Row:
    """One process's numbers, by their names in `_FAMILIES`."""

    def __init__(self, cells: "memoryview[float]") -> None:
        self.cells = cells

    def __getitem__(self, name: str) -> float:
        return self.cells[_COLUMNS[name]]

    def __setitem__(self, name: str, value: float) -> None:
        self.cells[_COLUMNS[name]] = value

    def add(self, name: str, amount: float = 1) -> None:
        """Count something."""
        self.cells[_COLUMNS[name]] += amount

    def observe(self, seconds: float) -> None:
        """Note how long a message took."""
        self.add("seconds", seconds)
        self.cells[_FIRST_BUCKET + bisect_left(_SECONDS, seconds)] += 1


class Metrics:
    """The table. Make it before forking."""

    def __init__(self) -> None:
        self._cells = memoryview(mmap.mmap(-1, ROWS * _WIDTH * 8)).cast("d")

    def row(self, number: int) -> Row:
        """One process's part."""
        return Row(self._cells[number * _WIDTH : (number + 1) * _WIDTH])

    def text(self) -> str:
        """The sums, in Prometheus's text format."""
        rows = [self.row(n).cells for n in range(int(self.row(SUPERVISOR)["rows"]) + 1)]
        return "".join(f"{line}\n" for line in _lines(list(map(sum, zip(*rows, strict=True)))))


def _lines(sums: list[float]) -> Iterator[str]:
    for name, (meaning, series) in _FAMILIES.items():
        yield f"# HELP mailfilter_{name} {meaning}"
        yield f"# TYPE mailfilter_{name} {'counter' if name.endswith('_total') else 'gauge'}"
        for labels in series:
            yield f"mailfilter_{name}{labels} {sums[_COLUMNS[name + labels]]:.0f}"
    name = "mailfilter_message_seconds"
    yield f"# HELP {name} From the end of a message to our reply."
    yield f"# TYPE {name} histogram"
    counts = list(accumulate(sums[_FIRST_BUCKET:]))
    for bound, count in zip((*_SECONDS, "+Inf"), counts, strict=True):
        yield f'{name}_bucket{{le="{bound}"}} {count:.0f}'
    yield f"{name}_sum {sums[_COLUMNS['seconds']]:.6f}"
    yield f"{name}_count {counts[-1]:.0f}"
