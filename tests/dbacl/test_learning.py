"""What dbacl -l takes as features, and what it keeps of them."""

import os
from pathlib import Path

import pytest

LINE = "It's $5.99, Bob@Example.org."


def rows(ran):
    """From the output of -d: each token's count."""
    found = [line.split() for line in ran.out.splitlines() if not line.startswith("#")]
    return {token[2:-5].replace("[]", "+"): int(count) for _, _, count, _, token in found}


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ("", LINE, "it s bob example org"),
        ("-j", LINE, "It s Bob Example org"),
        ("-e alnum", LINE, "it s 5 99 bob example org"),
        ("-e graph", LINE, "it's $5.99, bob@example.org."),
        ("-e cef", LINE, "it's $5.99 bob example.org"),
        ("-e adp", LINE, "it' s $ 5. 99, bob@ example. org."),
        ("-e adp", "a.中文", "a. 中文"),
        ("-e char", "Aé 1.", "a é 1 ."),
        ("", "Größe, ПРИВЕТ — “café”", "grösse привет café"),
        ("-j", "Größe, ПРИВЕТ — “café”", "Größe ПРИВЕТ café"),
        ("", "中文", "中 中文 文"),
        ("-w 2", "a b, c\nd", "a b a+b c b+c d"),
        ("-w 3", "a b c", "a b a+b c b+c a+b+c"),
        ("-w 2 -S", "a\nb", "a b a+b"),
        ("-w 2 -M", "a b\nc", "a b a+b c"),
        ("-T xml", "<a href='x'>one</a><b>two &amp; three</b><!-- no -->", "one two three"),
        ("-T html", "<p>one<script>no</script><a href='link'>two</a>", "one two"),
        ("-T html:links -T html:alt", "<a href='//b.c'><img alt='pic'>a</a>", "a b c pic"),
        ("-T html:scripts -T html:comments", "a<script>b</script><!--c-->", "a b c"),
        ("-T html:styles -T html:forms", "a<style>b</style><input value=c>", "a b c"),
    ],
)
def test_built_in_features(tokens, options, text, expected):
    assert tokens(options, text=text) == expected.split()


@pytest.mark.parametrize(
    ("regex", "text", "expected"),
    [
        ("([a-z]+) ([a-z]+)", "to be or", "to+be o+be be+or e+or"),
        ("([a-z]+) ([a-z]+)||2", "to be", "be be"),
        ("^([[:upper:]])([[:alpha:]]+)", "Ab Cd\nEf", "a+b e+f"),
        ("[[:digit:]]{2}", "x 123", "12 23"),
        ("([a-z])[^a-z]([a-z])", "a\nb c", "b+c"),
        ("([a-z]+)$", "a bc\r\nd\r\n", "bc c d"),
        ("^(a|ab|abc)", "abcd", "abc"),
        (r"([\.]x)", r"\x .x yx", r"\x .x"),
        ("([]a[])", "][ba", "] [ a"),
        (r"\<([a-z]+)\>", "one two", "one two"),
        ("(x*)y", "y xy", "x"),
        ("^([[:alpha:]]+)", "Éte\u0301 x", "éte\u0301".replace("e\u0301", "é")),
    ],
)
def test_regexes(tokens, regex, text, expected):
    assert tokens("-w 3 -g", regex, text=text) == expected.split()


def test_regexes_ignore_case_unless_told(tokens):
    assert tokens("-g", "([a-z])", text="aB") == ["a", "b"]
    assert tokens("-j -g", "([A-Z])", text="aB") == ["B"]


def test_the_dump_has_each_match_counted_once(dbacl):
    ran = dbacl("-dv -l tiny -g", "(^| )([a-z]+)||2", "-g", "([a-z]+) ([a-z]+)", text="to be to be")
    assert rows(ran) == {"to": 2, "be": 2, "to+be": 2, "o+be": 2, "be+to": 1, "e+to": 1}
    assert os.path.exists("tiny")


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ("", "abcde"),
        ("-h 1", "ab"),
        ("-h 1 -H 2", "abcd"),
        ("-z 3", "ab"),
        ("-z -1", "a"),
        ("-r", ""),
    ],
)
def test_limits_keep_the_commonest_features(dbacl, options, kept):
    ran = dbacl(f"-d -l tiny {options}", text="e d d c c c b b b b a a a a a")
    assert "".join(rows(ran)) == kept
    assert ("raise -h" in ran.err) == ("-h" in options)


def test_decimation_keeps_its_share(dbacl):
    counts = rows(dbacl("-d -x 2 -w 2 -l tiny", text="a b\n" * 4000))
    assert counts["a+b"] == counts["b"]
    assert [counts["a"], counts["b"]] == pytest.approx([1000, 1000], rel=0.1)


def test_the_reference_alone_knows_spelling_unless_it_is_uniform(dbacl):
    for measure in "dirichlet", "maxent", "uniform":
        dbacl(f"-r -L {measure} -l letters Mark_Twain.txt")
        likely, unlikely = (dbacl("-n -c letters", text=w).scores[0] for w in ("thand", "dnhta"))
        assert likely == unlikely if measure == "uniform" else likely < unlikely - 5


def test_verbose_learning_says_what_was_counted(dbacl):
    assert "picked up 3 (2 distinct) tokens" in dbacl("-v -l tiny", text="a b a").out


def test_kept_counts_carry_learning_on(dbacl):
    dbacl("-w 2 -l both Mark_Twain.txt William_Shakespeare.txt")
    dbacl("-w 2 -o river -l steps Mark_Twain.txt")
    dbacl("-w 2 -O river -l merged William_Shakespeare.txt")
    dbacl("-w 2 -o river -l steps William_Shakespeare.txt")
    assert len(set(dbacl("-n -c both -c steps -c merged", text="the old king").scores)) == 1
    assert "other options" in dbacl("-o river -l steps Mark_Twain.txt").err


def test_empty_input_makes_a_new_category_but_spares_an_old_one(dbacl, learned):
    before = Path("twain").read_bytes()
    status, _, err = dbacl("-l twain", text="")
    assert (status, "stays as it was" in err, Path("twain").read_bytes()) == (0, True, before)
    assert dbacl("-T email -w 2 -d -l empty", text="").status == 0
    assert dbacl("-v -c empty -c twain", text="howdy").out == "twain\n"


def test_only_a_category_is_ever_replaced(dbacl):
    before = Path("Mark_Twain.txt").read_bytes()
    os.mkfifo("pipe")
    for name in "Mark_Twain.txt", "pipe", ".":
        status, _, err = dbacl(f"-l {name} William_Shakespeare.txt")
        assert (status, "is not a category" in err) == (1, True)
    assert Path("Mark_Twain.txt").read_bytes() == before


def test_a_failed_write_leaves_the_old_category_whole(dbacl, learned, monkeypatch):
    before, names = Path("twain").read_bytes(), sorted(os.listdir())

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    status, _, err = dbacl("-l twain William_Shakespeare.txt")
    assert (status, "No space" in err) == (1, True)
    assert (Path("twain").read_bytes(), sorted(os.listdir())) == (before, names)
