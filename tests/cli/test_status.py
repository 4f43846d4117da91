import json

import pytest

from mailfilter.admin.sample import PER_FOLDER
from mailfilter.cli.main import run
from tests.support.sample_site import furnish


@pytest.fixture
def config(tmp_path):
    for name in ("ann", "bob", "cat"):
        furnish(tmp_path / "mail" / name, tmp_path / "state/users" / name / "model")
    (tmp_path / "state/users/bob/model").unlink()
    (tmp_path / "state/users/cat/model").write_bytes(b"nonsense")
    path = tmp_path / "mailfilter.toml"
    path.write_text('state_dir = "state"\n[users]\nmailbox = "mail/{local}"\n')
    return str(path)


def test_a_row_for_each_user_and_a_broken_model_shows_in_the_status(config, capsys):
    assert run(["status", "--config", config]) == 1
    heading, ann, bob, cat = capsys.readouterr().out.splitlines()
    assert ann[heading.index("messages") :].split()[:2] == [str(7 * PER_FOLDER), "6"]
    assert bob.split() == ["bob", "file", "no", "model"]
    assert "users/cat/model" in cat


def test_json(config, capsys):
    assert run(["status", "--config", config, "--user", "ann", "--json"]) == 0
    row = json.loads(capsys.readouterr().out)
    assert (row["user"], row["error"]) == ("ann", None)
    assert row["model"]["examples"]["Bücher"] == PER_FOLDER
    assert row["model"]["accuracy"] > 0.9
