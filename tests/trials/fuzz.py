"""A bounded, coverage-guided run over each parser of ours. It needs `pip install atheris`.

    python -m tests.trials.fuzz [PARSER...] [--seconds 20]

An input that fails is saved in the current folder as crash-*, timeout-* or oom-*.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mailfilter"], enable_loader_override=False):
    from tests.trials import parsers


def _fuzz(check, seeds, seconds, folder):
    """libFuzzer ends the process that it runs in. Returns the exit status and its output."""
    (folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (folder / "corpus" / str(number)).write_bytes(seed)
    if not (pid := os.fork()):
        log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
        tempfile.tempdir = str(folder)
        limits = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=2048"]
        atheris.Setup([sys.argv[0], str(folder / "corpus"), *limits], check)
        atheris.Fuzz()
        os._exit(1)
    return os.waitpid(pid, 0)[1], (folder / "log").read_text(errors="replace")


def main():
    targets = parsers.targets()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(targets)} (default: all)")
    parser.add_argument("--seconds", type=int, default=20, help="for each parser")
    arguments = parser.parse_args()
    if not set(arguments.names) <= set(targets):
        parser.error(f"the parsers are {', '.join(targets)}")
    failures = 0
    for name in arguments.names or targets:
        with tempfile.TemporaryDirectory() as folder:
            status, log = _fuzz(*targets[name], arguments.seconds, Path(folder))
        if not status and (done := re.search(r"Done (\d+) runs", log)):
            print(f"{name}: {int(done[1]):,} inputs, no failure", flush=True)
        else:
            failures += 1
            print(f"{name}: FAILED\n{log[-3000:]}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
