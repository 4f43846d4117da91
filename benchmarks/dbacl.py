"""Our dbacl beside dbacl 1.14.1: learning, classifying files, filtering lines, and starting up."""

import shlex
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import peer, table, timed

OURS = str(Path(sys.executable).with_name("dbacl"))
WORDS = ["-g", "^([[:alpha:]]+)", "-g", "[^[:alpha:]]([[:alpha:]]+)"]
PAIRS = [
    *("-g", "(^|[^[:alpha:]])([[:alpha:]]+)||2"),
    *("-g", "(^|[^[:alpha:]])([[:alpha:]]+)[^[:alpha:]]+([[:alpha:]]+)||23"),
]
ROOM = "-H 23"  # Without it, the C dbacl drops every feature after its first 32,768.
STARTS = 10


def _jobs(bench, work):
    """Each job's name and command. DBACL stands for the program, which has its own DBACL_PATH."""
    mail = shlex.quote(str(bench.tenfold()))
    posts = b"".join(path.read_bytes() for _, path in bench.messages("20news-train"))
    (work / "once").write_bytes(posts)
    (work / "tenfold").write_bytes(posts * 10)
    (work / "tenth").write_bytes(posts[: len(posts) // 10])
    once, tenfold, tenth = (shlex.quote(str(work / name)) for name in ("once", "tenfold", "tenth"))
    message = shlex.quote(str(bench.messages("spamassassin")[0][1]))
    learn, classify = f"DBACL {ROOM} -T email -l", "DBACL -T email -c ham -c spam -v"
    return {
        "Learn mail, tenfold": f"{learn} ham {mail}/ham && {learn} spam {mail}/spam",
        "Classify mail with `-F`, tenfold": f"{classify} -F {mail}/ham {mail}/spam",
        "Learn text, tenfold": f"DBACL {ROOM} -l news {tenfold}",
        "Filter lines, tenfold": f"DBACL -c news -R -f news {tenfold}",
        "Learn text with `-w 2`": f"DBACL {ROOM} -w 2 -l pairs {once}",
        "Classify text with `-w 2`": f"DBACL -c pairs -n {once}",
        "Learn a tenth with `-g`, words": f"DBACL {ROOM} {shlex.join(WORDS)} -l g1 {tenth}",
        "Learn a tenth with `-g`, pairs": f"DBACL {ROOM} {shlex.join(PAIRS)} -l g2 {tenth}",
        f"One message, {STARTS} times": "; ".join([f"cat {message} | {classify}"] * STARTS),
    }


def run(bench):
    programs = {"theirs": peer("dbacl"), "ours": OURS}
    rows = []
    with bench.workspace() as folder:
        work = Path(folder)
        for name, job in _jobs(bench, work).items():
            contenders = {}
            for side, program in programs.items():
                (work / side).mkdir(exist_ok=True)
                command = job.replace("DBACL", shlex.quote(program))
                command = f"export DBACL_PATH={shlex.quote(str(work / side))}; {command}"
                chooses = " -c " in job and " -f " not in job
                contenders[side] = partial(timed, command, (1, 2) if chooses else (0,))
            theirs, ours = bench.race(contenders).values()
            times = [f"{each:.2f}" for each in (theirs.wall, ours.wall, theirs.wall / ours.wall)]
            sizes = [f"{theirs.cpu:.2f} / {ours.cpu:.2f}"]
            rows.append([name, *times, *sizes])
    table(["Job", "dbacl 1.14.1, s", "ours, s", "speed-up", "CPU s, theirs / ours"], rows)
