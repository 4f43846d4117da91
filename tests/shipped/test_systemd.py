"""The units, as `mailfilter init` fits them, before systemd's own checks."""

import os
import re
import subprocess

import pytest

from mailfilter.admin.pieces import shipped
from tests.support.programs import require
from tests.support.sample_site import mailfilter

pytestmark = pytest.mark.real_servers


def analyze(*arguments):
    command = [require("systemd-analyze"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module", params=[["--mailbox", "/srv/mail/{local}"], ["--system"]])
def units(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("units")
    (root / "main.cf").touch()
    os.utime(root / "main.cf", (0, 0))  # Postfix waits for a fresh file to settle.
    flags = ["--config", root / "mailfilter.toml", "--state-dir", root / "state"]
    flags += ["--way", "milter", "--daemon-user", "daemon", *request.param]
    assert mailfilter("init", *flags, env={"MAIL_CONFIG": str(root)}).returncode == 0
    return sorted(path for path in (root / "systemd").iterdir() if path.is_file())


def test_every_unit_verifies(units):
    assert [unit.name for unit in units] == sorted(
        path.name for path in (shipped() / "systemd").glob("mailfilter*")
    )
    done = analyze("verify", *units)
    assert done.returncode == 0, done.stderr
    assert "mailfilter" not in done.stderr


def test_every_service_is_rated_3_or_better(units):
    services = [unit for unit in units if unit.suffix == ".service"]
    report = analyze("security", "--offline=true", *services).stdout
    levels = re.findall(r"Overall exposure level for \S+: ([\d.]+)", report)
    assert len(levels) == 3
    assert max(map(float, levels)) <= 3.0
