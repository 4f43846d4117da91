"""bayesol's risk files: categories, priors and a loss matrix of formulas.

Formulas are parsed into steps for a stack, and never reach `eval`. They are reckoned in `Decimal`,
since a loss such as 1.1^complexity is soon beyond the range of a float.
"""

import decimal
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple, NoReturn, TypeVar

from mailfilter.errors import MailfilterError

Item = TypeVar("Item")
Formula = Sequence[Decimal | str]
"""In postfix order: numbers, variables and operations."""

ARITHMETIC = decimal.Context(
    prec=50, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN, traps=[decimal.InvalidOperation]
)
NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,9})?"
MAX_NESTING = 100

_BLANK = re.compile(r"(?:[\s\ufeff]+|#.*)*+")
_NAME = r"[^\s,{}\[\]\"#]+"
_BINARY: Mapping[str, Callable[[Decimal, Decimal], Decimal]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": lambda base, power: base**power if power else Decimal(1),
}
_UNARY: Mapping[str, Callable[[Decimal], Decimal]] = {
    "exp": Decimal.exp,
    "log": Decimal.ln,
    "negate": operator.neg,
}


class Row(NamedTuple):
    """The loss of each choice, where `category` is the truth and the input matches `pattern`."""

    line: int
    pattern: str
    category: str
    losses: Sequence[Formula]


class Risk(NamedTuple):
    categories: Sequence[str]
    priors: Sequence[Decimal]
    rows: Sequence[Row]


def evaluate(formula: Formula, variables: Mapping[str, Decimal]) -> Decimal:
    """Raises `decimal.InvalidOperation` where it has no value. An unset $N is 0."""
    stack: list[Decimal] = []
    with decimal.localcontext(ARITHMETIC):
        for step in formula:
            if isinstance(step, Decimal):
                stack.append(step)
            elif step in _BINARY:
                stack[-2:] = [_BINARY[step](*stack[-2:])]
            elif step in _UNARY:
                stack[-1] = _UNARY[step](stack[-1])
            else:
                stack.append(variables.get(step, Decimal(0)))
    return stack[0]


class _Parser:
    def __init__(self, text: str, name: str) -> None:
        self._text, self._name = text, name
        self._at = self._nesting = 0
        self.line = 1
        self._advance(0)

    def _advance(self, end: int) -> None:
        blank = _BLANK.match(self._text, end)
        end = blank.end() if blank else end
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def fail(self, problem: str, line: int | None = None) -> NoReturn:
        raise MailfilterError(f"{self._name}, line {line or self.line}: {problem}")

    def take(self, pattern: str) -> str:
        """The next token if it matches, or else nothing."""
        found = re.compile(pattern).match(self._text, self._at)
        if found is None:
            return ""
        self._advance(found.end())
        return found[0]

    def expect(self, pattern: str, what: str) -> str:
        if not (token := self.take(pattern)):
            rest = self._text[self._at : self._at + 20].partition("\n")[0]
            self.fail(f"expected {what}, but found {repr(rest) if rest else 'the end of the file'}")
        return token

    def at_end(self) -> bool:
        return self._at == len(self._text)

    def listed(self, item: Callable[[], Item], opening: str, closing: str) -> list[Item]:
        self.expect(re.escape(opening), f"'{opening}'")
        items = [item()]
        while self.take(","):
            items.append(item())
        self.expect(re.escape(closing), f"',' or '{closing}'")
        return items

    def name(self) -> str:
        return self.expect(_NAME, "a category's name")

    def prior(self) -> Decimal:
        return Decimal(self.expect(NUMBER, "a number that is not negative"))

    def rows(self) -> list[Row]:
        self.expect(r"\{", "'{'")
        rows = []
        while not self.take(r"\}"):
            line = self.line
            pattern = self.expect(r'"(?:[^"\\\n]|\\.)*"', "a regular expression in quotes, or '}'")
            rows.append(Row(line, pattern[1:-1], self.name(), self.listed(self._sum, "[", "]")))
        return rows

    def _chain(self, operators: str, operand: Callable[[], Formula]) -> Formula:
        steps = [*operand()]
        while operation := self.take(operators):
            steps += [*operand(), operation]
        return steps

    def _sum(self) -> Formula:
        return self._chain("[-+]", lambda: self._chain("[*/]", self._factor))

    def _factor(self) -> Formula:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            self.fail(f"a formula is nested more than {MAX_NESTING} deep")
        if sign := self.take("[-+]"):
            steps = [*self._factor(), *["negate"] * (sign == "-")]
        else:
            steps = [*self._atom()]
            if self.take(r"\^"):
                steps += [*self._factor(), "^"]
        self._nesting -= 1
        return steps

    def _atom(self) -> Formula:
        if number := self.take(rf"{NUMBER}|inf\b"):
            return [Decimal(number)]
        if variable := self.take(r"complexity\b|\$[1-9]"):
            return [variable]
        function = self.take(r"(?:exp|log)\b")
        self.expect(r"\(", "'('" if function else "a number, inf, complexity, $1, exp, log or '('")
        steps = self._sum()
        self.expect(r"\)", "')'")
        return [*steps, function] if function else steps


def parse(text: str, name: str) -> Risk:
    """Read and check the risk file called `name`."""
    parser = _Parser(text.replace("\r\n", "\n").replace("\r", "\n"), name)
    categories: list[str] = []
    priors: list[Decimal] = []
    rows: list[Row] = []
    while not parser.at_end():
        section = parser.expect(
            r"(?:categories|prior|loss_matrix)\b", "categories, prior or loss_matrix"
        )
        if section == "categories":
            categories += parser.listed(parser.name, "{", "}")
        elif section == "prior":
            priors += parser.listed(parser.prior, "{", "}")
        else:
            rows += parser.rows()
    size = len(categories)
    if not size or len(set(categories)) < size:
        raise MailfilterError(f"{name}: the categories section must name each category once")
    if len(priors) != size or not any(priors):
        raise MailfilterError(f"{name}: the prior section must have {size} numbers, not all 0")
    for row in rows:
        if row.category not in categories:
            parser.fail(f"{row.category} is not in the categories section", row.line)
        if len(row.losses) != size:
            parser.fail(f"this row has {len(row.losses)} losses for {size} categories", row.line)
    if lacking := set(categories) - {row.category for row in rows if not row.pattern}:
        raise MailfilterError(f'{name}: loss_matrix needs a row that starts "" {min(lacking)}')
    return Risk(categories, priors, rows)
