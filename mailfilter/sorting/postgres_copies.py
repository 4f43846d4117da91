"""This node's copy of one user's state directory, kept in step with the database.

A manifest notes which version each file was last in step with, and what the file was like then.
A file that the database has changed since is fetched; one that only this node has changed is sent.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mailfilter.durable import replacing
from mailfilter.errors import MailfilterError
from mailfilter.sorting.addresses import is_file_name
from mailfilter.sorting.model import Model
from mailfilter.sorting.postgres_database import CHANNEL, Database
from mailfilter.sorting.users import MODEL_FILE

MAX_FILE_BYTES = 512 << 20
"""A larger file stays on its node. PostgreSQL's own limit for one value is 1 GB."""

_MANIFEST = ".shared"
_VERSION = 1
_FETCH = "SELECT version, modified, content FROM mailfilter_files WHERE (owner, name) = (%s, %s)"
_UPSERT = """
    INSERT INTO mailfilter_files VALUES (%s, %s, %s, %s, %b) ON CONFLICT (owner, name)
    DO UPDATE SET (version, modified, content)
        = (excluded.version, excluded.modified, excluded.content)
"""


def _new_version() -> str:
    return os.urandom(12).hex()


class Copy:
    """Use it only while it is `locked`."""

    def __init__(self, state_dir: Path, owner: str) -> None:
        if not all(is_file_name(level.removeprefix(".")) for level in owner.split("/")):
            raise MailfilterError(f"{owner!r} cannot be a directory in {state_dir}")
        self._owner = owner
        self._directory = state_dir / owner
        self._manifest: dict[str, list[str]] = {}  # Each file's version, and its look then.

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        """Keep this node's trainer and its follower apart. Raises `BlockingIOError` if busy."""
        os.makedirs(self._directory, 0o700, exist_ok=True)
        directory = os.open(self._directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(directory, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            self._manifest = self._read_manifest()
            yield
        finally:
            fcntl.flock(directory, fcntl.LOCK_UN)  # Children that we forked have it open too.
            os.close(directory)

    def pull(self, database: Database, only: str | None = None) -> None:
        """Fetch what is newer in the database, and what is missing or damaged here."""
        listing = "SELECT name, version FROM mailfilter_files WHERE owner = %s"
        stale = [
            name
            for name, version in database.execute(listing, [self._owner]).fetchall()
            if is_file_name(name) and only in (None, name) and self.is_stale(name, version)
        ]
        for name in stale:
            for version, modified, content in database.execute(
                _FETCH, [self._owner, name], binary=True
            ):
                if content is None:
                    (self._directory / name).unlink(missing_ok=True)
                else:
                    with replacing(self._directory / name) as file:
                        file.write(content)
                        file.flush()
                        os.utime(file.fileno(), ns=(modified, modified))
                self._manifest[name] = [version, self._look(name)]
        if stale:
            self._write_manifest()

    def push(self, database: Database) -> None:
        """Send, in one transaction, what has changed here or is not in the database."""
        listing = "SELECT name FROM mailfilter_files WHERE owner = %s"
        stored = {name for (name,) in database.execute(listing, [self._owner])}
        with os.scandir(self._directory) as entries:
            names = {e.name for e in entries if e.is_file() and not e.name.startswith(".")}
        changed = {
            name: [_new_version(), self._look(name)]
            for name in sorted(names | (stored & self._manifest.keys()))
            if (name not in stored or self._has_changed(name)) and self._is_fit(name)
        }
        if not changed:
            return
        with database.transaction():
            for name, (version, look) in changed.items():
                path = self._directory / name
                file = (path.stat().st_mtime_ns, path.read_bytes()) if look else (None, None)
                database.execute(_UPSERT, [self._owner, name, version, *file])
            if MODEL_FILE in changed:
                self._announce(database)
        self._manifest |= changed
        self._write_manifest()

    def withdraw(self, database: Database) -> None:
        """Remove all the user's files from the database, from here and from every other node."""
        with database.transaction():
            database.execute(
                "UPDATE mailfilter_files SET version = %s, content = NULL WHERE owner = %s",
                [version := _new_version(), self._owner],
            )
            database.execute(_UPSERT, [self._owner, MODEL_FILE, version, None, None])
            self._announce(database)
        self.erase(version)

    def erase(self, version: str) -> None:
        """Empty the directory, unless its files were made after the removal with this version."""
        if self._manifest.get(MODEL_FILE, [""])[0] != version:
            for path in self._directory.iterdir():
                path.unlink()
            self._manifest = {}

    def is_stale(self, name: str, version: str) -> bool:
        """Whether a file must be fetched, given its version in the database."""
        if self._manifest.get(name, [""])[0] != version:
            return True
        return self._has_changed(name) and not (self._look(name) and self._is_fit(name))

    def _announce(self, database: Database) -> None:
        database.execute("SELECT pg_notify(%s, %s)", [CHANNEL, self._owner])

    def _has_changed(self, name: str) -> bool:
        return self._manifest.get(name, ["", ""])[1] != self._look(name)

    def _is_fit(self, name: str) -> bool:
        """Whether other nodes should have it. A model that was damaged here must not spread."""
        path = self._directory / name
        if not path.exists():
            return True
        if name == MODEL_FILE:
            try:
                Model.load(path)
            except MailfilterError:
                return False
        return path.stat().st_size <= MAX_FILE_BYTES

    def _look(self, name: str) -> str:
        try:
            status = os.stat(self._directory / name)
        except FileNotFoundError:
            return ""
        return f"{status.st_ino}.{status.st_size}.{status.st_mtime_ns}"

    def _read_manifest(self) -> dict[str, list[str]]:
        """Without one that we can read, the database's files are simply fetched again."""
        with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
            stored = json.loads((self._directory / _MANIFEST).read_bytes())
            if stored["version"] == _VERSION:
                return dict(stored["files"])
        return {}

    def _write_manifest(self) -> None:
        with replacing(self._directory / _MANIFEST) as file:
            file.write(json.dumps({"version": _VERSION, "files": self._manifest}).encode())
