"""Charts as gnuplot files: `gnuplot NAME.gplot > NAME.ps`, run in their folder, draws one."""

from pathlib import Path

import numpy as np

from mailfilter.evaluation.results import Chart, Confusion, Lines
from mailfilter.terminal import printable


def _quoted(text: str) -> str:
    """Between single quotes, gnuplot expands neither backquotes, macros nor backslashes."""
    return "'" + printable(text).replace("'", "’") + "'"


def _lines(chart: Lines) -> tuple[list[str], str]:
    blocks = [
        "".join([f"# {label}\n", *(f"{x:g} {100 * rate:g}\n" for x, rate in points)])
        for label, points in chart.series.items()
    ]
    plots = ", \\\n     ".join(
        f"'{chart.name}.data' index {index} with linespoints title {_quoted(label)}"
        for index, label in enumerate(chart.series)
    )
    script = [f"set xlabel {_quoted(chart.x_label)}", "set ylabel '%'", "set key below", "set grid"]
    return [*script, f"plot {plots}"], "\n\n".join(blocks)


def _confusion(chart: Confusion) -> tuple[list[str], str]:
    tics = ", ".join(f"{_quoted(name)} {place}" for place, name in enumerate(chart.folders))
    script = [
        f"set xtics ({tics}) rotate by 90 right",
        f"set ytics ({tics})",
        "set xlabel 'predicted'",
        "set ylabel 'true'",
        "set cblabel '% of the true folder'",
        "set cbrange [0:100]",
        "set palette defined (0 'white', 1 'navy')",
        f"set xrange [-0.5:{len(chart.folders) - 0.5}]",
        f"set yrange [{len(chart.folders) - 0.5}:-0.5]",
        f"plot '{chart.name}.data' matrix with image notitle",
    ]
    return script, "".join(" ".join(map(str, row)) + "\n" for row in np.round(chart.shares(), 2))


def write(chart: Chart, folder: Path) -> None:
    """Write NAME.gplot and NAME.data."""
    script, data = _lines(chart) if isinstance(chart, Lines) else _confusion(chart)
    start = [
        "set encoding utf8",
        "set terminal postscript color noenhanced",
        f"set title {_quoted(chart.title)}",
    ]
    (folder / f"{chart.name}.gplot").write_text("\n".join([*start, *script, ""]), "utf-8")
    (folder / f"{chart.name}.data").write_text(data, "utf-8")
