"""How often our dbacl and dbacl 1.14.1 are right: newsgroups, replayed mail, and noisy lines."""

import io
import random
import string
import subprocess
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.harness import peer, table
from mailfilter.dbacl import command

MAILBOXES = ("spamassassin", "enron-lokay-m", "enron-farmer-d", "enron-beck-s")
NOISES = {
    "random letters": string.ascii_lowercase + " " * 5,
    "printable ASCII": string.ascii_letters + string.digits + string.punctuation + " " * 5,
    "base64": string.ascii_letters + string.digits + "+/",
}
LINES = 5000
ROOM = ("-H", "22")  # Without it, the C dbacl drops every feature after its first 32,768.


def _ours(*arguments):
    """In this process, since a replay runs it a thousand times."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())) as output:
        command.run(list(map(str, arguments)))
    return output.buffer.getvalue().splitlines()


def _theirs(*arguments):
    return subprocess.run([peer("dbacl"), *arguments], capture_output=True).stdout.splitlines()


def _wrong(dbacl, work, names, tests, *options):
    """How many of the (folder, path) `tests` go to another of the categories `names`."""
    categories = [word for name in sorted(names) for word in ("-c", work / name)]
    lines = dbacl(*options, "-vF", *categories, *(path for _, path in tests))
    pairs = zip(tests, lines, strict=True)
    return sum(line.split()[-1].decode() != folder for (folder, _), line in pairs)


def _newsgroups(dbacl, bench, work, *options):
    folders = sorted(bench.corpus("20news-train").iterdir())
    for folder in folders:
        dbacl(*ROOM, *options, "-l", work / folder.name, folder)
    tests = bench.messages("20news-test")
    names = [folder.name for folder in folders]
    return 100 - 100 * _wrong(dbacl, work, names, tests, *options) / len(tests)


def _replay(dbacl, messages, work):
    """Each twentieth after the fourth is classified by all that came before it."""
    edges = [0, *(len(messages) * step // 20 for step in range(4, 21))]
    wrong = tested = 0
    for before, start, end in zip(edges, edges[1:], edges[2:], strict=False):
        for name in {folder for folder, _ in messages[before:start]}:
            paths = [path for folder, path in messages[:start] if folder == name]
            dbacl(*ROOM, "-T", "email", "-l", work / name, *paths)
        names = {folder for folder, _ in messages[:start]}
        tests = [message for message in messages[start:end] if message[0] in names]
        wrong += _wrong(dbacl, work, names, tests, "-T", "email")
        tested += len(tests)
    return 100 * wrong / tested


def _english(bench):
    """Lines of other newsgroups' bodies that have five words or more, and are mostly letters."""
    posts = [path for folder, path in bench.messages("20news-test") if folder.startswith("sci.")]
    bodies = (path.read_text("latin-1").partition("\n\n")[2] for path in posts)
    lines = [line for body in bodies for line in body.split("\n") if line.isascii()]
    prose = [x for x in lines if len(x.split()) >= 5 and sum(map(str.isalpha, x)) > len(x) * 0.6]
    return random.Random(0).sample(prose, LINES)


def _separated(dbacl, bench, work, english, alphabet):
    """The share of lines rightly kept or dropped. Each noise line is as long as an English one."""
    chance = random.Random(1)
    noise = ["".join(chance.choices(alphabet, k=len(line))) for line in english]
    dbacl(*ROOM, "-l", work / "english", bench.corpus("20news-train") / "talk.politics.misc")
    right = 0
    for keep, lines in ("english", english), ("random", noise):
        (work / "lines").write_text("\n".join(lines) + "\n")
        number = "1" if keep == "english" else "2"
        right += len(dbacl("-c", work / "english", "-R", "-f", number, work / "lines"))
    return 100 * right / (2 * LINES)


def run(bench):
    peer("dbacl")
    english, columns = _english(bench), []
    for dbacl in _theirs, _ours:
        with bench.workspace() as folder:
            work = Path(folder)
            found = {
                "20 Newsgroups, accuracy": _newsgroups(dbacl, bench, work),
                "The same with `-T email`": _newsgroups(dbacl, bench, work, "-T", "email"),
            }
            for name in MAILBOXES:
                found[f"`-T email` on {name}, error"] = _replay(dbacl, bench.messages(name), work)
            for name, alphabet in NOISES.items():
                right = _separated(dbacl, bench, work, english, alphabet)
                found[f"`-R -f`, English against {name}, right"] = right
        columns.append(found)
    rows = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]]
    table(["In %", "dbacl 1.14.1", "ours"], rows)
