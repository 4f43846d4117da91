"""The shipped recipes for one person, as `mailfilter init` fits them."""

import subprocess

import pytest

from mailfilter.config.loading import load_config
from mailfilter.sorting.users import Users
from tests.support.programs import require
from tests.support.sample_site import (
    MAILFILTER,
    assert_intact,
    furnish,
    mailfilter,
    our_headers,
    signed,
    stored,
)

ENVELOPE = b"From sender@sender.test Mon Jan  4 09:00:00 2027\n"


def set_up(way, root):
    config = root / "etc/mailfilter.toml"
    init = mailfilter("init", "--way", way, "--mailbox", root / "Maildir", "--config", config)
    assert init.returncode == 0, init.stderr
    furnish(root / "Maildir", Users(load_config(config)).all()[0].model)
    return config.parent


def procmail(root, recipes, raw):
    """With -m and these variables, procmail touches nothing outside `root`."""
    settings = [f"MAILDIR={root}", f"DEFAULT={root}/Maildir/", f"ORGMAIL={root}/orgmail"]
    command = [require("procmail"), "-m", *settings, recipes]
    subprocess.run(command, input=ENVELOPE + raw, check=True, cwd=root)
    ((folder, (kept,)),) = stored(root / "Maildir").items()
    assert_intact(kept)
    return folder, our_headers(kept)


@pytest.mark.real_servers
@pytest.mark.parametrize(
    ("belongs", "directory"),
    [("Lists/Bees", ".Lists.Bees"), ("Bücher", ".B&APw-cher"), ("INBOX", "INBOX")],
)
def test_procmail_files_signed_mail(tmp_path, belongs, directory):
    recipes = set_up("procmail", tmp_path) / "procmailrc"
    folder, headers = procmail(tmp_path, recipes, signed(belongs))
    assert (folder, len(headers)) == (directory, 3)


@pytest.mark.real_servers
@pytest.mark.parametrize("broken", ["configuration", "installation"])
def test_procmail_keeps_mail_and_drops_forged_headers_when_we_are_broken(tmp_path, broken):
    recipes = set_up("procmail", tmp_path) / "procmailrc"
    if broken == "configuration":
        recipes.with_name("mailfilter.toml").write_text("mailbox = ")
    else:
        recipes.write_text(recipes.read_text().replace(str(MAILFILTER), f"{tmp_path}/gone"))
    assert procmail(tmp_path, recipes, signed("Work")) == ("INBOX", [])


def test_the_forward_file_delivers_or_asks_for_another_try(tmp_path):
    line = (set_up("deliver", tmp_path) / "forward").read_text()
    command = line.strip().removeprefix('"|').removesuffix('"')
    subprocess.run(command, shell=True, input=ENVELOPE + signed("Work"), check=True)
    (raw,) = stored(tmp_path / "Maildir")[".Work"]
    assert_intact(raw)
    gone = command.replace(str(MAILFILTER), f"{tmp_path}/gone")
    assert subprocess.run(gone, shell=True).returncode == 75
