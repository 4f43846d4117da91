"""Risk files, and the choices that they lead to."""

import math
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.dbacl.risk import evaluate, parse
from mailfilter.errors import MailfilterError

RISK = """\
# Losing good mail is the worse mistake.
categories { ham, spam }
prior { 3, 1 }
loss_matrix {
  "^Priority: ([0-9.]+)" ham [ 0, 10^$1 ]
  "Jürgen"  ham  [ 0, inf ]
  ""        ham  [ 0, 10 ]
  ""        spam [ 1, 0 ]
}
"""
SCORES = "scores ham 26.00 spam 20.00 \n"  # With the priors, spam leads by 64 to 3.


@pytest.fixture
def decide(bayesol):
    def run(text, options="-v", risk=RISK):
        Path("mail.risk").write_bytes(risk if isinstance(risk, bytes) else risk.encode())
        return bayesol(f"-c mail.risk {options}", text=text)

    return run


@pytest.mark.parametrize(
    "scores",
    [
        SCORES,
        "# scores spam 20.00 ham 26.00 \n",
        "scores ham 13.00 * 2.0 spam 10.00 * 2.0 \n",
        "  \r\n \r\n\n# scores ham 13.00 * 2.0 @   0.0%  spam 10.00 * 2.0 @   0.0%  \n",
        "scores ham 26.00 \nscores spam 20.00 random 1.00 \n",
        f"{SCORES} scores ham 0.00 spam 99.00\n",
    ],
)
def test_expected_losses_from_either_version_s_scores(decide, scores):
    assert decide(scores) == (2, "spam\n", "")
    assert decide(scores, "") == (2, "", "")
    ham, spam = math.log(64 / 67), math.log(30 / 67)
    assert decide(scores, "-n").out == f"ham {ham:10.2f} spam {spam:10.2f} \n"
    assert decide(scores, "-N").out == f"spam {-spam:10.2f} ham {-ham:10.2f} \n"


@pytest.mark.parametrize(
    ("line", "choice"),
    [(" Priority: 2", 1), (" Priority: 1", 2), (" Priority: ..", 2), (" from Jürgen", 1)],
)
def test_the_first_row_that_matches_applies(decide, line, choice):
    assert decide(f"{line}\n{SCORES}").status == choice
    assert decide(f"{line}\n Priority: 0\n{SCORES}").status == (1 if "2" in line else 2)


def test_numbers_beyond_a_float_still_decide(decide):
    risk = """categories { a, b, c } prior { 1, 1, 1 } loss_matrix {
        "" a [9, 1, 1] "" b [1, 1, 0] "" c [0, 2^complexity, 0] }"""
    assert decide("scores a 1 * 5000 b 3 * 5000 c 3 * 5000", risk=risk).out == "c\n"
    assert decide("scores a nan * 0.0 b nan * 0.0 c nan * 0.0", risk=risk).out == "c\n"
    assert "-vna" in decide("scores a 1 b 1 c 1", risk=risk).err


@pytest.mark.parametrize(
    "saved",
    [
        RISK.encode("utf-8-sig"),
        RISK.encode("utf-16"),
        RISK.replace("\n", "\r\n").encode(),
        RISK.replace("\n", "\r").encode(),
        RISK.replace("  ", "\t").replace("{ ", "{\xa0").rstrip().encode(),
    ],
)
def test_risk_files_as_people_save_them(decide, saved):
    assert decide(f" Jürgen\n{SCORES}", risk=saved) == (1, "ham\n", "")


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("2 ^ 3 ^ 2", 512),
        ("8 - 2 - 1", 5),
        ("-2 ^ 2 + 2 ^ -1", -3.5),
        ("exp(log(3)) * (1.5e1 + .5)", 46.5),
        ("(1 + $1) ^ complexity + $2", 8),
        ("1 / 0", math.inf),
        ("0 ^ 0", 1),
    ],
)
def test_formulas(formula, value):
    risk = parse(f'categories {{ a }} prior {{ 1 }} loss_matrix {{ "" a [{formula}] }}', "risk")
    variables = {"$1": Decimal(1), "complexity": Decimal(3)}
    assert float(evaluate(risk.rows[0].losses[0], variables)) == pytest.approx(value)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("10^$1", "__import__('os').mkdir('ran')", "line 5: expected a number"),
        ("[ 1, 0 ]", "[ 1 ]", "line 8: this row has 1 losses for 2"),
        ("[ 1, 0 ]", "[ 1, 0", "line 9: expected ',' or ']'"),
        ("[ 1, 0 ]", "[ 0/0, 0 ]", "line 8 of the risk file has no value"),
        ("[ 1, 0 ]", "[ -1, 0 ]", "is negative"),
        ("[ 1, 0 ]", "[" + "(" * 500, "nested more than"),
        ('""        spam', '"x" spam', 'needs a row that starts "" spam'),
        ('""        spam', '"" junk', "junk is not in the categories"),
        ("{ 3, 1 }", "{ 0,5, 0,5 }", "must have 2 numbers"),
        ("Jürgen", "(", "not a regular expression"),
        ("spam", "junk", "has scores for ham, spam, but not junk"),
        ("#", "#" * (1 << 20), "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named_and_choose_nothing(decide, old, new, cause):
    status, out, err = decide(SCORES, risk=RISK.replace(old, new))
    assert (status, out) == (0, "")
    assert err.startswith("bayesol:error: ") and cause in err
    assert not Path("ran").exists()


def test_input_without_scores(decide):
    assert decide(" hello\n") == (
        0,
        "",
        "bayesol:error: the input has no scores: run dbacl with -vna\n",
    )


@given(st.integers(0, len(RISK)), st.integers(0, 9), st.text('{}[]()",^$#-e1 \n\\', max_size=6))
def test_a_damaged_risk_file_is_read_whole_or_refused(at, removed, added):
    try:
        risk = parse(RISK[:at] + added + RISK[at + removed :], "risk")
    except MailfilterError as error:
        assert str(error).startswith("risk")
    else:
        assert (
            {len(row.losses) for row in risk.rows} == {len(risk.priors)} == {len(risk.categories)}
        )
