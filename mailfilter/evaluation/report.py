"""A preview as one HTML page, with no scripts and nothing to fetch. Text from mail is escaped."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import NamedTuple

from mailfilter.evaluation.preview import THRESHOLDS, Case, Preview
from mailfilter.mailboxes.mailbox import INBOX
from mailfilter.terminal import printable

_MOST_CONFUSIONS = 15
_MOST_SUSPECTS = 50
_SURE = 0.9  # So likely elsewhere, a message looks misfiled.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class _Markup(NamedTuple):
    """The only cell that is not escaped."""

    html: str


class _Number(str):
    """Text that is set to the right."""


_Cell = str | int | _Markup


def _text(text: str) -> str:
    return escape(printable(" ".join(text.split())))


def _noted(text: str, note: str) -> _Markup:
    return _Markup(f"<bdi>{_text(text)}</bdi><small>{_text(note)}</small>")


def _percent(part: float, whole: float) -> _Number:
    return _Number(f"{part / whole:.1%}" if whole else "–")


def _bar(right: int, wrong: int, whole: int) -> _Markup:
    spans = (
        f'<span class="{kind}" style="width:{part / max(whole, 1):.1%}"></span>'
        for kind, part in (("right", right), ("wrong", wrong))
    )
    return _Markup(f'<div class="bar">{"".join(spans)}</div>')


def _table(headings: Sequence[str], rows: Sequence[Sequence[_Cell]], empty: str = "") -> str:
    if not rows:
        return f"<p>{empty}</p>"
    styles = [' class="number"' * isinstance(cell, int | _Number) for cell in rows[0]]

    def shown(cell: _Cell) -> str:
        if isinstance(cell, _Markup):
            return cell.html
        return f"{cell:,}" if isinstance(cell, int) else _text(cell)

    def line(tag: str, cells: Sequence[_Cell]) -> str:
        pairs = zip(cells, styles, strict=True)
        inner = "".join(f"<{tag}{style}>{shown(cell)}</{tag}>" for cell, style in pairs)
        return f"<tr>{inner}</tr>"

    lines = [line("th", headings), *(line("td", row) for row in rows)]
    return '<div class="scroll"><table>\n' + "\n".join(lines) + "\n</table></div>"


def _filings(cases: Iterable[Case]) -> tuple[int, int]:
    """How many were filed rightly, and how many wrongly."""
    outcomes = Counter(case.filed == case.kept for case in cases if case.filed != INBOX)
    return outcomes[True], outcomes[False]


def _interval(part: int, whole: int) -> str:
    """Wilson's, at 95%."""
    square = 1.96**2
    centre = part + square / 2
    reach = 1.96 * math.sqrt(part * (whole - part) / whole + square / 4)
    ends = (_percent(max(centre + side * reach, 0), whole + square) for side in (-1, 1))
    return " to ".join(ends)


def headline(preview: Preview) -> list[tuple[str, str]]:
    """The main figures, each with what it is."""
    cases, junk = preview.cases, preview.junk
    right, wrong = _filings(cases)
    filed = right + wrong
    figures = [(_percent(filed, len(cases)), f"would have been filed: {filed:,} of {len(cases):,}")]
    if filed:
        likely = _interval(wrong, filed)
        figures += [(_percent(wrong, filed), f"of those wrongly: {wrong:,} (likely {likely})")]
    spam = sum(case.kept == junk for case in cases)
    caught, lost = _filings(case for case in cases if case.filed == junk)
    if spam:
        figures += [(_percent(caught, spam), f"of spam caught: {caught:,} of {spam:,}")]
    if (spam or lost) and (good := len(cases) - spam):
        figures += [(_percent(lost, good), f"of good mail taken for spam: {lost:,} of {good:,}")]
    return list(figures)


