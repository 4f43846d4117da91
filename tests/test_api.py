import email
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mailfilter
from tests.support.home import Home, letter


def test_train_load_classify_and_explain(tmp_path):
    home, raw = Home(tmp_path).fill(), letter("Work", 100)
    trained = mailfilter.train(home.maildir, tmp_path / "my.model")
    assert sorted(trained.folders) == ["INBOX", "Junk", "Travel", "Work"]
    found = mailfilter.classify(trained, raw)
    assert (found.folder, found.best) == ("Work", "Work")
    loaded = mailfilter.load(str(trained.path))
    assert mailfilter.classify(loaded, email.message_from_bytes(raw)) == found
    explained = mailfilter.explain(loaded, raw, words=3)
    assert (explained.probabilities, len(explained.words_for)) == (found.probabilities, 3)
    assert mailfilter.classify(mailfilter.train(home.maildir), raw) == found

    home.configure('[sorting]\nrules = [{ domain = "work.example", folder = "Travel" }]')
    ruled = mailfilter.load(trained.path, config=home.config_file)
    assert mailfilter.classify(ruled, raw).folder == "Travel"
    with pytest.raises(mailfilter.MailfilterError, match="not str"):
        mailfilter.classify(loaded, "message.eml")


def test_failures_name_their_cause(tmp_path):
    with pytest.raises(mailfilter.MailfilterError, match="there is no model"):
        mailfilter.load(tmp_path / "missing")
    with pytest.raises(mailfilter.MailfilterError, match="not a mailfilter model"):
        mailfilter.load(__file__)
    with pytest.raises(mailfilter.MailfilterError, match="no mail to learn from"):
        mailfilter.train(Home(tmp_path).maildir)
    assert not hasattr(mailfilter, "other")


def test_importing_the_package_imports_nothing_else():
    program = "import sys; a = {*sys.modules}; import mailfilter; print(*{*sys.modules} - a)"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"mailfilter\n"


def test_the_example_in_the_docs(tmp_path, monkeypatch, capsys):
    text = (Path(__file__).parents[1] / "docs/api.md").read_text()
    monkeypatch.setenv("HOME", str(Home(tmp_path).fill().maildir.parent))
    monkeypatch.chdir(tmp_path)
    Path("message.eml").write_bytes(letter("Work", 100))
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], {})
    assert capsys.readouterr().out.startswith("Work ")
