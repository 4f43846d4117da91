"""How often mail goes to the right folder, at default settings, by the replay protocol."""

import random
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.harness import table
from benchmarks.protocol import ENRON, SPAM, one_minus_roca, share, steps, with_inbox
from mailfilter.classifiers.recipe import Recipe
from mailfilter.config.sorting import Sorting
from mailfilter.mailboxes.mailbox import INBOX, SEEN, Folder
from mailfilter.mailboxes.roles import role_of
from mailfilter.message.reading import read_message
from mailfilter.parallel import parallel_map
from mailfilter.sorting.fitting import fit_model
from mailfilter.sorting.judging import Judge
from mailfilter.sorting.records import records_of
from mailfilter.sorting.teaching import PLACES, lessons

NOW = 2e9  # Long after all of this mail.


class Result(NamedTuple):
    true: str
    known: bool  # Its folder had training mail.
    folder: str
    best: str
    probability: float
    spam: float


@cache
def load(bench, name):
    messages = bench.messages(name)
    return [f for f, _ in messages], [read_message(path.read_bytes()) for _, path in messages]


def trained(folders, records):
    names = sorted(set(folders))
    places = np.zeros(len(folders), PLACES)
    places["folder"], places["flags"] = np.searchsorted(names, folders), SEEN
    taught = lessons([Folder(n, role_of(n)) for n in names], places, records.facts, {}, NOW)
    return Judge(fit_model(Recipe(), records, taught, Sorting(), NOW), Sorting())


def replay(folders, documents, *changed, learn=lambda folder: True, bounds=None):
    """The results for `documents`, and then for each changed version of them."""
    records = records_of(documents, Recipe())

    def step(span):
        start, end = span
        rows = [row for row in range(start) if learn(folders[row])]
        judge = trained([folders[row] for row in rows], records.take(np.array(rows)))
        known = {folders[row] for row in rows}
        return [
            [
                Result(true, true in known, v.folder, v.best, v.probability, p.get("spam", 0))
                for true, (v, p) in zip(folders[start:end], judge.judge(d[start:end]), strict=True)
            ]
            for d in (documents, *changed)
        ]

    parts = parallel_map(step, bounds or steps(len(folders)))
    return [[result for part in same for result in part] for same in zip(*parts, strict=True)]


def padded(documents, fillers, before=b"", prefix=b""):
    """Each document, followed by 3,000 bytes of a filler's text."""
    chance = random.Random(0)
    long = [filler.text[:3000] for filler in fillers if len(filler.text) > 3000]
    texts = (before + chance.choice(long).replace(b"\n", b"\n" + prefix) for _ in documents)
    return [d._replace(text=d.text + b"\n\n" + t) for d, t in zip(documents, texts, strict=True)]


def quoting(documents, fillers):
    return padded(documents, fillers, b"On Monday, someone wrote:\n> ", b"> ")


def honesty(results):
    sure = [r for r in results if 0.9 <= r.probability <= 0.99]
    stated = 100 * np.mean([r.probability for r in sure])
    return f"{stated:.1f} / {share([r.best == r.true for r in sure])}"


def spam(bench):
    folders, documents = load(bench, SPAM)
    good = [d for folder, d in zip(folders, documents, strict=True) if folder == "ham"]
    runs = replay(folders, documents, padded(documents, good), quoting(documents, good))
    rows = []
    for title, results in zip(("As it is", "Innocent text after it", "Quoted"), runs, strict=True):
        rows.append([
            title,
            share([r.best != r.true for r in results]),
            one_minus_roca([r.true == "spam" for r in results], [r.spam for r in results]),
            share([r.folder == "spam" for r in results if r.true == "ham"]),
            share([r.folder == "spam" for r in results if r.true == "spam"]),
            honesty(results),
        ])  # fmt: skip
    table([SPAM, "error", "1-ROCA", "ham lost", "spam caught", "0.9-0.99: said / right"], rows)


def beside_junk(bench, folders, documents):
    """The same mailbox with the public spam spread evenly through it."""
    junk = [d for folder, d in zip(*load(bench, SPAM), strict=True) if folder == "spam"]
    junk = [d._replace(named={**d.named, b"date": b""}) for d in junk]
    places = np.append(np.arange(len(folders)), np.linspace(0, len(folders) - 1, len(junk)) + 0.5)
    order = places.argsort(kind="stable")
    labels, mail = folders + ["spam"] * len(junk), documents + junk
    bounds = places[order].searchsorted(steps(len(folders))).tolist()
    (results,) = replay([labels[n] for n in order], [mail[n] for n in order], bounds=bounds)
    return [result for result in results if result.true != "spam"]


def mailbox(bench, name):
    folders, documents = load(bench, name)
    plain, quoted = replay(folders, documents, quoting(documents, documents))
    (merged,) = replay(with_inbox(folders), documents)
    largest = sorted(set(folders), key=lambda folder: -folders.count(folder))[:2]
    strangers = load(bench, SPAM)[1][-len(documents) :]
    narrow, strange = replay(folders, documents, strangers, learn=largest.__contains__)
    known = [r for r in plain if r.known]
    junked = [r for r in beside_junk(bench, folders, documents) if r.known]
    figures = {
        "error": share([r.best != r.true for r in known]),
        "filed": share([r.folder != INBOX for r in known]),
        "misfiled": share([r.folder != r.true for r in known if r.folder != INBOX]),
        "0.9-0.99: said / right": honesty(known),
        "with INBOX: moved out of it": share(
            [r.folder != INBOX for r in merged if r.true == INBOX]
        ),
        "with INBOX: the rest filed rightly": share(
            [r.folder == r.true for r in merged if r.known and r.true != INBOX]
        ),
        "error beside a Junk folder": share([r.best != r.true for r in junked]),
        "filed beside a Junk folder": share([r.folder != INBOX for r in junked]),
        "error above a long unrelated quotation": share(
            [r.best != r.true for r in quoted if r.known]
        ),
        "two folders learned: strangers' mail stays": share([r.folder == INBOX for r in strange]),
        "two folders learned: the other folders' mail stays": share(
            [r.folder == INBOX for r in narrow if not r.known]
        ),
    }
    return figures, *([r.folder == INBOX for r in run if not r.known] for run in (merged, plain))


def run(bench):
    spam(bench)
    columns, *stays = zip(*(mailbox(bench, name) for name in ENRON), strict=True)
    table(["In %", *ENRON], [[key, *(column[key] for column in columns)] for key in columns[0]])
    merged, plain = (share([stayed for some in run for stayed in some]) for run in stays)
    print(f"Mail whose folder does not exist yet stays in INBOX: {merged}; with no INBOX, {plain}")
