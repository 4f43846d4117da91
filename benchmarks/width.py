"""`train` and `classify` on other kinds of mail, and at ten times the size."""

import base64
import random
from pathlib import Path

from benchmarks.commands import as_mbox
from benchmarks.harness import MAILFILTER, peer, table, timed

CELL = (
    '<tr><td align="left" class="c{n}" style="font-family:Helvetica,Arial,sans-serif;'
    'font-size:15px;line-height:22px;color:#333333;padding:10px 24px">'
    '<div style="display:block;border:none"><a href="https://click.example.com/{n}?u={link:x}"'
    ' style="color:#0066cc">{text}</a></div></td></tr>\n'
)


def modern(raw, chance):
    """The message's words in some 70 KB of a newsletter's markup."""
    head, _, body = raw.decode("latin-1").partition("\n\n")
    words = body.replace("<", " ").split()[:1200]
    cells = (
        CELL.format(n=n, link=chance.getrandbits(256), text=" ".join(words[6 * n : 6 * n + 6]))
        for n in range(200)
    )
    page = f"<html><body><table>{''.join(cells)}</table></body></html>"
    return f"Content-Type: text/html; charset=utf-8\n{head}\n\n{page}".encode()


def attached(raw, chance):
    head, _, body = raw.partition(b"\n\n")
    return (
        b"Content-Type: multipart/mixed; boundary=cut\n%b\n\n--cut\n\n%b\n--cut\n"
        b"Content-Type: application/pdf; name=a.pdf\n"
        b"Content-Transfer-Encoding: base64\n\n%b--cut--\n"
    ) % (head, body, base64.encodebytes(chance.randbytes(400_000)))


def chinese(raw, chance):
    text = raw.decode(errors="replace")
    head = f"Message-ID: <{chance.random()}@example.cn>\nSubject: {' '.join(text[:20].split())}\n"
    return f"{head}Content-Type: text/plain; charset=gb2312\n\n{text}".encode("gb18030")


def distinct(raw, chance):
    return b"Message-ID: <%d@example.org>\n%b\nw%x\n" % (
        chance.getrandbits(60),
        raw,
        chance.getrandbits(40),
    )


KINDS = {
    "101 folders": ("enron-beck-s", distinct, 1),
    "101 folders, tenfold": ("enron-beck-s", distinct, 10),
    "70 KB of HTML each": ("enron-lokay-m", modern, 1),
    "a 400 KB attachment each": ("enron-lokay-m", attached, 1),
    "Chinese": ("fudan", chinese, 1),
    "Chinese, tenfold": ("fudan", chinese, 10),
}


def measured(timing):
    return f"{timing.wall:.2f} s, {timing.peak} MB"


def run(bench):
    rows, chance = [], random.Random(0)
    for title, (corpus, change, copies) in KINDS.items():
        with bench.workspace() as work:
            messages = bench.messages(corpus) * copies
            for number, (folder, path) in enumerate(messages):
                Path(work, "mail", folder).mkdir(parents=True, exist_ok=True)
                Path(work, "mail", folder, f"{number}.eml").write_bytes(
                    change(path.read_bytes(), chance)
                )
            ours = f"XDG_STATE_HOME={work} {MAILFILTER}"
            train = timed(f"{ours} train --mailbox {work}/mail --model {work}/model")
            classify = f"{ours} classify --model {work}/model --json"
            learn = f"{peer('dbacl')} -T email -H 20 -l {work}/$(basename $f) $f"
            folders = sorted({folder for folder, _ in messages})[:64]  # The most that dbacl takes.
            categories = " ".join(f"-c {work}/{folder}" for folder in folders)
            timings = (
                train,
                timed(f"for f in {work}/mail/*; do {learn}; done 2>/dev/null", (0, 1)),
                timed(f"{classify} {work}/mail"),
                timed(f"{peer('dbacl')} -T email -vF {categories} {work}/mail/*", range(256)),
            )
            rows.append([title, f"{len(messages):,}", *map(measured, timings)])
            if change is attached:
                mbox = Path(work, "mboxes", "INBOX")
                mbox.parent.mkdir()
                paths = (sorted(Path(work).glob("mail/*/*")) * 2)[:3700]
                as_mbox(paths, mbox)
                train = timed(f"{ours} train --mailbox {mbox.parent} --model {work}/other")
                figures = measured(train), "-", measured(timed(f"{classify} {mbox}")), "-"
                rows.append([f"one mbox of {mbox.stat().st_size / 1e9:.1f} GB", "3,700", *figures])
    table(["Mail", "messages", "train", "dbacl", "classify", "dbacl"], rows)
