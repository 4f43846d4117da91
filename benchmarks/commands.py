"""`classify` and `train` on the tenfold corpus, beside dbacl and bogofilter."""

import os
import re
import shutil
from pathlib import Path

from benchmarks.harness import MAILFILTER, peer, table, timed

USERS, MESSAGES_EACH = 1000, 200


def as_mbox(paths, target):
    with open(target, "wb") as mbox:
        for path in paths:
            raw = re.sub(
                rb"(?m)^(>*From )", rb">\1", re.sub(rb"\AFrom .*\n", b"", path.read_bytes())
            )
            mbox.write(b"From MAILER-DAEMON Thu Jan  1 00:00:00 2004\n%b\n\n" % raw.rstrip(b"\n"))


def show(title, timings):
    """`timings` starts with ours."""
    ours = next(iter(timings.values()))
    rows = [
        [name, f"{t.wall:.2f}", f"{t.cpu:.2f}", t.peak, f"{t.wall / ours.wall:.2f}"]
        for name, t in timings.items()
    ]
    table([title, "wall s", "CPU s", "peak MB", "times ours"], rows)


class Trainers:
    """Each trains from nothing on a folder that holds `ham` and `spam`, and returns its timing."""

    def __init__(self, work, root):
        self.work, self.root = work, root

    def again(self):
        state = f"XDG_STATE_HOME={self.work}/state"
        return timed(f"{state} {MAILFILTER} train --mailbox {self.root} --model {self.work}/model")

    def mailfilter(self):
        shutil.rmtree(self.work / "state", ignore_errors=True)
        (self.work / "model").unlink(missing_ok=True)
        return self.again()

    def dbacl(self):
        learn = f"{peer('dbacl')} -T email -H 20 -l {self.work}/{{0}} {self.root}/{{0}}"
        return timed(f"{learn.format('ham')} && {learn.format('spam')}")

    def bogofilter(self):
        shutil.rmtree(self.work / "words", ignore_errors=True)
        learn = f"{peer('bogofilter')} -C -d {self.work}/words"
        return timed(f"{learn} -n -B {self.root}/ham && {learn} -s -B {self.root}/spam")


def training(bench, work):
    root = work / "mail"
    shutil.copytree(bench.tenfold(), root, copy_function=os.link)
    trainers = Trainers(work, root)
    newest = sorted(root.glob("*/*"), key=lambda path: path.name)
    newest = newest[-len(newest) // 100 :]

    def after_new_mail():
        for path in newest:
            path.rename(work / path.name)
        trainers.again()
        for path in newest:
            (work / path.name).rename(path)
        return trainers.again()

    names = ("mailfilter", "dbacl", "bogofilter")
    contenders = {name: getattr(trainers, name) for name in names}
    timings = bench.race(contenders | {"mailfilter, after 1% new mail": after_new_mail})
    show("Train on the tenfold corpus", timings)


def classifying(bench, work):
    trainers = Trainers(work, bench.corpus("spamassassin"))
    trainers.mailfilter(), trainers.dbacl(), trainers.bogofilter()
    print(f"The spamassassin model: {(work / 'model').stat().st_size / 1e6:.2f} MB\n")
    root, mbox = bench.tenfold(), work / "mbox"
    as_mbox(sorted(root.glob("*/*")), mbox)
    ours = f"{MAILFILTER} classify --model {work}/model --json"
    dbacl = f"{peer('dbacl')} -T email -c {work}/ham -c {work}/spam -vF"
    bogofilter = f"{peer('bogofilter')} -C -d {work}/words -T"
    one = next(root.glob("ham/*"))
    for title, files, as_one, options in (
        ("Classify the tenfold corpus as files", f"{root}/ham {root}/spam", False, "-B"),
        ("The same as one mbox", mbox, True, "-M -I"),
        ("One message", one, False, "-I"),
    ):
        commands = {
            "mailfilter": f"{ours} {files}",
            f"dbacl{' (one verdict for it all)' * as_one}": f"{dbacl} {files}",
            "bogofilter": f"{bogofilter} {options} {files}",
        }
        show(title, bench.race({n: lambda c=c: timed(c, (0, 1, 2)) for n, c in commands.items()}))


def unchanged_users(bench, work):
    """All have links to the same mail."""
    messages = bench.messages("spamassassin")[::30][:MESSAGES_EACH]
    for user in range(USERS):
        maildir = work / f"mail/example.org/user{user}"
        for folder in ("", ".Junk", ".Work", ".Lists"):
            for part in ("cur", "new", "tmp"):
                (maildir / folder / part).mkdir(parents=True)
        for number, (label, path) in enumerate(messages):
            folder = ".Junk" if label == "spam" else ("", ".Work", ".Lists")[number % 3]
            name = f"{folder}/cur/{10**9 + number}.M{number}.host:2,S".lstrip("/")
            if user:
                os.link(work / "mail/example.org/user0" / name, maildir / name)
            else:
                shutil.copy(path, maildir / name)
    config = work / "site.toml"
    config.write_text('state_dir = "site"\n[users]\nmailbox = "mail/{domain}/{local}"\n')
    train = f"{MAILFILTER} train --config {config} --all"
    print(f"The first training of {USERS:,} users took {timed(train).wall:.0f} s\n")
    commands = {
        "mailfilter train --all": train,
        "find": f"find {work}/mail -type f",
        "start-up (train --help)": f"{MAILFILTER} train --help",
    }
    timings = bench.race({name: lambda c=c: timed(c) for name, c in commands.items()})
    show(f"{USERS:,} unchanged users of {MESSAGES_EACH} messages", timings)


def run(bench):
    for part in classifying, training, unchanged_users:
        with bench.workspace() as folder:
            part(bench, Path(folder))
