"""Keeping many users' models up to date with their moves.

This process only listens. Each training runs in a child, as the mailbox's owner, and so does the
watch on each IMAP account. One user's fault is logged, and stops nobody else.
"""

import logging
import multiprocessing
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

from mailfilter.config.location import is_url
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError, describe
from mailfilter.mailboxes.local import LocalMailbox
from mailfilter.parallel import cores
from mailfilter.sorting.changes import Changes, KernelLimit
from mailfilter.sorting.mailbox_of import mailbox_of
from mailfilter.sorting.preloading import preload
from mailfilter.sorting.trainer import act_as_owner, train_users
from mailfilter.sorting.users import User

log = logging.getLogger("mailfilter")

SETTLE_SECONDS = 0.3  # One drag moves many files, and one move can take several steps.
CENSUS_SECONDS = 5.0  # Between looks for new users, unless looking is slow.
_CENSUS_SHARE = 0.02
_RESTART_SECONDS = 300.0  # An account's watch ends only for a fault such as a wrong password.


class Watcher:
    """`census` says who the users are, and is asked again from time to time."""

    def __init__(self, config: Config, census: Callable[[], Sequence[User]]) -> None:
        self._config, self._census = config, census
        self._changes = Changes()
        self._followed: set[User] = set()
        self._complaints: dict[User | None, str] = {}
        self._next_census = 0.0
        self._settling: dict[User, float] = {}  # When to look at their changes. Soonest first.
        self._due: dict[User, None] = {}  # Waiting for a trainer, in order.
        self._resting: dict[User, float] = {}
        self._behind: set[User] = set()  # They may have moved mail while we were not looking.
        # For None, the trainer of those who were behind. Each with the time when it started.
        self._children: dict[User | None, tuple[BaseProcess, float]] = {}

    def run(self) -> NoReturn:
        """Until an exception, such as `SystemExit` from a signal's handler."""
        try:
            preload(self._config, "mailfilter.sorting.retraining", "mailfilter.classifiers.default")
            self._start()
            while True:
                self._turn()
        finally:
            for child, _ in self._children.values():
                child.terminate()
            for child, _ in self._children.values():
                child.join(5)
                child.kill()
            self._changes.close()

    def _start(self) -> None:
        users = self._census()
        for done, user in enumerate(users):
            if isinstance(error := self._welcome(user), KernelLimit):
                advice = (
                    f"after {len(self._changes):,} directories, {len(users) - done:,} of"
                    f" {len(users):,} mailboxes are left to watch. Raise it with sysctl"
                )
                raise KernelLimit("max_user_watches", advice)
            self._complain(user, error)
        self._next_census = time.monotonic() + CENSUS_SECONDS
        log.info("watching mailboxes=%d directories=%d", len(users), len(self._changes))

    def _turn(self) -> None:
        now = time.monotonic()
        if now >= self._next_census:
            self._take_census()
        for user in [user for user, moment in self._settling.items() if moment <= now]:
            del self._settling[user]
            change = self._changes.pending.pop(user)
            if change.rearranged:
                self._followed.discard(user)
                self._complain(user, self._follow(user))
            if change.teaches and user in self._followed:
                self._due[user] = None
        self._resting = {user: until for user, until in self._resting.items() if until > now}
        self._start_trainers()
        moments = [self._next_census, *self._settling.values(), *self._resting.values()]
        sentinels = {child.sentinel: key for key, (child, _) in self._children.items()}
        for ready in wait([self._changes.fileno(), *sentinels], min(moments) - time.monotonic()):
            if ready in sentinels:
                self._reap(sentinels[ready])
        self._listen()

    def _listen(self) -> None:
        try:
            self._changes.read()
        except KernelLimit as error:
            log.warning("some changes were missed, so every mailbox is looked at: %s", error)
            self._followed.clear()
            self._next_census = 0
        for user in self._changes.pending:
            self._settling.setdefault(user, time.monotonic() + SETTLE_SECONDS)

    def _take_census(self) -> None:
        started = time.process_time()
        try:
            users = self._census()
        except (MailfilterError, OSError) as error:
            self._complain(None, error)
            users = []
        pause = max(CENSUS_SECONDS, (time.process_time() - started) / _CENSUS_SHARE)
        for user in users:
            self._complain(user, self._welcome(user))
        self._next_census = time.monotonic() + pause

    def _welcome(self, user: User) -> Exception | None:
        if is_url(user.mailbox):
            if user not in self._children and user not in self._resting:
                self._spawn(user, watch_remote, user)
        elif user not in self._followed:
            if error := self._follow(user):
                return error
            self._behind.add(user)
        return None

    def _follow(self, user: User) -> Exception | None:
        """Any failure is returned, and the mailbox is tried again at each census."""
        try:
            mailbox = mailbox_of(self._config, user)
            assert isinstance(mailbox, LocalMailbox)
            self._changes.follow(user, mailbox.directories())
        except (MailfilterError, OSError) as error:
            return error
        self._followed.add(user)
        return None

    def _complain(self, user: User | None, error: Exception | None) -> None:
        """Only once, since we keep trying."""
        if error is None:
            self._complaints.pop(user, None)
        elif self._complaints.get(user) != (text := describe(error)):
            log.warning("%s is not watched: %s", user.address if user else "a new user", text)
            self._complaints[user] = text

    def _start_trainers(self) -> None:
        if self._behind and None not in self._children:
            self._spawn(None, _train, sorted(self._behind, key=lambda user: user.address))
            self._behind.clear()
        busy = sum(1 for user in self._children if user and not is_url(user.mailbox))
        ready = [u for u in self._due if u not in self._children and u not in self._resting]
        for user in ready[: max(cores(), 2) - busy]:  # With two, no one large mailbox holds all up.
            del self._due[user]
            self._spawn(user, _train, [user])

    def _spawn(self, key: User | None, job: Callable[[Config, Any], None], whom: Any) -> None:
        def work() -> None:
            self._changes.close()
            try:
                job(self._config, whom)
            except (MailfilterError, OSError) as error:
                log.warning("%s: %s", key.address if key else "training", describe(error))
            except KeyboardInterrupt:
                return

        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        self._children[key] = child, time.monotonic()

    def _reap(self, user: User | None) -> None:
        child, started = self._children.pop(user)
        child.join()
        if child.exitcode:
            log.warning("%s: a child ended with %s", user.address if user else "", child.exitcode)
        child.close()
        if user:
            # Resting for as long as training took keeps one restless user to half a core.
            now = time.monotonic()
            self._resting[user] = now + (
                _RESTART_SECONDS if is_url(user.mailbox) else now - started
            )


def watch_remote(config: Config, user: User) -> None:
    """Watch one IMAP account in this process, as its owner."""
    from mailfilter.sorting.imap_watch import watch_account  # It needs an extra.

    act_as_owner(config, user)
    watch_account(config, user)


def _train(config: Config, users: Sequence[User]) -> None:
    for user, outcome in train_users(config, users):
        if isinstance(outcome, str):
            log.warning("%s: %s", user.address, outcome)
        elif summary := outcome.summary:
            messages = sum(summary.examples.values())
            text = f"trained {user.address} messages={messages} corrections={summary.corrections}"
            log.info("%s", f"{text} ({outcome.note})" if outcome.note else text)
