"""LMTP with two workers: small mail among 25 MB messages, and 1,000 users against one.

Every user has a file of their own, but 1,000 of them are copies of one model (2,000 messages of
enron-lokay-m, in its 10 largest folders). One more has 200 folders, cut from 20news-train.
"""

import base64
import os
import random
import threading
from collections import Counter
from functools import partial

from benchmarks import load, serving
from benchmarks.harness import table
from tests.support.clients import Client, as_data
from tests.support.daemon import Daemon
from tests.support.instances import descendants, public_folder
from tests.support.serving import Site, anonymous_megabytes

USERS = 1000
DELIVERIES = 6000


def run(bench):
    with public_folder(bench.scratch) as root:
        _latency(bench, Site(root))
    with public_folder(bench.scratch) as root:
        _many_users(bench, Site(root))


def _latency(bench, site):
    messages = bench.messages("spamassassin")
    user = serving.add_user(
        site, "ann@example.org", *serving.train(site.root / "t", messages[:2000])
    )
    jobs = [load.LMTP.encode(path.read_bytes(), user) for _, path in messages[2000:]]
    large = as_data(
        b"Subject: Photos\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nHere they are.\n"
        b"--b\nContent-Type: application/zip\nContent-Transfer-Encoding: base64\n\n"
        + base64.encodebytes(os.urandom(18_300_000))
        + b"--b--\n"
    )
    small = partial(load.drive, load.LMTP, site.lmtp, jobs, connections=load.CONNECTIONS - 1)
    counts = []

    def among_large():
        over = threading.Event()
        counts.append(0)

        def send_large():
            with Client(site.lmtp) as client:
                while not over.is_set():
                    client.begin([user])
                    assert client.end(large)[0].startswith("250")
                    counts[-1] += 1

        sender = threading.Thread(target=send_large)
        sender.start()
        try:
            return small()
        finally:
            over.set()
            sender.join()

    with Daemon(site.configure(daemon="workers = 2")):
        contenders = {"alone": small, "among 25 MB messages": among_large}
        runs = load.median_runs(bench.rounds, contenders, key=lambda each: each.p99)
    table(
        [
            "Small messages, 7 connections",
            "99th percentile",
            "Times the usual",
            "Messages a second",
        ],
        [
            [name, f"{x.p99 * 1e3:.1f} ms", f"{x.p99 / runs['alone'].p99:.2f}", f"{x.rate:,.0f}"]
            for name, x in runs.items()
        ],
    )
    print(f"Large messages stored during each run: {', '.join(map(str, counts))}\n")


def _many_users(bench, site):
    lokay = bench.messages("enron-lokay-m")
    largest = dict(Counter(name for name, _ in lokay).most_common(10))
    usual = serving.train(site.root / "usual", [x for x in lokay if x[0] in largest][:2000])
    posts = random.Random(0).sample(bench.messages("20news-train"), 4000)
    cut = [(f"{name.replace('.', '-')}-{n % 10}", path) for n, (name, path) in enumerate(posts)]
    users = [serving.add_user(site, f"user{n}@example.org", *usual) for n in range(USERS)]
    users.append(
        serving.add_user(site, "wide@example.org", *serving.train(site.root / "wide", cut))
    )
    chance = random.Random(0)
    mail = [path.read_bytes() for _, path in chance.choices(lokay, k=DELIVERIES)]
    with Daemon(site.configure(daemon="workers = 2")) as daemon:

        def driver(recipients):
            jobs = [load.LMTP.encode(raw, chance.choice(recipients)) for raw in mail]
            return partial(load.drive, load.LMTP, site.lmtp, jobs, [daemon.process.pid])

        contenders = {"one": driver(users[:1]), f"{len(users):,}": driver(users)}
        contenders[f"{len(users):,}"]()  # Not timed: it opens the models.
        runs = load.median_runs(bench.rounds, contenders)
        megabytes = anonymous_megabytes([daemon.process.pid, *descendants(daemon.process.pid)])
        assert site.metric('verdicts_total{action="unjudged"}') == 0, daemon.log()[-1000:]
    table(
        ["Users", "Messages a second", "Of the one-user rate", "CPU a message"],
        [
            [
                name,
                f"{x.rate:,.0f}",
                f"{x.rate / runs['one'].rate:.0%}",
                f"{x.cpu / DELIVERIES * 1e6:.0f} µs",
            ]
            for name, x in runs.items()
        ],
    )
    print(f"Anonymous memory of all its processes (Pss_Anon) afterwards: {megabytes:.0f} MB\n")
