"""A site with the sample mailbox, set up as `mailfilter init` says, and signed mail to send it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from base64 import b64encode
from functools import cache
from pathlib import Path

import dkim

from mailfilter.admin import sample
from mailfilter.config.site import Config
from mailfilter.sorting.training import train_user
from mailfilter.sorting.users import personal_user
from tests.support.programs import require

MAILFILTER = Path(sys.executable).with_name("mailfilter")

FORGED = (
    b"X-Mailfilter-Folder: Travel\n"
    b"x-MAILFILTER-folder:\n\tforged\n"
    b"X-Mailfilter-Status : rule;\n forged\n"
    b"X-Mailfilter-Other: forged\n"
)

# What a careless mail system would change. The attached message's header is not a forgery.
AWKWARD = (
    b"MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n"
    b"--b\n%b\n"
    b"--b\nContent-Type: application/octet-stream\nContent-Transfer-Encoding: 8bit\n\n"
    b"From here\n.\n..\ncaf\xe9 \t\n" + b"x" * 1200 + b"\n"
    b"--b\nContent-Type: message/rfc822\n\nX-Mailfilter-Folder: Attached\n\n%b\n"
    b"--b--\n"
)


def mailfilter(*arguments, stdin=b"", env=None):
    """Run the real command."""
    command = [MAILFILTER, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, env=os.environ | (env or {}))


@cache
def _trained():
    folder = tempfile.TemporaryDirectory()
    root = Path(folder.name)
    sample.write_mailbox(root / "Maildir")
    config = Config(state_dir=root / "state")
    train_user(config, personal_user(config, str(root / "Maildir"), model=root / "model"))
    return folder, root


def furnish(maildir, model):
    """The sample mailbox's folders, empty, and the model that was learned from them."""
    root = _trained()[1]
    shutil.copytree(root / "Maildir", maildir, ignore=shutil.ignore_patterns("*:2,*"))
    model.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(root / "model", model)


def message(folder):
    """A new message that belongs in a folder."""
    return next(new.raw for new in sample.new_mail() if new.belongs == folder)


@cache
def _keys():
    openssl = require("openssl")
    private = subprocess.check_output([openssl, "genrsa", "2048"], stderr=subprocess.DEVNULL)
    export = [openssl, "rsa", "-pubout", "-outform", "DER"]
    public = subprocess.check_output(export, input=private, stderr=subprocess.DEVNULL)
    return private, b"v=DKIM1; p=" + b64encode(public)


def signed(folder):
    """`message`, made awkward, with forged headers and a signature that forgives nothing."""
    head, _, body = message(folder).partition(b"\n\n")
    own, content = re.split(rb"(?m)^(?=Content-Type:)", head)
    # With all of the folder's usual lines attached, no change of learner makes the verdict unsure.
    usual = "\n".join(sample.source()["folders"][folder]["lines"]).encode()
    raw = own + AWKWARD % (content + b"\n\n" + body, usual)
    strict = (b"simple", b"simple")
    signature = dkim.sign(raw, b"s", b"sender.test", _keys()[0], canonicalize=strict, linesep=b"\n")
    first, _, rest = raw.partition(b"\nTo:")
    return FORGED + signature + first + b"\n" + FORGED + b"To:" + rest


def our_headers(raw):
    head = re.split(rb"\r?\n\r?\n", raw)[0]
    return re.findall(rb"(?im)^x-mailfilter-[^\r\n]*", head)


def assert_intact(raw):
    """The signature holds, and nothing is left of the forged headers."""
    assert dkim.verify(raw, dnsfunc=lambda *_, **__: _keys()[1])
    assert b"forged" not in raw
    assert b"Folder: Travel" not in raw


def stored(maildir):
    """The new messages in each folder that has any, by the name of its directory."""
    found = {}
    for path in maildir.glob("**/new/*"):
        folder = path.parent.parent
        found.setdefault("INBOX" if folder == maildir else folder.name, []).append(
            path.read_bytes()
        )
    return found


FAULTS = {
    "hang": "mailfilter.message.reading.read_body = lambda *_: time.sleep(600)",
    "crash": "mailfilter.message.reading.read_body = lambda *_: os.kill(os.getpid(), 9)",
    "no numpy": "sys.modules['numpy'] = None",
}


def faulty(fault, *arguments, stdin):
    """Run the command with one of `FAULTS` in it."""
    program = f"import os, sys, time, mailfilter.message.reading; {FAULTS[fault]}\n"
    command = [sys.executable, "-c", program + "import mailfilter.__main__", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True)
