"""Layouts, exit statuses and the options of dbacl -c."""

import math
import os
import re
from pathlib import Path

import pytest

from mailfilter import arrayfile

pytestmark = pytest.mark.usefixtures("learned")

GOOD, BAD = "to be or not to be", "xq zzkj qwpx vvb"
TEXT = f"{GOOD}\n{BAD}\n"
ECHO = f" {GOOD}\n {BAD}\n"
N = r"\d+\.\d\d"


@pytest.mark.parametrize(
    ("options", "layout"),
    [
        ("", ""),
        ("-v", "shake\n"),
        ("-n", f"twain {N} shake {N} \n"),
        ("-nv", rf"twain {N} \* 10\.0 shake {N} \* 10\.0 \n"),
        ("-N", r"twain  0\.\d\d% shake (100\.00|99\.\d\d)% \n"),
        ("-U", r"shake # \d+%\n"),
        ("-vU", rf"(\w+ \( +{N} \+ 2\.92 +# +{N} \)\* 10\.0   H \d\d% ){{2}}\n"),
        ("-vF", "input shake\n"),
        ("-nF", f"input twain {N} shake {N} \n"),
        ("-a", ECHO),
        ("-na", f"{ECHO}scores twain {N} shake {N} \n"),
        ("-va", f"{ECHO}# category shake\n"),
        ("-D", TEXT),
        ("-dv", rf"# .*twain shake\n( +{N} +{N}\t\[\]\w+\[\]\n){{10}}"),
    ],
)
def test_layouts(dbacl, options, layout):
    status, out, err = dbacl(f"-c twain -c shake {options}", text=TEXT)
    assert (status, err) == (2, "")
    assert re.fullmatch(layout, out), out


@pytest.mark.parametrize(
    ("options", "layout"),
    [
        ("-f shake", f"{GOOD}\n"),
        ("-f 2", f"{BAD}\n"),
        ("-f 1 -f random", TEXT),
        ("-n -f 1", rf"shake  {N} random  {N} {GOOD}\nshake +{N} random  {N} {BAD}\n"),
        ("-nv -f 1", rf"shake +{N} \* 6\.0  random +{N} \* 6\.0  {GOOD}\n.*{BAD}\n"),
    ],
)
def test_layouts_of_lines(dbacl, options, layout):
    status, out, err = dbacl(f"-c shake -R {options}", text=TEXT)
    assert (status, err) == (0, "")
    assert re.fullmatch(layout, out), out


def test_kept_lines_keep_their_bytes(dbacl):
    text = b"to be \xe9\r\n\n\0 12\nxq zzkj\nthe end"
    assert os.fsencode(dbacl("-c shake -R -f 1 -f 2", text=text).out) == text + b"\n"


def test_the_numbers_agree_with_each_other(dbacl):
    first, second = dbacl("-n -c twain -c shake", text="the").scores
    percent = float(dbacl("-N -c twain -c shake", text="the").out.split()[1][:-1])
    assert percent == pytest.approx(100 / (1 + 2 ** (first - second)), abs=0.3)
    whole = dbacl("-n -c twain", text=TEXT).scores[0]
    _, entropy, _, complexity = dbacl("-nv -c twain", text=TEXT).out.split()
    assert float(entropy) * float(complexity) == pytest.approx(whole, abs=0.06)
    lines = dbacl("-n -c twain -f 1", text=TEXT).out.splitlines()
    assert sum(float(line.split()[1]) for line in lines) == pytest.approx(whole, abs=0.02)


def test_the_first_category_wins_a_tie_and_the_choice_is_unclear(dbacl):
    dbacl("-l again William_Shakespeare.txt")
    assert dbacl("-U -c twain -c again -c shake", text=GOOD) == (2, "again # 0%\n", "")
    assert dbacl("-U -c twain -c shake William_Shakespeare.txt").out == "shake # 100%\n"


