"""Training over IMAP beside a bare fetch, and PostgreSQL beside the file store.

The IMAP account holds spamassassin on a Dovecot on loopback, whose indexes are warm. The bare fetch
is a new Python process that takes every message with IMAPClient, 500 to a command, and throws it
away. The same with `imaplib` alone, which parses nothing, is shown too.
"""

import os
import shutil
import sys
from contextlib import ExitStack
from functools import partial

from benchmarks import load
from benchmarks.harness import MAILFILTER, peer, table, timed
from tests.support.daemon import Daemon
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.instances import give_to_owner, public_folder, wait_for
from tests.support.postgres import Postgres
from tests.support.serving import Site

USER = "ann@example.org"
SITE_USERS = 10

_IMAPCLIENT = """
from imapclient import IMAPClient
with IMAPClient("127.0.0.1", {port}, ssl=False) as client:
    client.login("{user}", "{password}")
    for _, _, name in client.list_folders():
        client.select_folder(name, readonly=True)
        uids = client.search()
        for at in range(0, len(uids), 500):
            client.fetch(uids[at : at + 500], ["FLAGS", "INTERNALDATE", "BODY.PEEK[]"])
"""
_IMAPLIB = """
from imaplib import IMAP4
with IMAP4("127.0.0.1", {port}) as client:
    client.login("{user}", "{password}")
    for name in ("INBOX", "Junk"):
        count = int(client.select(name, readonly=True)[1][0])
        for at in range(1, count + 1, 500):
            client.fetch(f"{{at}}:{{min(at + 499, count)}}", "(FLAGS INTERNALDATE BODY.PEEK[])")
"""


def run(bench):
    peer("dovecot")
    with public_folder(bench.scratch) as root:
        _imap(bench, root)
    with public_folder(bench.scratch) as root, Postgres(root) as postgres:
        _postgres(bench, root, postgres.new_database())


def _write_maildir(maildir, messages):
    """Read mail that came an hour apart, with ham in INBOX and spam in Junk."""
    directories = {"ham": maildir, "spam": maildir / ".Junk"}
    for directory in directories.values():
        for part in ("cur", "new", "tmp"):
            (directory / part).mkdir(parents=True)
    for number, (label, path) in enumerate(messages):
        arrived = 1_600_000_000 + 3600 * number
        stored = shutil.copy(path, directories[label] / f"cur/{arrived}.{number}.bench:2,S")
        os.utime(stored, (arrived, arrived))


def _imap(bench, root):
    dovecot = Dovecot(root, [USER])
    messages = bench.messages("spamassassin")
    _write_maildir(dovecot.maildir(USER), messages)
    give_to_owner(dovecot.home(USER))
    (root / "password").write_text(PASSWORD)
    (root / "imap.toml").write_text(
        f'state_dir = "state"\nmailbox = "imap://{USER}@127.0.0.1:{dovecot.imap_port}"\n'
        '[imap]\npassword_file = "password"\nplaintext = true\n'
    )
    train = f"{MAILFILTER} train --config {root}/imap.toml"

    def from_nothing(options=""):
        shutil.rmtree(root / "state", ignore_errors=True)
        return timed(f"{train} {options}")

    def fetch(name, script):
        (root / name).write_text(
            script.format(port=dovecot.imap_port, user=USER, password=PASSWORD)
        )
        return partial(timed, f"{sys.executable} {root / name}")

    contenders = {
        "bare fetch, IMAPClient": fetch("client.py", _IMAPCLIENT),
        "bare fetch, imaplib": fetch("library.py", _IMAPLIB),
        "first `train`, the same Maildir": partial(
            from_nothing, f"--mailbox {dovecot.maildir(USER)}"
        ),
        "first `train`, IMAP": from_nothing,
        "`train` with no change, IMAP": partial(timed, train),
    }
    with dovecot:
        from_nothing()
        timings = bench.race(contenders)
    fetches = [timings[name].wall for name in timings if name.startswith("bare")]
    table(
        [
            f"{len(messages):,} messages",
            "Wall",
            "Client's CPU",
            "Times IMAPClient",
            "Times imaplib",
        ],
        [
            [name, f"{t.wall:.2f} s", f"{t.cpu:.2f} s", *(f"{t.wall / x:.2f}" for x in fetches)]
            for name, t in timings.items()
        ],
    )


def _postgres(bench, root, address):
    messages = bench.messages("spamassassin")
    users = [f"user{number}@example.org" for number in range(SITE_USERS)]
    _write_maildir(root / "Maildir", messages[:2000])
    give_to_owner(root / "Maildir")
    stores = {"files": "", "PostgreSQL": f'[store]\npostgres = "{address}"\n'}
    rows, senders = {}, {}
    with ExitStack() as stack:
        for name, store in stores.items():
            (root / name).mkdir()
            site = Site(root / name)
            site.configure(daemon="", more=store)
            # Another node trains, where there can be one. Its users all have the same mail.
            state = root / "trainer" if store else site.state
            state.mkdir(exist_ok=True)
            give_to_owner(state)
            sections = "".join(f'[user."{user}"]\nmailbox = "{root}/Maildir"\n' for user in users)
            (root / "train.toml").write_text(f'state_dir = "{state}"\n{store}{sections}')
            for user in users:
                shutil.copytree(
                    root / "Maildir", site.maildir(user), ignore=shutil.ignore_patterns("*:2,S")
                )
            give_to_owner(root / name / "mail")
            daemon = stack.enter_context(Daemon(site.config))
            train = f"{MAILFILTER} train --config {root}/train.toml"
            first, again = timed(f"{train} --all"), timed(f"{train} --all")
            timed(f"{train} --user {users[0]} --force")
            delay = _until_in_use(site.model(users[0]), state / "users" / users[0] / "model")
            wait_for(lambda site=site: all(site.model(user).exists() for user in users))
            kept = sum(path.stat().st_size for path in (state / "users" / users[0]).iterdir())
            rows[name] = [
                f"{first.cpu / SITE_USERS:.2f} s",
                f"{again.wall:.2f} s",
                f"{delay * 1000:.0f} ms" if store else "-",
                f"{site.model(users[0]).stat().st_size / 1e6:.2f} MB",
                f"{kept / 1e6:.1f} MB",
            ]
            jobs = [
                load.LMTP.encode(path.read_bytes(), users[number % SITE_USERS])
                for number, (_, path) in enumerate(messages[2000:])
            ]
            senders[name] = partial(load.drive, load.LMTP, site.lmtp, jobs, [daemon.process.pid])
        runs = load.median_runs(bench.rounds, senders)
        assert site.metric('verdicts_total{action="unjudged"}') == 0, daemon.log()[-1000:]
    heading = ["Training CPU a user", "All unchanged", "To another node", "Model", "All state"]
    table([f"{SITE_USERS} users of 2,000", *heading], [[name, *row] for name, row in rows.items()])
    table(
        [
            "LMTP, 8 connections",
            "Messages a second",
            "CPU a message",
            "Times the file store's rate",
        ],
        [
            [
                name,
                f"{each.rate:,.0f}",
                f"{each.cpu / len(each.latencies) * 1e6:,.0f} µs",
                f"{each.rate / runs['files'].rate:.2f}",
            ]
            for name, each in runs.items()
        ],
    )


def _until_in_use(copy, original):
    """Seconds from the writing of a model until the serving node had it."""
    wait_for(lambda: copy.exists() and copy.read_bytes() == original.read_bytes(), "the copy")
    return copy.stat().st_ctime - original.stat().st_mtime
