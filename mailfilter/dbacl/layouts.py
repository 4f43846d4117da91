"""Results as the C dbacl prints them, to the space, since scripts cut them up."""

import math
from collections.abc import Sequence

import numpy as np

from mailfilter.dbacl.running import Flags
from mailfilter.dbacl.scoring import BITS, COMPLEXITY, ENTROPY, KNOWN, SQUARES
from mailfilter.learners.maxent_digrams import Reals


def _each_category(names: Sequence[str], layout: str, *columns: Reals) -> list[str]:
    """For each text, every name followed by its values in the [text, category] `columns`."""
    line = "".join(f"{name.replace('%', '%%')} {layout} " for name in names)
    rows = np.stack(columns, axis=2).reshape(-1, len(names) * len(columns))
    return [line % tuple(row) for row in rows.tolist()]


def _unambiguity(sums: Reals) -> int:
    """The confidence, in percent, at which the best score's interval first meets another's."""
    best = sums[BITS].argmin()
    gaps = np.delete(sums[BITS] - sums[BITS, best], best)
    deviations = np.sqrt(sums[SQUARES].clip(0))
    widths = np.delete(deviations + deviations[best], best).clip(1e-9)
    return round(100 * math.erf((gaps / widths).min(initial=np.inf) / math.sqrt(2)))


def results(flags: Flags, names: Sequence[str], sums: Reals) -> tuple[str, list[str]]:
    """What -a puts before a result, and each text's result. Lines have wider columns."""
    of_lines = "f" in flags
    number = "%6.2f" if of_lines else "%5.2f"
    bits, complexity = sums[:, BITS], sums[:, COMPLEXITY]
    events = complexity.clip(1)
    if "N" in flags:
        odds = np.exp2(bits.min(axis=1, keepdims=True) - bits)
        percent = 100 * odds / odds.sum(axis=1, keepdims=True)
        return "# probabilities ", _each_category(names, f"{number}%%", percent)
    if "n" in flags and "v" in flags:
        layout = f"{number} * {'%-4.1f' if of_lines else '%.1f'}"
        return "scores ", _each_category(names, layout, bits / events, complexity)
    if "n" in flags:
        return "scores ", _each_category(names, number, bits)
    if "U" in flags and "v" in flags:
        entropy = sums[:, ENTROPY] / events
        deviation = np.sqrt(sums[:, SQUARES].clip(0) / events)
        columns = bits / events - entropy, entropy, deviation, complexity
        layout = "( %5.2f + %-5.2f # %5.2f )* %-6.1f H %2.0f%%"
        return "# ", _each_category(names, layout, *columns, 100 * sums[:, KNOWN] / events)
    best = [names[at] for at in bits.argmin(axis=1).tolist()]
    if "U" in flags:
        best = [f"{name} # {_unambiguity(text)}%" for name, text in zip(best, sums, strict=True)]
    return "# category ", best if "U" in flags or "v" in flags else [""] * len(best)
