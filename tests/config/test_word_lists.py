import pytest

from mailfilter.config import word_lists
from mailfilter.config.loading import load_config
from mailfilter.config.sorting import Training
from mailfilter.errors import MailfilterError
from mailfilter.features.stopwords import stop_ids
from tests.support.texts import write

WORDS = ["我們", "研究", "生命", "起源", "中華民國", "經濟", "發展", "電腦", "問題", "時間"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030", "big5"])
@pytest.mark.parametrize("line", ["{}\n", "{}\r\n", "{}\r", "{} 35 n\n", "7\t{}\n", '"{}",3\n'])
def test_word_lists_as_people_save_them(tmp_path, encoding, line):
    text = "# 這是說明\n\n" + "".join(map(line.format, WORDS))
    path = write(tmp_path / "words.txt", text.encode(encoding))
    assert word_lists.word_list(path).split() == sorted(WORDS)


@pytest.mark.parametrize(
    "text", ["und\nüber\n", "\ufeffUND, Über", "und | and\r\nu\u0308ber # over"]
)
def test_stop_words_as_people_save_them(tmp_path, text):
    found = word_lists.stop_words([], [write(tmp_path / "stop.txt", text)])
    assert list(stop_ids(found)) == list(stop_ids("und über"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "holds no Chinese"), (b"cat\n", "holds no Chinese"), (b"PK\3\4\0\0\1a", "not a text")],
)
def test_other_files_are_refused(tmp_path, data, cause):
    with pytest.raises(MailfilterError, match=cause):
        word_lists.word_list(write(tmp_path / "words", data))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"segmentation": "forward"}, "needs a word list"),
        ({"word_list": "words"}, "needs a segmentation"),
        ({"features": 5}, "needs a selection"),
        ({"features": 0, "selection": "chi-square"}, "at least 1"),
        ({"learner": "bernoulli", "weighting": "tfidf"}, "only with binary"),
        ({"stop_word_files": ["/nonexistent/stop"]}, "cannot read the word list"),
    ],
)
def test_choices_that_cannot_work_are_refused(keys, cause):
    with pytest.raises(MailfilterError, match=cause):
        Training(**keys).recipe()


def test_a_recipe_holds_the_words_of_a_file_beside_the_configuration(tmp_path):
    write(tmp_path / "words.txt", "起源\n")
    path = write(tmp_path / "m.toml", '[training]\nsegmentation="forward"\nword_list="words.txt"')
    assert load_config(path).training.recipe().word_list == "起源"
