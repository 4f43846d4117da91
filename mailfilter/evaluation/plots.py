"""Charts as one PNG or SVG picture, through matplotlib. Equal charts give equal files."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mailfilter.errors import MailfilterError, import_extra
from mailfilter.evaluation.results import Chart, Confusion, Lines
from mailfilter.terminal import printable

# Okabe and Ito's colours, which people with any colour vision can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^v"
_MOST_MARKED = 30  # Points on a line, or folders in a grid of numbers.
_LONGEST_NAME = 32
_CHINESE_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "PingFang SC")


def check(path: Path) -> None:
    """Raise now what `draw` would raise after the work is done."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise MailfilterError(f"{path}: a plot's name ends in .png or .svg")
    import_extra("matplotlib", "plots")


def _lines(axes: Any, chart: Lines) -> None:
    for number, (label, points) in enumerate(chart.series.items()):
        axes.plot(
            points[:, 0],
            100 * points[:, 1],
            label=label,
            color=_COLOURS[number % len(_COLOURS)],
            linestyle=_DASHES[number % len(_DASHES)],
            marker=_MARKERS[number % len(_MARKERS)] if len(points) <= _MOST_MARKED else None,
            markersize=4,
        )
    axes.set(xlabel=chart.x_label, ylabel="%")
    axes.ticklabel_format(useOffset=False)
    axes.grid(alpha=0.3)


def _confusion(axes: Any, chart: Confusion) -> None:
    shares, size = chart.shares(), len(chart.folders)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    axes.figure.colorbar(image, shrink=0.6, label="% of the true folder")
    names = [printable(name) for name in chart.folders]
    names = [name if len(name) <= _LONGEST_NAME else f"…{name[-_LONGEST_NAME:]}" for name in names]
    points = 8 if size <= _MOST_MARKED else 6
    axes.set_xticks(range(size), names, rotation=90, fontsize=points)
    axes.set_yticks(range(size), names, fontsize=points)
    axes.set(xlabel="predicted", ylabel="true")
    if size <= _MOST_MARKED:
        for row, column in np.argwhere(chart.counts):
            colour = "white" if shares[row, column] > 55 else "black"
            count = chart.counts[row, column]
            axes.text(column, row, count, ha="center", va="center", color=colour, fontsize=7)


def _inches(chart: Chart) -> tuple[float, float]:
    if isinstance(chart, Lines):
        return 5.5, 3.8
    size = len(chart.folders)
    side = 3 + (0.3 * size if size <= _MOST_MARKED else min(6 + 0.08 * size, 30))
    return side + 1, side


def draw(charts: Sequence[Chart], path: Path) -> None:
    """Draw the charts two abreast. Charts of lines have the same series, and share a legend."""
    from matplotlib import font_manager, rc_context
    from matplotlib.figure import Figure

    installed = set(font_manager.get_font_names())
    style: Any = {
        "font.family": [
            "DejaVu Sans",
            *(f for f in _CHINESE_FONTS if f in installed),
            "sans-serif",
        ],
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "mailfilter",
    }
    columns, rows = min(len(charts), 2), (len(charts) + 1) // 2
    width, height = _inches(charts[0])
    with rc_context(style), warnings.catch_warnings():
        if path.suffix.lower() == ".svg":  # Its viewer chooses the fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width * columns, height * rows + 0.4), layout="constrained")
        for number, chart in enumerate(charts, 1):
            axes = figure.add_subplot(rows, columns, number)
            axes.set_title(chart.title)
            if isinstance(chart, Lines):
                _lines(axes, chart)
            else:
                _confusion(axes, chart)
        if isinstance(charts[0], Lines):
            handles = figure.axes[0].get_legend_handles_labels()
            figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
        figure.savefig(path, dpi=100, metadata={"Date": None})
