import csv
import json
import random
import subprocess
from xml.etree import ElementTree

import pytest

from mailfilter.classifiers.registry import LEARNERS
from mailfilter.cli.main import run
from tests.support.programs import require
from tests.support.texts import prose, write, write_mail

ODD_NAMES = ["=1+1", "it's `x` $a_$ <b>", "two\nlines\x1b[0m"]
BOTH = ("--learner", "multinomial", "--learner", "perceptron")


@pytest.fixture
def evaluate(capsys):
    def call(*arguments):
        assert run(["evaluate", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return call


@pytest.fixture
def mailbox(tmp_path):
    return write_mail(tmp_path / "mail", ["cats", "dogs", "fish"], 60)


@pytest.mark.parametrize("learner", [*LEARNERS, "knn", "neural"])
def test_every_learner_tells_clear_topics_apart(evaluate, mailbox, learner):
    results = evaluate(mailbox, "--learner", learner, "--folds", 2)
    assert results["summary"][0]["accuracy"] > 0.9
    assert sum(cell["messages"] for cell in results["confusion"]) == 60


def test_precision_recall_and_confusion_on_a_test_set(evaluate, mailbox, tmp_path):
    for number, (folder, topic) in enumerate(
        [("dogs", "dogs"), ("dogs", "fish"), ("fish", "fish")]
    ):
        write(tmp_path / "test" / folder / f"{number}.txt", prose(topic, number))
    results = evaluate(mailbox, "--test", tmp_path / "test")
    assert [tuple(row.values())[1:] for row in results["folders"]] == [
        ("cats", 0, None, None),
        ("dogs", 2, 1, 0.5),
        ("fish", 1, 0.5, 1),
    ]
    mistake = {"learner": "svm", "folder": "dogs", "taken_for": "fish", "messages": 1}
    assert mistake in results["confusion"]
    assert results["summary"][0]["macro_f1"] == pytest.approx(2 / 3)


@pytest.fixture
def noise(tmp_path):
    chance = random.Random(0)
    for number in range(100):
        text = " ".join(f"w{chance.randrange(2000)}" for _ in range(150))
        write(tmp_path / "noise" / "ab"[number % 2] / f"{number}.txt", text)
    return tmp_path / "noise"


def test_selection_never_sees_the_test_part(evaluate, noise):
    """Words selected from all the documents would give over 90% on these random labels."""
    flags = "--learner", "multinomial", "--selection", "chi-square", "--features", 100
    assert evaluate(noise, *flags)["summary"][0]["accuracy"] < 0.7


def test_the_seed_decides_the_result(evaluate, noise):
    first, again, other = (
        evaluate(noise, *BOTH, "--folds", 3, "--seed", seed)["confusion"] for seed in (1, 1, 2)
    )
    assert first == again != other


def test_curves_on_training_and_test_data(evaluate, noise, tmp_path):
    plot = tmp_path / "curves.png"
    flags = "--points", 4, "--per-folder", 25, "--folds", 5, "--plot", plot
    curves = evaluate(noise, *BOTH, *flags)["curves"]
    assert [point["examples"] for point in curves] == [10, 20, 30, 40] * 2
    assert all(point["test_accuracy"] < point["train_accuracy"] == 1 for point in curves)
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_folder_names_stay_text(tmp_path, capsys):
    mailbox, plot = write_mail(tmp_path / "mail", ODD_NAMES, 12), tmp_path / "plot.svg"
    flags = ["--folds", "2", "--csv", str(tmp_path), "--plot", str(plot)]
    assert run(["evaluate", str(mailbox), *flags]) == 0
    assert "\x1b" not in capsys.readouterr().out
    with open(tmp_path / "folders.csv", encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["folder"] == "'=1+1"
    assert ODD_NAMES[1] in ElementTree.parse(plot).getroot().itertext()


@pytest.mark.parametrize(
    ("flags", "name", "text"),
    [((), "confusion-perceptron", b"`x`"), (("--points", 2), "accuracy-test", b"multinomial")],
)
def test_gnuplot_runs_the_scripts(evaluate, tmp_path, flags, name, text):
    mailbox = write_mail(tmp_path / "mail", ODD_NAMES, 12)
    evaluate(mailbox, *BOTH, "--folds", 2, "--gnuplot", tmp_path, *flags)
    command = [require("gnuplot"), f"{name}.gplot"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert done.stdout.startswith(b"%!PS")
    assert text in done.stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--folder", "cats"], "only 'cats' has any"),
        (["--folder", "cows"], "no folder 'cows'"),
        (["--folds", "61"], "too few for 61 folds"),
        (["--plot", "plot.gif"], ".png or .svg"),
        (["--plot", "/nonexistent/plot.png"], "no folder /nonexistent"),
        (["--user", "ann@example.org"], "give one MAILBOX"),
    ],
)
def test_what_cannot_work_is_explained(mailbox, capsys, flags, cause):
    assert run(["evaluate", str(mailbox), *flags]) == 1
    assert cause in capsys.readouterr().err
