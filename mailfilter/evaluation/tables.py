"""Tables as terminal text, JSON and CSV. A folder's name stays text in each."""

import csv
import json
import unicodedata
from pathlib import Path

from mailfilter.evaluation.results import Cell, Results, Table
from mailfilter.terminal import printable


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def as_text(table: Table) -> str:
    """The title, and aligned columns: names to the left, numbers to the right."""
    columns = []
    for place, column in enumerate(table.columns):
        cells = [row[place] for row in table.rows]
        texts = [printable(text) for text in (column.heading, *map(column.show, cells))]
        widest = max(map(_width, texts))
        pad = str.ljust if any(isinstance(cell, str) for cell in cells) else str.rjust
        columns.append([pad(text, widest - _width(text) + len(text)) for text in texts])
    lines = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
    return "\n".join([table.title, *lines])


def as_json(results: Results) -> str:
    """One object: the settings, and each table as a list of objects."""
    found: dict[str, object] = {"settings": results.settings}
    for table in results.tables:
        keys = [column.key for column in table.columns]
        found[table.name] = [dict(zip(keys, row, strict=True)) for row in table.rows]
    return json.dumps(found, allow_nan=False)


def _inert(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_csv(table: Table, folder: Path) -> None:
    """Write NAME.csv, with the byte-order mark by which spreadsheets know UTF-8."""
    with open(folder / f"{table.name}.csv", "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(column.key for column in table.columns)
        writer.writerows(map(_inert, row) for row in table.rows)
