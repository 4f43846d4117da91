"""Small mailboxes on disk, and what a mailbox holds."""

from contextlib import closing
from pathlib import Path

from mailfilter.mailboxes.opening import open_mailbox

SEPARATOR = b"From ann@example.org Mon Jan  4 10:00:00 2021\n"


def note(subject, body="Some text.\n", headers=""):
    return f"From: ann@example.org\nSubject: {subject}\n{headers}\n{body}".encode()


def mbox(*messages):
    return b"".join(SEPARATOR + message + b"\n" for message in messages)


def lay_out(root, files):
    """Write {path: content}. A path that ends in a slash is a directory, and `X/+` a Maildir."""
    for name, content in files.items():
        path = Path(root, name)
        if path.name == "+":
            for part in ("cur", "new", "tmp"):
                (path.parent / part).mkdir(parents=True, exist_ok=True)
        elif name.endswith("/"):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return root


def held(mailbox):
    """{folder: [message]} of an open mailbox."""
    return {f.name: list(mailbox.read(f, mailbox.entries(f))) for f in mailbox.folders()}


def contents(location, **options):
    with closing(open_mailbox(location, **options)) as mailbox:
        return held(mailbox)


def by_name(mailbox):
    return {folder.name: folder for folder in mailbox.folders()}
