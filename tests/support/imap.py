"""An account on a private Dovecot, as mailfilter is configured for it and as its owner uses it."""

from contextlib import contextmanager
from dataclasses import replace

from imapclient import IMAPClient

from mailfilter.config.remote import Imap
from mailfilter.config.site import Config
from mailfilter.sorting.users import personal_user
from tests.support.dovecot import PASSWORD


def configured(dovecot, address, folder, url=None, **settings):
    """A personal configuration with its state and password in `folder`, and its user."""
    (folder / "password").write_text(PASSWORD + "\n")
    url = url or f"imap://{address}@127.0.0.1:{dovecot.imap_port}"
    imap = Imap(password_file=folder / "password", plaintext=True, timeout=20)
    config = Config(state_dir=folder / "state", mailbox=url, imap=replace(imap, **settings))
    return config, personal_user(config, url)


@contextmanager
def mail_client(dovecot, address):
    with IMAPClient("127.0.0.1", dovecot.imap_port, ssl=False, timeout=60) as client:
        client.login(address, PASSWORD)
        yield client


def crlf(message):
    return message.replace(b"\n", b"\r\n")
