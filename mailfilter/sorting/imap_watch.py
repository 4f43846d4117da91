"""Watching an IMAP account: new mail is sorted as it arrives, and the user's moves are learned.

One connection idles in INBOX. Moves between other folders show there in no way, so they are polled.
"""

import logging
import threading
import time
from contextlib import closing

from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError, describe
from mailfilter.mailboxes.imap import ImapMailbox
from mailfilter.mailboxes.imap_connection import Client, Connection, Unreachable
from mailfilter.mailboxes.mailbox import INBOX
from mailfilter.sorting.imap_account import account_of
from mailfilter.sorting.imap_arrivals import Arrivals
from mailfilter.sorting.ownership import prepare_state
from mailfilter.sorting.training import train_user
from mailfilter.sorting.users import User

log = logging.getLogger("mailfilter")

POLL_SECONDS = 30.0
_REST = 4  # After training, we rest this many times as long, so a large mailbox can't hog us.
_LONGEST_RETRY = 60.0


def watch_account(config: Config, user: User, stop: threading.Event | None = None) -> None:
    """Run until `stop` is set. It raises only at the start, for a fault that time cannot mend."""
    stop = stop or threading.Event()
    prepare_state(config, user)
    account = account_of(config.imap, user)
    with (
        closing(ImapMailbox(account, user.sorting.roles)) as mailbox,
        closing(Connection(account)) as idler,
    ):
        watch: _Watch | None = None
        pause = 1.0
        while not stop.is_set():
            try:
                watch = watch or _Watch(config, user, mailbox, idler, stop)
                watch.turn()
                pause = 1.0
            except (MailfilterError, OSError) as error:
                if watch is None and not isinstance(error, Unreachable):
                    raise
                log.warning("%s; trying again in %g seconds", describe(error), pause)
                stop.wait(pause)
                pause = min(2 * pause, _LONGEST_RETRY)


class _Watch:
    def __init__(
        self,
        config: Config,
        user: User,
        mailbox: ImapMailbox,
        idler: Connection,
        stop: threading.Event,
    ) -> None:
        self._config, self._user, self._mailbox = config, user, mailbox
        self._idler, self._stop = idler, stop
        idler.run(self._attend)
        self._arrivals = Arrivals(config, user, mailbox)
        self._stamp = self._complaint = ""
        self._rested = 0.0
        if user.model.exists():  # Mail that has been waiting must not pass for INBOX's own.
            self._arrivals.survey()
            self._arrivals.sort()
        self._learn()
        log.info("watching %s", mailbox.account)

    def turn(self) -> None:
        """Sort, learn if it is time, and wait for news."""
        self._arrivals.sort()
        wait = self._rested - time.monotonic()
        if wait <= 0:
            self._learn()
        self._idler.run(lambda client: self._wait(client, wait if wait > 0 else POLL_SECONDS))

    def _learn(self) -> None:
        started = time.monotonic()
        stamp = self._mailbox.stamp()
        if stamp == self._stamp:
            return
        self._arrivals.survey()
        try:
            if train_user(self._config, self._user, self._mailbox).changed:
                log.info("learned from %s", self._mailbox.account)
            self._complaint = ""
        except Unreachable:
            raise
        except MailfilterError as error:  # Sorting goes on with the model that there is.
            if str(error) != self._complaint:
                log.warning("%s", error)
            self._complaint = str(error)
        # The first training also imports the learner and fetches everything: it is no measure.
        self._rested = time.monotonic() + _REST * (time.monotonic() - started) * bool(self._stamp)
        self._stamp = stamp

    def _attend(self, client: Client) -> bool:
        """Open INBOX on a new connection, which knows nothing of what has happened so far."""
        if self._idler.selected:
            return False
        opened = client.select_folder(INBOX, readonly=True)
        self._idler.selected = INBOX, False, opened.get(b"UIDVALIDITY", 0)
        return True

    def _wait(self, client: Client, seconds: float) -> None:
        """Return when INBOX has changed, or may have. IDLE is renewed long before it can lapse."""
        if self._attend(client):
            return
        if not client.has_capability("IDLE"):
            self._stop.wait(seconds)
            client.noop()
            return
        deadline = time.monotonic() + seconds
        client.idle()
        while not self._stop.is_set() and (left := deadline - time.monotonic()) > 0:
            step, before = min(left, 0.5), time.monotonic()
            # IMAPClient shows a closed connection only by coming back early with nothing.
            if client.idle_check(step) or time.monotonic() - before < step / 2:
                break
        client.idle_done()
