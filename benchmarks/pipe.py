"""`deliver` and `filter` of one message, beside Python's start with NumPy."""

import shlex
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.harness import MAILFILTER, table, timed
from mailfilter.mailboxes import maildir_writer

RUNS = 30
BASELINE = 'python -c "import numpy"'


def run(bench):
    messages = bench.messages("spamassassin")
    with bench.workspace() as workspace:
        root = Path(workspace)
        for folder in ("Maildir", "Maildir/.Junk"):
            maildir_writer.create(root / folder)
        for folder, path in messages[:-RUNS]:
            place = root / "Maildir" / (".Junk" if folder == "spam" else "")
            (place / "cur" / f"{path.stem}:2,S").write_bytes(path.read_bytes())
        config = root / "mailfilter.toml"
        config.write_text('state_dir = "state"\nmailbox = "Maildir"\n')
        subprocess.run([MAILFILTER, "train", "--config", config], check=True, capture_output=True)
        large = root / "large.eml"
        large.write_bytes(messages[-1][1].read_bytes() + (b"A" * 76 + b"\n") * 130_000)

        legacy = root / "legacy.eml"
        legacy.write_bytes(b"Content-Type: text/plain; charset=iso-8859-1\n\nCaf\xe9 \xe0 midi?\n")

        def each_message(command, paths):
            remaining = iter(paths)
            line = shlex.join([MAILFILTER, command, "--config", str(config)])
            return lambda: timed(f"{line} < {shlex.quote(str(next(remaining)))}")

        unseen = [path for _, path in messages[-RUNS:]]
        results = replace(bench, rounds=RUNS).race(
            {
                BASELINE: partial(timed, shlex.join([sys.executable, "-c", "import numpy"])),
                "deliver": each_message("deliver", unseen),
                "filter": each_message("filter", unseen),
                "deliver, Latin-1": each_message("deliver", [legacy] * RUNS),
                "deliver, 10 MB": each_message("deliver", [large] * RUNS),
            }
        )
        (log,) = root.glob("state/*/*/deliver.log")
        assert "unjudged" not in log.read_text(), "messages were delivered without a verdict"
    base = results[BASELINE]
    table(
        ["Command", "Median ms", "Times the baseline", "CPU ms"],
        [
            [f"`{name}`", f"{t.wall * 1e3:.0f}", f"{t.wall / base.wall:.2f}", f"{t.cpu * 1e3:.0f}"]
            for name, t in results.items()
        ],
    )
