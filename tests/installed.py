"""Installs mailfilter as users would, outside the checkout, and runs `demo` and `init` there.

    python -m tests.installed [PYTHON...]

With each Python it installs a wheel, and then from the checkout's git URL, so it tests what is
committed. It downloads the dependencies, which is why pytest does not run it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

URL = f"git+{Path(__file__).resolve().parents[1].as_uri()}"


def run(folder, *command):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env |= {name: str(folder) for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "MAIL_CONFIG")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def try_out(folder, programs):
    folder.mkdir()
    mailfilter = programs / "mailfilter"
    assert "Lists/Bees" in run(folder, mailfilter, "demo")
    paths = ["--config", "mailfilter.toml", "--state-dir", "state", "--daemon-user", "nobody"]
    assert "postconf" in run(folder, mailfilter, "init", "--way", "proxy", "--system", *paths)
    assert "fileinto" in (folder / "mailfilter.sieve").read_text()
    assert f"ExecStart={mailfilter} serve" in (folder / "systemd/mailfilter.service").read_text()


def main(pythons):
    for python in pythons:
        with tempfile.TemporaryDirectory(prefix="mailfilter-installed-") as name:
            root = Path(name)
            root.chmod(0o755)
            run(root, python, "-m", "venv", "venv")
            programs = root / "venv/bin"
            version = run(root, programs / "python", "--version").strip()
            run(root, programs / "pip", "wheel", "--no-deps", URL)
            for label, source in (("wheel", *root.glob("*.whl")), ("git", URL)):
                run(root, programs / "pip", "install", "--no-compile", source)
                try_out(root / label, programs)
                run(root, programs / "pip", "uninstall", "--yes", "mailfilter")
                print(f"{version}, from {label}: demo and init work", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [sys.executable])
