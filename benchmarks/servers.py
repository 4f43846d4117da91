"""LMTP, the proxy, the content filter and the milter, beside Dovecot, procmail and rspamd.

Each classifier learns from spamassassin's first 2,000 messages. The other 4,046 are then sent over
8 connections (the first 1,000 of them, for procmail). Whatever stores mail syncs it.
"""

from contextlib import ExitStack
from functools import partial

from benchmarks import load, serving
from benchmarks.harness import peer, table
from tests.support.daemon import Daemon
from tests.support.dovecot import Dovecot
from tests.support.instances import free_port, public_folder
from tests.support.serving import Site

USER = "ann@example.org"
DOVECOT, PROCMAIL, RSPAMD = "Dovecot LMTP, no filter", "procmail with dbacl", "rspamd, Bayes alone"
PEERS = {
    "LMTP, storing": [DOVECOT, PROCMAIL],
    "LMTP proxy and Dovecot": [DOVECOT],
    "content filter": [RSPAMD],
    "milter": [RSPAMD],
}


def run(bench):
    for program in ("dovecot", "procmail", "dbacl", "rspamd", "redis-server", "smtp-sink"):
        peer(program)
    messages = bench.messages("spamassassin")
    training, paths = messages[:2000], [path for _, path in messages[2000:]]
    with public_folder(bench.scratch) as root, ExitStack() as stack:
        (root / "proxy").mkdir()
        site, proxied, sink = Site(root), Site(root / "proxy"), free_port()
        learned = serving.train(root / "training", training)
        for each in (site, proxied):
            serving.add_user(each, USER, *learned)
        dovecot = stack.enter_context(Dovecot(proxied.root, [USER]))
        stack.enter_context(serving.smtp_sink(sink))
        ours = stack.enter_context(Daemon(site.configure(daemon="", filter_to=sink)))
        proxy = stack.enter_context(
            Daemon(proxied.configure(daemon="", proxy_to=dovecot.lmtp_port))
        )
        scanner, rspamd = stack.enter_context(serving.rspamd(root / "rspamd", training))
        check = load.Http("/checkv2")

        def driver(protocol, port, *pids):
            jobs = [protocol.encode(path.read_bytes(), USER) for path in paths]
            return partial(load.drive, protocol, port, jobs, pids)

        contenders = {
            "LMTP, storing": driver(load.LMTP, site.lmtp, ours.process.pid),
            DOVECOT: driver(load.LMTP, dovecot.lmtp_port, dovecot.pid),
            PROCMAIL: serving.procmail_with_dbacl(
                root / "procmail", root / "training/mail", paths[:1000]
            ),
            "LMTP proxy and Dovecot": driver(
                load.LMTP, proxied.lmtp, proxy.process.pid, dovecot.pid
            ),
            "content filter": driver(load.SMTP, site.smtp, ours.process.pid),
            "milter": driver(load.MILTER, site.milter, ours.process.pid),
            RSPAMD: driver(check, scanner, *rspamd),
        }
        runs = load.median_runs(bench.rounds, contenders)
        assert b"BAYES_" in check.body, "rspamd's classifier did not run"
        assert site.metric('verdicts_total{action="unjudged"}') == 0, ours.log()[-1000:]
    table(
        ["Server", "Messages a second", "CPU a message", "Times the peer's rate"],
        [
            [
                name,
                f"{each.rate:,.0f}",
                f"{each.cpu / len(each.latencies) * 1e6:,.0f} µs",
                "; ".join(f"{each.rate / runs[x].rate:.2f} ({x})" for x in PEERS.get(name, ())),
            ]
            for name, each in runs.items()
        ],
    )
