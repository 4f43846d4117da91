"""The peers' accuracy by the replay protocol. dbacl's is in `dbacl_accuracy`."""

import re
import subprocess
from email import message_from_bytes
from pathlib import Path

import numpy as np

from benchmarks.accuracy import load, replay
from benchmarks.harness import peer, table
from benchmarks.protocol import ENRON, SPAM, one_minus_roca, share, steps
from mailfilter.parallel import parallel_map

# Each peer yields, for each message that is tested: its guess, how sure it is, and a spam score.


def output(*command, given=b""):
    return subprocess.run(command, input=given, capture_output=True).stdout.decode("latin-1")


def bogofilter(messages, work):
    command, learned = (peer("bogofilter"), "-C", "-d", work), 0
    for start, end in steps(len(messages)):
        for name, flag in ("ham", "-n"), ("spam", "-s"):
            if paths := [path for folder, path in messages[learned:start] if folder == name]:
                output(*command, flag, "-B", *paths)
        learned = start
        for line in output(
            *command, "-TT", "-B", *(p for _, p in messages[start:end])
        ).splitlines():
            score = float(line.split()[-1])
            yield "spam" if score > 0.52 else "ham", abs(score - 0.52), score


def crm114(messages, work):
    """OSB, trained on errors and near-errors."""
    crm, known, learned = peer("crm"), [], 0

    def classify(raw):
        files = " ".join(f"{work}/{name}.css" for name in known)
        program = f"-{{ isolate (:s:); {{ classify <osb unique microgroom> ({files}) (:s:) }}; output /:*:s:/ }}"  # noqa: E501
        scores = [
            float(x) for x in re.findall(r"(?m)^#\d+ .*pR: *(\S+)", output(crm, program, given=raw))
        ]
        return dict(zip(known, scores, strict=True))

    for start, end in steps(len(messages)):
        for folder, path in messages[learned:start]:
            raw = path.read_bytes()
            if folder not in known or len(known) < 2 or classify(raw)[folder] < 10:
                output(
                    crm, f"-{{ learn <osb unique microgroom> ({work}/{folder}.css) }}", given=raw
                )
                known += [folder] * (folder not in known)
        learned = start
        for _, path in messages[start:end]:
            scores = classify(path.read_bytes())
            best = max(scores, key=scores.get)
            yield best, scores[best], scores.get("spam", 0)


def scikit_learn(messages, work):
    """TF-IDF of the headers and the decoded text parts, and LinearSVC."""
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
    from sklearn.svm import LinearSVC

    def text(path):
        message = message_from_bytes(path.read_bytes())
        parts = (
            p.get_payload(decode=True) for p in message.walk() if p.get_content_maintype() == "text"
        )
        return " ".join([*map(str, message.values()), *(p.decode("latin-1") for p in parts if p)])

    counts = CountVectorizer().fit_transform(text(path) for _, path in messages)
    for start, end in steps(len(messages)):
        known = counts[:, np.flatnonzero(counts[:start].sum(axis=0).A1)]
        values = TfidfTransformer(sublinear_tf=True).fit(known[:start]).transform(known[:end])
        svm = LinearSVC(random_state=0).fit(values[:start], [f for f, _ in messages[:start]])
        scores = svm.decision_function(values[start:])
        for row in np.column_stack((-scores, scores)) if scores.ndim == 1 else scores:
            yield svm.classes_[row.argmax()], row.max() - np.sort(row)[-2], row[-1]


def run(bench):
    peer("bogofilter"), peer("crm")
    for name in SPAM, *ENRON:
        messages, (ours,) = bench.messages(name), replay(*load(bench, name))
        rows = np.flatnonzero([result.known for result in ours])
        truth = np.array([result.true for result in ours])[rows]
        filed = sum(result.folder != "INBOX" for result in ours if result.known)

        def guesses(filter_, messages=messages):
            with bench.workspace() as work:
                return list(filter_(messages, Path(work)))

        filters = [crm114, scikit_learn, *[bogofilter] * (name == SPAM)]
        names = ["mailfilter", *(each.__name__.replace("_", "-") for each in filters)]
        results = [[(r.best, r.probability, r.spam) for r in ours], *parallel_map(guesses, filters)]
        lines = []
        for title, result in zip(names, results, strict=True):
            best, sureness, spam = (np.array(column)[rows] for column in zip(*result, strict=True))
            wrong, surest = best != truth, np.argsort(-sureness, kind="stable")[:filed]
            roca = one_minus_roca(truth == "spam", spam) if name == SPAM else "-"
            lines.append([title, share(wrong), roca, share(wrong[surest])])
        table([name, "error", "1-ROCA", f"wrong among its surest {filed / len(rows):.0%}"], lines)
