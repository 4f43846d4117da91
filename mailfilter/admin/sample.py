"""The sample mailbox: made-up mail from `sample.toml`, the same each time but for its dates."""

import html
import os
import random
import re
import time
import tomllib
from collections.abc import Mapping, Sequence
from email.message import EmailMessage
from email.utils import formatdate
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from mailfilter.mailboxes import maildir_writer
from mailfilter.mailboxes.mailbox import INBOX
from mailfilter.mailboxes.names import to_utf7

OWNER = "ann@example.org"
PER_FOLDER = 60  # Enough for a folder to prove itself on held-out mail.

_VAGUE = 0.25  # The share of senders, and of subjects, that could be in any folder.
_DAY = 86400
_OLDEST, _NEWEST = 200 * _DAY, 20 * _DAY  # Too old to be waiting in INBOX to be filed.
_SLOT = re.compile(r"\{(\w+)\}")


class Sample(NamedTuple):
    """A message, and the folder where its owner would put it."""

    belongs: str
    subject: str
    raw: bytes


@cache
def source() -> dict[str, Any]:
    """The contents of `sample.toml`."""
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def write_mailbox(maildir: Path) -> None:
    """Make a Maildir++ of read mail, with `PER_FOLDER` messages in each folder."""
    chance = random.Random(0)
    folders, anywhere = source()["folders"], source()["anywhere"]
    directories = {name: maildir / _directory(name) for name in folders}
    maildir.parent.mkdir(parents=True, exist_ok=True)
    for directory in directories.values():
        maildir_writer.create(directory)
    names = [name for _ in range(PER_FOLDER) for name in chance.sample(list(folders), len(folders))]
    start = int(time.time()) - _OLDEST
    for number, name in enumerate(names):
        folder = folders[name]
        sender, subject, *lines = (
            _SLOT.sub(lambda slot: _word(slot[1], chance), text)
            for text in (
                chance.choice((anywhere if chance.random() < _VAGUE else folder)["senders"]),
                chance.choice((anywhere if chance.random() < _VAGUE else folder)["subjects"]),
                *chance.sample(folder["lines"], chance.randint(1, 3)),
                *chance.sample(anywhere["lines"], chance.randint(0, 2)),
            )
        )
        arrived = start + number * (_OLDEST - _NEWEST) // len(names)
        path = directories[name] / "cur" / f"{arrived}.M{number}.sample:2,S"
        fields = {**folder, "sender": sender, "subject": subject}
        path.write_bytes(_message(fields, lines, arrived, chance))
        os.utime(path, (arrived, arrived))


def new_mail() -> list[Sample]:
    """Messages that are not in the mailbox."""
    chance = random.Random(1)
    samples = []
    for new in source()["new"]:
        fields = {"headers": source()["folders"][new["belongs"]].get("headers", {}), **new}
        raw = _message(fields, new["text"].splitlines(), time.time(), chance)
        samples.append(Sample(new["belongs"], new["subject"], raw))
    return samples


def _directory(folder: str) -> str:
    return "" if folder == INBOX else "." + to_utf7(folder.replace("/", "."))


def _word(kind: str, chance: random.Random) -> str:
    return str(
        chance.randint(1000, 9999) if kind == "n" else chance.choice(source()["words"][kind])
    )


def _message(
    fields: Mapping[str, Any], lines: Sequence[str], sent: float, chance: random.Random
) -> bytes:
    message = EmailMessage()
    domain = fields["sender"].rstrip(">").rpartition("@")[2]
    headers = {
        "From": fields["sender"],
        "To": OWNER,
        "Subject": fields["subject"],
        "Date": formatdate(sent),
        "Message-ID": f"<{chance.getrandbits(64):x}@{domain}>",
        **fields.get("headers", {}),
    }
    for name, value in headers.items():
        message[name] = value
    if fields.get("html"):
        message.set_content("\n".join(f"<p>{html.escape(line)}</p>" for line in lines), "html")
    else:
        message.set_content("\n".join(lines))
    return message.as_bytes()
