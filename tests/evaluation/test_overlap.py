import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.cli.main import run
from mailfilter.evaluation.overlap import VARIANTS, Text, find
from tests.support.texts import write

FOX = "The quick brown fox jumped over the lazy dog."


def words(seed, length):
    """As in real text, a few words are very common."""
    vocabulary = [f"w{rank}" for rank in range(1, 3000)]
    return random.Random(seed).choices(vocabulary, [1 / rank for rank in range(1, 3000)], k=length)


def places(source, suspect, *more):
    found = find(Text(" ".join(source)), Text(" ".join(suspect)), *more)
    return [(passage.suspect, passage.source) for passage in found]


@pytest.mark.parametrize("variants", [VARIANTS, *([variant] for variant in VARIANTS)])
def test_passages_are_found_with_their_places(variants):
    source, own = words(1, 3000), ["own"] * 30
    edited = source[2000:2040]
    edited[10], edited[25:26] = "changed", ["three", "new", "words"]
    suspect = own + edited + own + source[100:160] + source[900:915]
    assert places(source, suspect, variants) == [
        (range(30, 72), range(2000, 2040)),
        (range(102, 162), range(100, 160)),
        (range(162, 177), range(900, 915)),
    ]


def test_the_same_vocabulary_is_no_copy():
    assert places(words(1, 5000), words(2, 5000)) == []


@pytest.mark.parametrize("text", [words(1, 500), words(1, 40) * 3, FOX.split(), ["two", "words"]])
def test_a_text_is_one_copy_of_itself(text):
    assert places(text, text) == [(range(len(text)),) * 2]


@given(*[st.lists(st.sampled_from("abcd"), min_size=2, max_size=150)] * 2)
def test_passages_never_overlap(source, suspect):
    covered = [word for passage, _ in places(source, suspect) for word in passage]
    assert covered == sorted(set(covered) & set(range(len(suspect))))


def test_bernoulli_alone_counts_what_is_absent():
    suspect = Text(FOX.replace("lazy", "sleepy"))
    (whole,), (edited,) = (find(Text(FOX), text) for text in (Text(FOX), suspect))
    assert whole.log_odds["bernoulli"] == pytest.approx(whole.log_odds["multinomial"])
    assert 0 < edited.log_odds["bernoulli"] < edited.log_odds["multinomial"]


def test_chinese_needs_no_spaces():
    passage = "农村工业化与农业现代化必须协调发展才能提高劳动生产率"
    suspect = Text(f"今天天气很好。{passage}。我们去公园散步")
    (found,) = find(Text(f"第二章讨论阶段理论：{passage}，这是结论"), suspect)
    assert suspect.quote(found.suspect) == passage


def test_the_command_gives_lines_and_quotations(tmp_path, capsys):
    source = write(tmp_path / "a.html", f"<p>Nothing here.</p>\n<p>{FOX}</p>")
    text = "Note: my own work\r\n\r\nTHE quick, brown fox jumped\r\nover the lazy dog!"
    suspect = write(tmp_path / "b.txt", text.encode("utf-16"))
    assert run(["overlap", str(source), str(suspect), "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert results["summary"] == [{"words": 13, "copied_words": 9}]
    (passage,) = results["passages"]
    assert (passage["source"], passage["source_first_line"]) == (FOX[:-1], 2)
    assert run(["overlap", str(source), str(suspect)]) == 0
    assert "suspect, lines 3-4: THE quick, brown" in capsys.readouterr().out


@pytest.mark.parametrize(("data", "cause"), [(b"", "too few words"), (b"%PDF-1.4 a b", "as text")])
def test_other_files_are_refused(tmp_path, capsys, data, cause):
    path = str(write(tmp_path / "file", data))
    assert run(["overlap", path, path]) == 1
    assert cause in capsys.readouterr().err