def test_a_second_dbacl_reads_only_the_indented_lines(dbacl):
    first = dbacl("-na -c twain", text=TEXT).out
    plain = dbacl("-n -c shake", text=TEXT).out
    assert dbacl("-An -c shake", text=first).out == plain
    assert dbacl("-Aan -c shake", text=first).out == f"{first}scores {plain}"
    assert dbacl("-A -c shake -R -f 1", text=first).out == f"{GOOD}\n"
    assert dbacl("-Ad -l one", text=first).out == dbacl("-d -l one", text=TEXT).out


def test_multinomial_scores_lose_the_number_of_orderings(dbacl):
    dbacl("-M -l bag William_Shakespeare.txt")
    ordered = dbacl("-n -c bag", text=GOOD).scores[0]
    orderings = math.factorial(6) / 4
    assert dbacl("-Mn -c bag", text=GOOD).scores == pytest.approx(
        [ordered - math.log2(orderings)], abs=0.011
    )
    assert dbacl("-Mn -h 1 -c bag", text=GOOD).scores == pytest.approx(
        [ordered - math.log2(6)], abs=0.011
    )
    ran = dbacl("-Mn -c shake", text=GOOD)
    assert (ran.scores, "learned without it: shake" in ran.err) == ([ordered], True)


def test_priors_favour_the_category_that_has_learned_more(dbacl):
    dbacl("-l small", text="one two")
    assert dbacl("-v -c small -c shake", text="").out == "small\n"
    assert dbacl("-vP -c small -c shake", text="").out == "shake\n"


def test_dbacl_path_goes_before_relative_names_only(dbacl, monkeypatch, folder):
    os.mkdir("kept")
    monkeypatch.setenv("DBACL_PATH", "kept")
    dbacl("-l river Mark_Twain.txt")
    assert os.listdir("kept") == ["river"]
    assert dbacl("-v -c river -c", f"{folder}/shake", text=GOOD) == (2, "shake\n", "")
    assert dbacl("-R -f", f"{folder}/shake", "-c", f"{folder}/shake", text=TEXT).out == f"{GOOD}\n"


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("-c absent", 0, "absent: No such file"),
        ("-c twain absent", 0, "absent: No such file"),
        ("-c twain -f 2", 0, "-f 2 is not the name or the number of any of: twain"),
        ("-Z -c twain", 0, "-Z not recognized"),
        ("-c twain -l new", 0, "either -l"),
        ("-v", 0, "either -l"),
        ("-c twain -T email:all", 0, "email:xheaders"),
        ("-c Mark_Twain.txt", 0, "not a mailfilter dbacl file"),
        ("-l new absent", 1, "absent: No such file"),
        ("-l absent/new", 1, "absent/new: No such file"),
        ("-vl new -w many", 1, "-w takes a whole number from 1 to 9"),
        ("-l new -e word", 1, "-e takes one of alpha"),
        ("-l new -g (a", 1, "'(a' is not a regular expression"),
        ("-l new -g [[:word:]]", 1, "no class [:word:]"),
        ("-l new -g (a)||2", 1, "tags a subexpression that it doesn't have"),
    ],
)
def test_failures_are_named_and_pick_no_category(dbacl, options, status, cause):
    ran = dbacl(options, text=GOOD)
    assert (ran.status, ran.out) == (status, "")
    assert ran.err.startswith("dbacl:error: ") and cause in ran.err
    assert not os.path.exists("new")


def test_a_bad_category_file_is_named_and_mended_by_learning(dbacl):
    whole = Path("twain").read_bytes()
    arrayfile.write("twain", "dbacl", 99, {}, {})
    for content, cause in (
        (Path("twain").read_bytes(), "newer mailfilter"),
        (b"# dbacl 1.14.1 dlw portable category twain \n\0\1", "written by the C dbacl"),
        (whole[:-100], "truncated"),
        (whole[:-100] + b"\xff" * 100, "damaged"),
        (b"", "not a mailfilter"),
    ):
        Path("twain").write_bytes(content)
        status, out, err = dbacl("-v -c twain", text=GOOD)
        assert (status, out, cause in err, "learn it again" in err) == (0, "", True, True)
        dbacl("-l twain Mark_Twain.txt")
        assert Path("twain").read_bytes() == whole


def test_version_and_help(dbacl):
    assert dbacl("-V").out.startswith("dbacl version ")
    assert "example:" in dbacl("--help").out
