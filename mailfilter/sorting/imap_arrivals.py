"""Sorting the mail that has arrived in an IMAP INBOX since we last looked.

Only new deliveries are moved: never what was there before our first look, what the user has read,
or what they have put in INBOX themselves. Each plan is saved before it is carried out, so a crash
or a lost connection leaves it to be finished, and no message is judged twice.
"""

import json
import logging
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from mailfilter.config.site import Config
from mailfilter.durable import replacing
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.imap import ImapMailbox, uid_of
from mailfilter.mailboxes.imap_connection import Unreachable
from mailfilter.mailboxes.mailbox import DELETED, DRAFT, INBOX, SEEN, Entry, Folder, Role
from mailfilter.message.document import ANALYSED_BYTES
from mailfilter.message.reading import read_message
from mailfilter.parallel import parallel_map
from mailfilter.sorting.identity import content_key
from mailfilter.sorting.journal import UNDO, WATCH, Journal
from mailfilter.sorting.sorter import Sorter
from mailfilter.sorting.store import open_store
from mailfilter.sorting.users import Recipient, User
from mailfilter.sorting.verdict import Verdict

log = logging.getLogger("mailfilter")

_VERSION = 1
_INBOX = Folder(INBOX, Role.INBOX)
_BATCH = 64
_REMEMBERED = 2000
_CLOCK_SLACK = 3600  # For a server's clock, and for the time that it takes to show a delivery.


@dataclass
class _Progress:
    validity: int
    next_uid: int
    looked: float
    """When all of INBOX had last been dealt with."""
    plan: dict[str, tuple[int, str]] = field(default_factory=dict)
    """From the keys of entries that are yet to be moved, to their content keys and folders."""
    judged: list[int] = field(default_factory=list)
    """The content keys of the latest messages, which are not new when they come back."""
    version: int = _VERSION


class Arrivals:
    """One account's new mail."""

    def __init__(self, config: Config, user: User, mailbox: ImapMailbox) -> None:
        self._user, self._mailbox = user, mailbox
        self._sorter = Sorter(config)
        self._timeout = config.daemon.analysis_timeout
        self._path = user.state_dir / ".imap-progress"  # With a dot, it stays on this node.
        self._store, self._journal = open_store(config), Journal(user.state_dir)
        self._dates_elsewhere: set[float] = set()
        self._dates_delivered: set[float] = set()
        self._progress = self._load() or self._from_now()

    def survey(self) -> None:
        """Note when the mail in other folders arrived. It keeps that date if it comes to INBOX."""
        folders = [f for f in self._mailbox.folders() if f.role not in (Role.INBOX, Role.IGNORED)]
        recent = time.time() - 2 * _CLOCK_SLACK
        dates = {entry.arrived for folder in folders for entry in self._mailbox.entries(folder)}
        self._dates_elsewhere = {date for date in dates | self._dates_elsewhere if date > recent}
        self._dates_delivered = {date for date in self._dates_delivered if date > recent}

    def sort(self) -> None:
        """Finish any plan that was interrupted, and then deal with all that is new."""
        progress, started = self._progress, time.time()
        if progress.plan:
            self._carry_out(self._mailbox.entries(_INBOX), resumed=True)
        validity, entries = self._mailbox.entries_from(_INBOX, progress.next_uid)
        if validity != progress.validity:
            # Every UID is new. Dates, and the keys of what we have judged, must tell us instead.
            validity, entries = self._mailbox.entries_from(_INBOX, 1)
            progress.validity, progress.next_uid = validity, 1
            self._dates_elsewhere |= {e.arrived for e in entries if e.arrived < progress.looked - 1}
        for start in range(0, len(entries), _BATCH):
            some = entries[start : start + _BATCH]
            self._plan([entry for entry in some if self._is_delivery(entry)])
            progress.next_uid = uid_of(some[-1])[1] + 1
            self._carry_out(some, resumed=False)
        progress.looked = started

    def _is_delivery(self, entry: Entry) -> bool:
        if entry.flags & (SEEN | DELETED | DRAFT):
            return False
        if entry.arrived in self._dates_elsewhere and entry.arrived not in self._dates_delivered:
            return False
        self._dates_delivered.add(entry.arrived)
        return entry.arrived > self._progress.looked - _CLOCK_SLACK

    def _plan(self, entries: list[Entry]) -> None:
        if not entries:
            return
        messages = list(self._mailbox.read(_INBOX, entries, ANALYSED_BYTES))
        # In a child, since a parser can crash or hang. Such a message stays where it is.
        results = parallel_map(self._judge, messages, rescue=lambda _: None, timeout=self._timeout)
        folders = {folder.name for folder in self._mailbox.folders()}
        known = {*self._progress.judged, *self._journal.placements()}
        judged, plan = [], {}
        for entry, result in zip(entries, results, strict=True):
            key, verdict = result or (0, None)
            if verdict and key not in known:
                judged.append(key)
                folder = verdict.folder if verdict.folder in folders else INBOX
                if folder != INBOX:
                    plan[entry.key] = key, folder
                log.info(
                    "imap user=%r uid=%d folder=%r action=%s probability=%.3f reason=%r",
                    *(self._mailbox.account.name, uid_of(entry)[1], folder),
                    *(verdict.action, verdict.probability, verdict.reason),
                )
        self._progress.plan = plan
        self._progress.judged = (self._progress.judged + judged)[-_REMEMBERED:]

    def _judge(self, raw: bytes | None) -> tuple[int, Verdict | None] | None:
        if raw is None:
            return None
        (verdict,) = self._sorter.judge(raw, [Recipient(self._user)])
        with suppress(Exception):  # What cannot be analysed cannot be journalled, so it stays.
            return content_key(read_message(raw)), verdict
        return None

    def _carry_out(self, entries: list[Entry], *, resumed: bool) -> None:
        plan = self._progress.plan
        self._save()
        if not plan:
            return
        self._record(list(plan.values()), WATCH)
        for name in sorted({name for _, name in plan.values()}):
            target = Folder(name, Role.FOLDER)
            going = [entry for entry in entries if plan.get(entry.key, (0, ""))[1] == name]
            try:
                moved = self._mailbox.move(_INBOX, [(e, target) for e in going], resumed=resumed)
            except Unreachable:
                raise
            except MailfilterError as error:
                log.warning("mail for %r stays in INBOX: %s", name, error)
                moved = [False] * len(going)
            self._record(
                [plan[e.key] for e, done in zip(going, moved, strict=True) if not done], UNDO
            )
        plan.clear()
        self._save()

    def _record(self, moves: list[tuple[int, str]], by: str) -> None:
        if moves:
            with self._store.claim(self._user, wait=True):
                self._journal.record(moves, by)

    def _from_now(self) -> _Progress:
        validity, entries = self._mailbox.entries_from(_INBOX, 1)
        self._progress = _Progress(
            validity, uid_of(entries[-1])[1] + 1 if entries else 1, time.time()
        )
        self._save()
        return self._progress

    def _load(self) -> _Progress | None:
        try:
            progress = _Progress(**json.loads(self._path.read_bytes()))
            if progress.version <= _VERSION:
                return progress
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            pass
        log.warning("%s is damaged or too new: only mail from now on is sorted", self._path)
        return None

    def _save(self) -> None:
        with replacing(self._path) as file:
            file.write(json.dumps(asdict(self._progress)).encode())
