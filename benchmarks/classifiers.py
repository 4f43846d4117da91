"""The accuracy of every learner, selection and segmentation, and the two learning curves.

Maximum matching needs a word list: put jieba's `dict.txt` in the corpora's folder, or name one in
the environment as WORD_LIST.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import get_args

from benchmarks.harness import MAILFILTER, table
from mailfilter.classifiers.choices import MATCHING, SegmentationName, SelectionName
from mailfilter.classifiers.registry import LEARNERS
from mailfilter.evaluation.validation import BASELINES

SCIENCE = ("sci.electronics", "sci.med", "sci.space")


def science_groups(bench, root):
    """The first 300 posts of each of three groups."""
    for group in SCIENCE:
        (root / group).mkdir()
        for path in sorted((bench.corpus("20news-train") / group).iterdir())[:300]:
            shutil.copy(path, root / group)
    return root


def evaluate(*arguments):
    command = [MAILFILTER, "evaluate", *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command))


def accuracy(*arguments):
    return f"{evaluate(*arguments)['summary'][0]['accuracy']:.1%}"


def newsgroups(bench):
    split = bench.corpus("20news-train"), "--test", bench.corpus("20news-test")
    found = evaluate(*split, *(f"--learner={name}" for name in (*LEARNERS, *BASELINES)))["summary"]
    table(
        ["20 Newsgroups, bydate", "Accuracy", "Training, CPU s", "Test, CPU s"],
        [
            [
                row["learner"],
                f"{row['accuracy']:.1%}",
                f"{row['train_seconds']:.2f}",
                f"{row['test_seconds']:.2f}",
            ]
            for row in found
        ],
    )
    table(
        ["Multinomial, 10,000 words by", "Accuracy"],
        [
            [name, accuracy(*split, "--learner=multinomial", "--selection", name)]
            for name in get_args(SelectionName)
        ],
    )


def chinese(bench):
    words = Path(os.environ.get("WORD_LIST", bench.corpora / "dict.txt"))
    rows = []
    for name in get_args(SegmentationName):
        flags = ["--segmentation", name, *(["--word-list", words] if name in MATCHING else [])]
        possible = name not in MATCHING or words.exists()
        rows.append([name, accuracy(bench.corpus("fudan"), *flags) if possible else "no word list"])
    table(["fudan, 10-fold, default learner", "Accuracy"], rows)


def curves(bench):
    with bench.workspace() as workspace:
        root = science_groups(bench, Path(workspace))
        points = evaluate(root, "--learner=multinomial", "--learner=perceptron", "--curve")[
            "curves"
        ]
    keys = ("train_accuracy", "test_accuracy")
    table(
        ["Examples", "Bayes, training", "Perceptron, training", "Bayes, test", "Perceptron, test"],
        [
            [f"{pair[0]['examples']:.0f}", *(f"{point[key]:.1%}" for key in keys for point in pair)]
            for pair in zip(points[:10], points[10:], strict=True)
        ],
    )


def run(bench):
    newsgroups(bench)
    chinese(bench)
    curves(bench)
