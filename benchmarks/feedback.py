"""Simulated users who correct only some of our errors, and a new user with only the site's model.

The first fifth of each corpus is already filed. The rest arrives in blocks, each judged by a model
of the mailbox as the user has left it. They look at a random half, and file that half rightly.
"""

import shutil
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from benchmarks.harness import table
from mailfilter.classifiers.recipe import Recipe
from mailfilter.config.site import Config
from mailfilter.config.sorting import Sorting, Training
from mailfilter.mailboxes.mailbox import DATED, INBOX, SEEN, Folder, Role
from mailfilter.message.reading import read_message
from mailfilter.parallel import parallel_map
from mailfilter.sorting.fitting import fit_model
from mailfilter.sorting.identity import name_key
from mailfilter.sorting.judging import Judge
from mailfilter.sorting.records import ACTIONS, Records, records_of
from mailfilter.sorting.sorter import site_model
from mailfilter.sorting.store import site_user
from mailfilter.sorting.teaching import DAY, PLACES, lessons
from mailfilter.sorting.training import train_user

CORPORA = ("spamassassin", "enron-lokay-m", "enron-farmer-d", "enron-beck-s")
BLOCKS = 8
PER_DAY = 20
JUNK = "Junk"


class Habits(NamedTuple):
    name: str
    share_seen: float = 0.5
    opens_junk: bool = True
    marks_all_read: bool = False
    mode: str = "file"


USERS = (
    Habits("reads half"),
    Habits("never opens Junk", opens_junk=False),
    Habits("marks everything read", marks_all_read=True),
    Habits("tag-only mode", mode="tag"),
)
PERFECT = Habits("perfect labels", share_seen=1)


class Mail(NamedTuple):
    folders: list[Folder]
    truth: np.ndarray
    records: Records


def load(bench, corpus):
    renamed = {"ham": INBOX, "spam": JUNK} if corpus == "spamassassin" else {}
    messages = [(renamed.get(folder, folder), path) for folder, path in bench.messages(corpus)]
    names = list(dict.fromkeys([INBOX, *(folder for folder, _ in messages)]))
    roles = {INBOX: Role.INBOX, JUNK: Role.JUNK}
    documents = [read_message(path.read_bytes()) for _, path in messages]
    records = records_of(documents, Recipe(), keep_text=True)
    records.facts["date"] = 0
    truth = np.array([names.index(folder) for folder, _ in messages])
    return Mail([Folder(name, roles.get(name, Role.FOLDER)) for name in names], truth, records)


def replay(mail, habits, plain):
    """Errors, filings, wrong filings and messages. `plain` learns all that is in each folder."""
    names = [folder.name for folder in mail.folders]
    truth, facts, total = mail.truth, mail.records.facts.copy(), len(mail.truth)
    places = np.zeros(total, PLACES)
    places["folder"], places["flags"] = truth, SEEN
    places["arrived"] = DATED + np.arange(total) * DAY / PER_DAY
    looks = np.random.default_rng(0).random(total) < habits.share_seen
    sorting, tally = Sorting(mode=habits.mode), np.zeros(4, int)
    for start, end in pairwise(np.linspace(total // 5, total, BLOCKS + 1).astype(int)):
        now = places["arrived"][start] + plain * 100 * DAY  # Then nothing waits to be filed.
        taught = lessons(mail.folders, places[:start], facts[:start], {}, now)
        stored = Records(facts[:start], replace(mail.records.batch, documents=()))
        model = fit_model(Recipe(), stored, taught, sorting, now)
        batch = mail.records.batch.take(np.arange(start, end))
        # Where no mail belongs in INBOX, what is left there is no rival for the likeliest folder.
        known = {names[label] for label in truth[:start]}
        judgements = Judge(model, sorting).judge(batch.documents, None, batch)
        for row, (verdict, probabilities) in enumerate(judgements, start):
            right = names[truth[row]]
            if right in known:
                best = max(known & probabilities.keys(), key=probabilities.get)
                filed = verdict.folder != INBOX
                tally += (best != right, filed, filed and verdict.folder != right, 1)
            if not plain:
                facts["action"][row] = ACTIONS[verdict.action]
                facts["placed"][row] = name_key(verdict.folder)
            if not looks[row] or (verdict.folder == JUNK and not habits.opens_junk):
                places["folder"][row] = names.index(verdict.folder)
                places["flags"][row] = SEEN * habits.marks_all_read
    return tally


def simulated_users(bench):
    rows = []
    for corpus in CORPORA:
        mail = load(bench, corpus)
        has_junk = any(folder.role is Role.JUNK for folder in mail.folders)
        users = [habits for habits in USERS if habits.opens_junk or has_junk]
        # Plain retraining takes no notice of flags.
        unflagged = {habits: habits._replace(name="", marks_all_read=False) for habits in users}
        runs = [(PERFECT, True), *product(users, [False]), *product({*unflagged.values()}, [True])]
        tallies = parallel_map(lambda run, mail=mail: replay(mail, *run), runs)
        results = dict(zip(runs, tallies, strict=True))
        perfect = results[PERFECT, True]
        for habits in users:
            errors, filed, misfiled, total = results[habits, False]
            plain = results[unflagged[habits], True]
            rows.append(
                [corpus, habits.name]
                + [f"{each / total:.2%}" for each in (perfect[0], errors, plain[0])]
                + [f"{errors / perfect[0]:.2f}", f"{filed / total:.1%}", f"{plain[1] / total:.1%}"]
                + [f"{misfiled / filed:.1%}" if filed else "-"]
            )
    errors = ["Error: perfect labels", "Ours", "Plain retraining", "Ours / perfect"]
    table(["Corpus", "User", *errors, "Filed", "Filed: plain", "Misfiled"], rows)


def new_user(bench):
    messages, rows = bench.messages("spamassassin"), []
    documents = [read_message(path.read_bytes()) for _, path in messages]
    is_spam = np.array([folder == "spam" for folder, _ in messages])
    others = [read_message(p.read_bytes()) for name in CORPORA[1:] for _, p in bench.messages(name)]
    for share in (0.25, 0.5, 0.75):
        split = int(len(messages) * share)
        with bench.workspace() as name:
            root = bench.scratch / name
            for folder, path in messages[:split]:
                (root / "mail" / folder).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, root / "mail" / folder)
            config = Config(root / "state", training=Training(site_mailboxes=(f"{root}/mail",)))
            train_user(config, site_user(config))
            judge = Judge(None, Sorting(), site_model(config))
            junked = np.array([each.verdict.spam for each in judge.judge(documents[split:])])
            lost_elsewhere = np.mean([each.verdict.spam for each in judge.judge(others)])
        spam, ham = junked[is_spam[split:]], junked[~is_spam[split:]]
        shares = (f"{some.mean():.2%} ({some.sum():,} of {len(some):,})" for some in (spam, ham))
        rows.append([f"the first {share:.0%}", *shares, f"{lost_elsewhere:.2%}"])
    table(["The site's mail", "Later spam caught", "Later ham lost", "Enron mail lost"], rows)


def run(bench):
    simulated_users(bench)
    new_user(bench)
