"""The database that nodes share: connecting to it, its locks, and its versioned schema."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from mailfilter.errors import MailfilterError, import_extra

if TYPE_CHECKING:
    import psycopg
else:
    psycopg = import_extra("psycopg", "postgres")

Database = psycopg.Connection[tuple[Any, ...]]

CHANNEL = "mailfilter"
"""Where the owner of each new model is announced."""

# Step N takes the schema from version N - 1 to N.
_STEPS = (
    """
    CREATE TABLE mailfilter_files (
        owner text,             -- The user's directory, relative to state_dir.
        name text,
        version text NOT NULL,  -- Random, so it stays unique after a restore from backup.
        modified bigint,        -- The file's time in nanoseconds, by which training knows it.
        content bytea,          -- NULL once removed, so that every node removes its copy.
        PRIMARY KEY (owner, name)
    );
    ALTER TABLE mailfilter_files ALTER content SET STORAGE EXTERNAL  -- It hardly compresses.
    """,
)

# Each end notices within half a minute that the other has lost power or its network.
_DEFAULTS = {
    "application_name": "mailfilter",
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_SESSION = (
    "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
)

_sessions: dict[tuple[int, str], Database] = {}  # By process and connection string.


@contextmanager
def reporting() -> Iterator[None]:
    """Turn the database's errors into ours."""
    try:
        yield
    except psycopg.Error as error:
        raise MailfilterError(f"PostgreSQL: {' '.join(str(error).split())}") from error


def connect(address: str) -> Database:
    """A connection in autocommit mode, to a database whose schema is up to date."""
    try:
        given = psycopg.conninfo.conninfo_to_dict(address)
    except psycopg.Error:  # Its text may quote a password.
        raise MailfilterError("[store] postgres is not a PostgreSQL connection string") from None
    settings: dict[str, Any] = _DEFAULTS | given
    with reporting():
        database = psycopg.connect(autocommit=True, **settings)
        try:
            database.execute(_SESSION)
            if _version(database) != len(_STEPS):
                _upgrade(database)
        except BaseException:
            database.close()
            raise
    return database


@contextmanager
def advisory_lock(address: str, name: str, wait: bool) -> Iterator[Database | None]:
    """The session that holds the lock, or None if another has it."""
    database = _session(address)
    key = "hashtextextended('mailfilter/' || %s, 0)"
    function = "pg_advisory_lock" if wait else "pg_try_advisory_lock"
    if database.execute(f"SELECT {function}({key})", [name]).fetchall() == [(False,)]:
        yield None
        return
    try:
        yield database
    finally:
        with suppress(psycopg.Error):  # A lost session has no locks.
            database.execute(f"SELECT pg_advisory_unlock({key})", [name])


def _session(address: str) -> Database:
    key = os.getpid(), address
    if key in _sessions:
        with suppress(psycopg.Error):  # The database may have been restarted since.
            _sessions[key].execute("")
            return _sessions[key]
        _sessions.pop(key).close()
    _sessions[key] = connect(address)
    return _sessions[key]


def _version(database: Database) -> int:
    if database.execute("SELECT to_regclass('mailfilter_schema')").fetchall() == [(None,)]:
        return 0
    rows = database.execute("SELECT version FROM mailfilter_schema")
    return max((version for (version,) in rows), default=0)


def _upgrade(database: Database) -> None:
    with database.transaction():
        database.execute("SELECT pg_advisory_xact_lock(hashtextextended('mailfilter_schema', 0))")
        database.execute("CREATE TABLE IF NOT EXISTS mailfilter_schema (version integer NOT NULL)")
        found = _version(database)
        if found > len(_STEPS):
            raise MailfilterError(
                f"the database is from a newer mailfilter (schema {found}, not {len(_STEPS)})"
            )
        for version, step in enumerate(_STEPS[found:], found + 1):
            database.execute(step.encode())
            database.execute("INSERT INTO mailfilter_schema VALUES (%s)", [version])
