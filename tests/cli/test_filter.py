import subprocess

import pytest

from mailfilter.message.splicing import strip_ours
from tests.support.sample_site import (
    FAULTS,
    MAILFILTER,
    faulty,
    furnish,
    mailfilter,
    our_headers,
    signed,
)


@pytest.fixture
def model(tmp_path):
    furnish(tmp_path / "Maildir", tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_only_our_headers_change(model, newline):
    envelope = b"From a@sender.test Mon Jan  4 09:00:00 2027" + newline
    raw = envelope + signed("Work").replace(b"\n", newline)
    done = mailfilter("filter", "--model", model, stdin=raw)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith(envelope + b"X-Mailfilter-Folder: Work" + newline)
    assert len(our_headers(done.stdout)) == 3
    assert strip_ours(done.stdout) == strip_ours(raw)


def assert_untagged(done, raw):
    assert done.returncode == 0
    assert done.stdout == strip_ours(raw) != raw
    assert b"passed untagged" in done.stderr


@pytest.mark.parametrize(
    "flags", [["--colour"], ["--config", __file__], ["--model", __file__], ["--model", "missing"]]
)
def test_on_trouble_mail_passes_without_forged_headers(flags):
    raw = signed("Work")
    assert_untagged(mailfilter("filter", *flags, stdin=raw), raw)


@pytest.mark.parametrize("fault", FAULTS)
def test_and_so_it_does_when_the_analysis_fails(model, fault):
    config = model.with_name("config.toml")
    config.write_text(f"[daemon]\nanalysis_timeout = {0.2 if fault == 'hang' else 60}")
    raw = signed("Work")
    assert_untagged(faulty(fault, "filter", "--config", config, "--model", model, stdin=raw), raw)


def test_output_that_cannot_be_written_is_temporary(model):
    with open("/dev/full", "wb") as full:
        done = subprocess.run([MAILFILTER, "filter", "--model", model], input=b"a: b", stdout=full)
    assert done.returncode == 75
