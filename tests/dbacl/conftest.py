"""A folder with two texts in it, and the commands to run there."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from mailfilter.dbacl import bayesol as bayesol_command
from mailfilter.dbacl import command

# Written for these tests, in the two authors' manners.
RIVER = """\
Howdy, says the old man, and he spit over the rail into the river.
We shoved the raft off about dark and let her float down past the town.
I reckon there was never a boy so glad of a mess of catfish and corn bread.
Howdy yourself, says I, for I was not going to be outdone in manners.
The widow she cried some and the judge he laughed, and it was all right again.
By and by the steamboat come along, and we laid low in the willows.
"""
STAGE = """\
To be a king, or not to be a king, is all the question of this hour.
What is it to be brave, my lord, if not to fear and yet to stand?
Thou art not false, or else the stars are false that shine upon thee.
Good night, sweet lady, let it be as heaven and the morning will.
The crown is heavy and the head that wears it shall not sleep.
Be still, my heart, or break, for there is nothing more to say.
"""


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def scores(self):
        """From the output of -n."""
        return [float(word) for word in self.out.split()[1::2]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DBACL_PATH", raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    Path("Mark_Twain.txt").write_text(RIVER)
    Path("William_Shakespeare.txt").write_text(STAGE)
    return tmp_path


def _in_process(run, capfdbinary):
    def call(*arguments, text=None):
        """The first argument is split at spaces. A `text` becomes the last FILE."""
        argv = [*arguments[0].split(), *arguments[1:]]
        if text is not None:
            Path("input").write_bytes(text if isinstance(text, bytes) else text.encode())
            argv.append("input")
        status = run(argv)
        return Ran(status, *map(os.fsdecode, capfdbinary.readouterr()))

    return call


@pytest.fixture
def dbacl(capfdbinary):
    return _in_process(command.run, capfdbinary)


@pytest.fixture
def bayesol(capfdbinary):
    return _in_process(bayesol_command.run, capfdbinary)


@pytest.fixture
def learned(dbacl):
    assert dbacl("-l twain Mark_Twain.txt") == (0, "", "")
    assert dbacl("-l shake William_Shakespeare.txt") == (0, "", "")


@pytest.fixture
def tokens(dbacl):
    """The features that some options find in a text, in order, with + between their strings."""

    def find(*options, text):
        ran = dbacl(*options, "-D", "-l", "found", text=text)
        assert (ran.status, ran.err) == (0, "")
        found = [line.split(" ", 2)[2].rpartition("[](")[0] for line in ran.out.splitlines()]
        return [token[2:].replace("[]", "+") for token in found]

    return find


@pytest.fixture
def shell():
    def run(line, **options):
        done = subprocess.run(line, shell=True, capture_output=True, text=True, **options)
        return Ran(done.returncode, done.stdout, done.stderr)

    return run
