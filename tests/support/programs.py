"""The real programs that some tests run."""

import os
import shutil

import pytest


def lacking(what):
    """Skip the test, except in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def require(name, *folders):
    """The path of a program, looked for on PATH, in the sbin folders and in `folders`."""
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin", *map(str, folders)])
    return shutil.which(name, path=path) or lacking(name)


def require_root():
    if os.geteuid() != 0:
        lacking("root")
