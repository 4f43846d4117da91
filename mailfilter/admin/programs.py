"""Asking the machine's mail programs about themselves."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

_PATIENCE = 20  # Seconds. These programs answer at once, unless a table's server is down.


def own_path() -> str:
    """The `mailfilter` command, as it was called or else beside this Python."""
    called = Path(sys.argv[0])
    own = called if called.name == "mailfilter" else Path(sys.executable).with_name("mailfilter")
    return os.path.abspath(own)


def find(name: str) -> str | None:
    """A program's path. Mail servers live in sbin, which not everyone's PATH has."""
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


def output_of(name: str, *arguments: str) -> str | None:
    """What a program prints, or None if it is not installed or fails."""
    if (program := find(name)) is None:
        return None
    try:
        done = subprocess.run(
            [program, *arguments], capture_output=True, check=True, timeout=_PATIENCE
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout).strip()