def _folders(preview: Preview) -> str:
    kept: dict[str, list[Case]] = {name: [] for name in preview.summary.examples}
    for case in preview.cases:
        kept.setdefault(case.kept, []).append(case)
    intruders = Counter(case.filed for case in preview.cases if case.filed != case.kept)
    rows: list[list[_Cell]] = []
    for name, cases in sorted(kept.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        right, wrong = _filings(cases)
        why = preview.summary.passed_over.get(name)
        counts = len(cases), right, wrong, len(cases) - right - wrong, intruders[name]
        note = f"Gets no mail for now: {why}" if why else ""
        rows.append([_noted(name, note), _bar(right, wrong, len(cases)), *counts])
    headings = ["Tested", "Filed here", "Filed elsewhere", "Left in INBOX", "Wrongly sent here"]
    return _table(["Folder", "", *headings], rows)


def _thresholds(preview: Preview, spam: bool) -> str:
    junk, sorting = preview.junk, preview.sorting
    rows: list[list[_Cell]] = []
    whole = sum((case.kept == junk) == spam for case in preview.cases)
    for place, level in enumerate(THRESHOLDS):
        cases = (case._replace(filed=case.by_threshold[place]) for case in preview.cases)
        right, wrong = _filings(case for case in cases if (case.filed == junk) == spam)
        is_own = level == (sorting.spam_threshold if spam else sorting.threshold)
        first = _percent(right if spam else right + wrong, whole)
        second = _percent(wrong, len(preview.cases) - whole if spam else right + wrong)
        rows.append(
            [f"{level:.2f}" + " (yours)" * is_own, _bar(right, wrong, whole), first, second, wrong]
        )
    if spam:
        headings = ["spam_threshold", "", "Spam caught", "Good mail taken for spam", "Mistakes"]
    else:
        headings = ["threshold", "", "Good mail filed", "Of that, wrongly", "Mistakes"]
    return f"<h3>{'Spam' if spam else 'Folders'}</h3>\n{_table(headings, rows)}" if whole else ""


def _confusions(cases: Sequence[Case]) -> str:
    sizes = Counter(case.kept for case in cases)
    pairs = Counter((case.kept, case.best) for case in cases if case.best not in (None, case.kept))
    filed = Counter((case.kept, case.filed) for case in cases if case.filed != INBOX)
    rows: list[list[_Cell]] = [
        [kept, best or "", count, _percent(count, sizes[kept]), filed[kept, best or ""]]
        for (kept, best), count in pairs.most_common(_MOST_CONFUSIONS)
    ]
    headings = ["Kept in", "Looked most like", "Messages", "Share of the folder", "Filed there"]
    return _table(headings, rows, "None were confused.")


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds)) if seconds else ""


def _suspects(cases: Sequence[Case]) -> str:
    odd = [case for case in cases if case.best != case.kept and case.probability >= _SURE]
    odd.sort(key=lambda case: -case.probability)
    rows: list[list[_Cell]] = [
        [
            _noted(case.subject or "(no subject)", f"{_date(case.time)} {case.sender}"),
            case.kept,
            case.best or "",
            _percent(case.probability, 1),
        ]
        for case in odd[:_MOST_SUSPECTS]
    ]
    headings = ["Message", "Kept in", "Looks like", "Probability"]
    more = f"<p>And {len(odd) - len(rows):,} more.</p>" * (len(odd) > len(rows))
    return _table(headings, rows, "None do.") + more


def page(preview: Preview, mailbox: str) -> str:
    """The whole page."""
    cases = preview.cases
    figures = "".join(f"<div><strong>{n}</strong> {what}</div>" for n, what in headline(preview))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>How this mail would be sorted</title>
<style>{files("mailfilter.evaluation").joinpath("report.css").read_text("utf-8")}</style>
<h1>How this mail would be sorted</h1>
<p>{_text(mailbox)}, on {_date(preview.summary.trained_at)}</p>
<p>The newest {len(cases):,} messages were each judged by what older mail teaches, and compared with
where you keep them. Archived mail counts as INBOX. Nothing in the mailbox was changed.</p>
<div class="figures">{figures}</div>
<h2>By folder</h2>
<p><span class="key right"></span> filed rightly &ensp;
<span class="key wrong"></span> filed wrongly &ensp; <span class="key"></span> left in INBOX</p>
{_folders(preview)}
<h2>The effect of the threshold</h2>
<p>A message is filed when its probability is above the threshold. A higher one files less, and
makes fewer mistakes. Set it in the configuration's <code>[sorting]</code> section.</p>
{_thresholds(preview, spam=False)}
{_thresholds(preview, spam=True)}
<h2>Folders that get confused</h2>
<p>Most such mail stays in INBOX. Merging the two folders, or a rule, can help.</p>
{_confusions(cases)}
<h2>Messages that look misfiled</h2>
<p>These are very like the mail of another folder. Either they are in the wrong place, or they show
the mistakes to expect.</p>
{_suspects(cases)}
</html>
"""
