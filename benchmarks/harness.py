"""What the benchmarks share: corpora, timing whole processes side by side, and tables."""

import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MAILFILTER = str(Path(sys.executable).with_name("mailfilter"))


class Missing(Exception):
    """A corpus or a peer that the benchmark needs is not here."""


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    megabytes: float  # The peak of the largest single process.

    @property
    def peak(self):
        """A child's peak counts ours, from before it started its program."""
        floor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return f"{self.megabytes:.0f}" if self.megabytes > floor else f"under {floor:.0f}"


def peer(name):
    """A peer's program on PATH, passing over our own `dbacl`."""
    ours = Path(MAILFILTER).parent
    path = os.pathsep.join(d for d in os.get_exec_path() if Path(d) != ours)
    if found := shutil.which(name, path=path):
        return found
    raise Missing(f"{name} is not on PATH")


def timed(command, statuses=(0,)):
    """Run a shell command with its output discarded."""
    start = time.perf_counter()
    process = subprocess.Popen(command, shell=True, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        raise subprocess.CalledProcessError(process.returncode, command)
    wall = time.perf_counter() - start
    return Timing(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def table(heading, rows):
    """Print a Markdown table."""
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


@dataclass(frozen=True)
class Bench:
    corpora: Path
    scratch: Path
    rounds: int

    def corpus(self, name):
        if not (self.corpora / name).is_dir():
            raise Missing(f"{self.corpora / name} does not exist")
        return self.corpora / name

    def messages(self, name):
        """(folder, path) of each message of a corpus, in order of arrival."""
        paths = sorted(self.corpus(name).glob("*/*"), key=lambda path: path.name)
        return [(path.parent.name, path) for path in paths]

    def workspace(self):
        """A new empty folder, as a context manager."""
        return tempfile.TemporaryDirectory(dir=self.scratch)

    def tenfold(self):
        """Ten copies of spamassassin, each message with its own Message-ID and last line."""
        root = self.scratch / "tenfold"
        if not root.exists():
            draft = Path(tempfile.mkdtemp(dir=self.scratch))
            messages = self.messages("spamassassin")
            for number, (folder, path) in enumerate(messages):
                (draft / folder).mkdir(exist_ok=True)
                raw = path.read_bytes()
                for copy in range(10):
                    serial = copy * len(messages) + number
                    own = re.sub(rb"(?im)^(message-id:\s*<?)", rb"\g<1>%d." % copy, raw, count=1)
                    (draft / folder / f"{serial:06}.eml").write_bytes(own + b"\ncopy%d\n" % serial)
            draft.chmod(0o755)
            draft.rename(root)
        return root

    def race(self, contenders):
        """Call each of {name: function returning a Timing} in turn, for the median of each."""
        runs = {name: [] for name in contenders}
        for _ in range(self.rounds):
            for name, contender in contenders.items():
                runs[name].append(contender())
        return {
            name: Timing(
                statistics.median(timing.wall for timing in timings),
                statistics.median(timing.cpu for timing in timings),
                max(timing.megabytes for timing in timings),
            )
            for name, timings in runs.items()
        }
