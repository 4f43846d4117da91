"""Keeps this node's copies of the models current, as the database announces new ones.

Mail never waits for it. While the database is away, the copies at hand stay as they are.
"""

import fcntl
import logging
import threading
from pathlib import Path

from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError, describe
from mailfilter.sorting.postgres_copies import Copy
from mailfilter.sorting.postgres_database import CHANNEL, Database, connect, reporting
from mailfilter.sorting.users import MODEL_FILE

log = logging.getLogger("mailfilter")

_RETRY_SECONDS = 1.0
_MODELS = "SELECT owner, version, content IS NULL FROM mailfilter_files WHERE name = %s"


def start_following(config: Config, stop: threading.Event | None = None) -> threading.Thread:
    """Follow in a thread. Of the processes on a node that do, one works and the others stand by."""
    follower = _Follower(config.state_dir, config.store.postgres or "", stop or threading.Event())
    thread = threading.Thread(target=follower.run, name="models", daemon=True)
    thread.start()
    return thread


class _Follower:
    def __init__(self, state_dir: Path, address: str, stop: threading.Event) -> None:
        self._state_dir, self._address, self._stop = state_dir, address, stop
        self._complaint = ""

    def run(self) -> None:
        while not self._stop.is_set():
            try:
                self._state_dir.mkdir(parents=True, exist_ok=True)
                with open(self._state_dir / ".follower.lock", "ab") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    self._lead()
            except OSError as error:
                self._complain(error)
                self._stop.wait(_RETRY_SECONDS)

    def _lead(self) -> None:
        while not self._stop.is_set():
            try:
                with reporting(), connect(self._address) as database:
                    self._follow(database)
            except Exception as error:  # Whatever it is, the node must hear of later models.
                self._complain(error)
                self._stop.wait(_RETRY_SECONDS)

    def _follow(self, database: Database) -> None:
        database.execute(f"LISTEN {CHANNEL}".encode())  # First, so that nothing falls between.
        waiting = self._fetch(database, database.execute(_MODELS, [MODEL_FILE]).fetchall())
        while not self._stop.is_set():
            if self._complaint and not waiting:
                log.info("the models are current again")
                self._complaint = ""
            waiting |= {n.payload for n in database.notifies(timeout=_RETRY_SECONDS, stop_after=1)}
            if waiting:
                query = _MODELS + " AND owner = ANY(%s)"
                rows = database.execute(query, [MODEL_FILE, list(waiting)]).fetchall()
                waiting = self._fetch(database, rows)

    def _fetch(self, database: Database, models: list[tuple[str, str, bool]]) -> set[str]:
        """Returns the owners to try again: one user's trouble holds up no other's model."""
        waiting = set()
        trouble: Exception | None = None
        for owner, version, is_removed in models:
            try:
                copy = Copy(self._state_dir, owner)
                if is_removed and not (self._state_dir / owner).exists():
                    continue
                with copy.locked(wait=False):
                    if is_removed:
                        copy.erase(version)
                    elif copy.is_stale(MODEL_FILE, version):
                        copy.pull(database, MODEL_FILE)
            except BlockingIOError:
                waiting.add(owner)
            except (OSError, MailfilterError) as error:
                waiting.add(owner)
                trouble = trouble or error
        if trouble:
            self._complain(trouble)
        return waiting

    def _complain(self, error: Exception) -> None:
        if describe(error) != self._complaint:
            self._complaint = describe(error)
            log.warning("serving with the models at hand: %s", self._complaint)
