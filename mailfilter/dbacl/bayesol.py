"""The `bayesol` command: the category of least expected loss, from dbacl's scores.

Any failure has the exit status 0, which no category has.
"""

import decimal
import os
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cmp_to_key
from typing import Any, NamedTuple, NoReturn

from mailfilter.dbacl.risk import ARITHMETIC, NUMBER, Risk, Row, evaluate, parse
from mailfilter.dbacl.running import Flags, answered, guarded, leave, write
from mailfilter.errors import MailfilterError
from mailfilter.message.charsets import to_utf8

USAGE = """\
usage: bayesol [-vnN] -c RISK_FILE [FILE]...

Reads the output of dbacl -vna, and chooses the category of least expected loss.
The exit status is that category's place in the risk file.

  -v  print the category
  -n  print the logarithm of each category's expected loss (the lowest wins)
  -N  print the categories from best to worst, each with minus that logarithm
  -D  print the loss matrix that applies
  -V  print the version

example:
  dbacl -vna -c work -c spam message.txt | bayesol -v -c mail.risk
"""

MAX_RISK_BYTES = 1 << 20
_SCORES = re.compile(r"(?:# )?scores ")
_SCORE = re.compile(rf"(\S.*?) +(-?{NUMBER}|-?nan|inf)(?: \* ({NUMBER}))?(?: @ +\S+%)?(?: +|$)")


class _Score(NamedTuple):
    bits: Decimal
    complexity: Decimal | None


def _lines(paths: Sequence[str]) -> Iterator[str]:
    for path in paths or ["-"]:
        with open(0, "rb", closefd=False) if path == "-" else open(path, "rb") as file:
            for line in file:
                yield os.fsdecode(line).rstrip("\r\n")


def _scores(line: str) -> dict[str, _Score]:
    scores = {}
    for name, number, complexity in _SCORE.findall(line.partition("scores ")[2]):
        bits = Decimal(0 if "nan" in number else number)  # The C dbacl's for a text without words.
        events = Decimal(complexity) if complexity else None
        scores[name] = _Score(bits if events is None else events and bits * events, events)
    return scores


def _read(risk: Risk, paths: Sequence[str]) -> tuple[dict[str, _Score], dict[int, Sequence[str]]]:
    """The scores, and by row the submatches in the first line that matches it."""
    waiting = {}
    for place, row in enumerate(risk.rows):
        if row.pattern:
            from mailfilter.dbacl.posix import compiled

            waiting[place] = compiled(row.pattern)
    scores: dict[str, _Score] = {}
    matched: dict[int, Sequence[str]] = {}
    for line in _lines(paths):
        if _SCORES.match(line):
            scores |= _scores(line)
            continue
        for place, pattern in list(waiting.items()):
            if found := pattern.search(line.removeprefix(" ")) or pattern.search(line):
                matched[place] = found.groups("")
                del waiting[place]
    if not scores:
        raise MailfilterError("the input has no scores: run dbacl with -vna")
    if lacking := [name for name in risk.categories if name not in scores]:
        raise MailfilterError(f"the input has scores for {', '.join(scores)}, but not {lacking[0]}")
    return scores, matched


def _losses(row: Row, submatches: Sequence[str], score: _Score) -> list[Decimal]:
    variables = {
        f"${number}": Decimal(found[0])
        for number, text in enumerate(submatches, 1)
        if (found := re.match(rf"[-+]?{NUMBER}", text.strip()))
    }
    if score.complexity is not None:
        variables["complexity"] = score.complexity
    elif any("complexity" in formula for formula in row.losses):
        raise MailfilterError("the risk file uses complexity: run dbacl with -vna, not just -na")
    try:
        losses = [evaluate(formula, variables) for formula in row.losses]
    except decimal.InvalidOperation as error:
        raise MailfilterError(
            f"a formula on line {row.line} of the risk file has no value"
        ) from error
    if min(losses) < 0:
        raise MailfilterError(f"a loss on line {row.line} of the risk file is negative")
    return losses


def _ranked(posterior: Any, loss: Any) -> tuple[list[int], list[Decimal]]:
    """The choices from best to worst, and each one's expected loss."""
    import numpy as np

    from mailfilter.learners.decision import expected_losses

    posterior, loss = np.array([posterior]), np.array(loss)

    def compare(first: int, second: int) -> int:
        # What both would lose is left out, or it could drown a difference of 2^-1000.
        differs = loss[:, first] != loss[:, second]
        one, other = expected_losses(posterior * differs, loss[:, [first, second]])[0]
        return int(one > other) - int(one < other)

    expected = [Decimal(each) for each in expected_losses(posterior, loss)[0]]
    return sorted(range(len(expected)), key=cmp_to_key(compare)), expected


def _load(path: str) -> Risk:
    with open(path, "rb") as file:
        data = file.read(MAX_RISK_BYTES + 1)
    if len(data) > MAX_RISK_BYTES:
        raise MailfilterError(f"{path} is over {MAX_RISK_BYTES >> 20} MB, too long for a risk file")
    return parse(to_utf8(data).decode(), path)


def _decide(flags: Flags) -> int:
    risk = _load(flags.all("c")[-1])
    scores, matched = _read(risk, flags.files)
    loss = []
    for name in risk.categories:
        rows = [place for place, row in enumerate(risk.rows) if row.category == name]
        defaults = [at for at in rows if not risk.rows[at].pattern]
        place = ([at for at in rows if at in matched] or defaults)[0]
        loss.append(_losses(risk.rows[place], matched.get(place, ()), scores[name]))
        if "D" in flags:
            values = " ".join(f"{each:.6g}" for each in loss[-1])
            write(f"# {name}, line {risk.rows[place].line}: {values}\n")
    bits = [scores[name].bits for name in risk.categories]
    odds = [prior * 2**-each for prior, each in zip(risk.priors, bits, strict=True)]
    if not (total := sum(odds)):
        raise MailfilterError("the scores and the priors leave no category possible")
    order, expected = _ranked([each / total for each in odds], loss)
    logarithms = [float(each.ln()) for each in expected]
    if "N" in flags:
        write("".join(f"{risk.categories[at]} {-logarithms[at]:10.2f} " for at in order) + "\n")
    elif "n" in flags:
        pairs = zip(risk.categories, logarithms, strict=True)
        write("".join(f"{name} {value:10.2f} " for name, value in pairs) + "\n")
    elif "v" in flags:
        write(f"{risk.categories[order[0]]}\n")
    return order[0] + 1


def _work(argv: Sequence[str]) -> int:
    flags = Flags(argv, "c:DinNvV")
    if answered(flags, "bayesol", USAGE):
        return 0
    if "c" not in flags:
        raise MailfilterError("give a risk file with -c (--help says more)")
    with decimal.localcontext(ARITHMETIC):
        return _decide(flags)


def run(argv: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    return guarded("bayesol", lambda: _work(argv))


def main() -> NoReturn:
    """The console script."""
    leave(run)
