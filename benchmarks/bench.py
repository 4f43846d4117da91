"""The speed of `evaluate` against scikit-learn, and of `replay` against one training.

Whole processes. Each side of a 10-fold run on 20 Newsgroups takes long, so those run only once.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from shlex import join

from benchmarks.classifiers import science_groups
from benchmarks.harness import MAILFILTER, table, timed

PEER = Path(__file__).with_name("bench_peer.py")


def command(*words):
    return lambda: timed(join(map(str, words)))


def against_scikit_learn(bench, title, job, root, *flags):
    ours, theirs = bench.race(
        {
            "ours": command(MAILFILTER, "evaluate", root, *flags),
            "theirs": command(sys.executable, PEER, job, root),
        }
    ).values()
    return [title, f"{ours.wall:.1f}", f"{theirs.wall:.1f}", f"{theirs.wall / ours.wall:.1f}"]


def evaluation(bench):
    news, once = bench.corpus("20news-train"), replace(bench, rounds=1)
    bayes = "--learner", "multinomial"
    with bench.workspace() as workspace:
        science = science_groups(bench, Path(workspace))
        flags = *bayes, "--learner", "perceptron", "--curve"
        rows = [
            against_scikit_learn(once, "Curves, Bayes and perceptron", "curves", science, *flags),
            against_scikit_learn(once, "20 Newsgroups, default learner", "svm", news),
            against_scikit_learn(once, "20 Newsgroups, multinomial", "bayes", news, *bayes),
        ]
    table(["10-fold run", "mailfilter, s", "scikit-learn, s", "Times as fast"], rows)


def replay(bench):
    mail = bench.corpus("spamassassin")
    with bench.workspace() as workspace:
        state = Path(workspace, "state")
        own = "env", f"XDG_STATE_HOME={state}", MAILFILTER

        def train():
            shutil.rmtree(state, ignore_errors=True)
            return command(*own, "train", "--mailbox", mail)()

        training = bench.race({"train": train})["train"].wall
        rows = [["One training", f"{training:.2f}", "1"]]
        for regime in ("perfect", "default"):
            wall = command(*own, "replay", mail, "--regime", regime)().wall
            rows.append([f"Replay, {regime}", f"{wall:.2f}", f"{wall / training:.1f}"])
    table(["spamassassin", "Seconds", "Trainings"], rows)


def run(bench):
    evaluation(bench)
    replay(bench)
