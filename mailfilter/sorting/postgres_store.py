"""Models, and all else that is kept for a user, shared between nodes through PostgreSQL.

Mail is judged from local files, so it never waits for the database. A claim is an advisory lock,
which ends with its holder's session. Changes are sent on that same session, so a trainer that has
lost its claim can publish nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError
from mailfilter.sorting.postgres_copies import Copy
from mailfilter.sorting.postgres_database import Database, advisory_lock, reporting
from mailfilter.sorting.store import FileStore
from mailfilter.sorting.users import User


class PostgresStore(FileStore):
    """`publish` and `remove` need the user's claim."""

    def __init__(self, config: Config) -> None:
        self._state_dir = config.state_dir
        self._address = config.store.postgres or ""
        self._claimed: dict[User, tuple[Database, Copy]] = {}

    def publish(self, user: User) -> None:
        database, copy = self._claimed[user]
        copy.push(database)

    def remove(self, user: User) -> None:
        database, copy = self._claimed[user]
        copy.withdraw(database)
        super().remove(user)

    @contextmanager
    def claim(self, user: User, wait: bool = False) -> Iterator[bool]:
        """The user's state is fetched on the way in, and any change is sent on the way out."""
        if user.uid is not None:
            raise MailfilterError(
                "PostgreSQL cannot hold the models of system accounts, since each account could"
                " then read the others'"
            )
        owner = user.state_dir.relative_to(self._state_dir).as_posix()
        copy = Copy(self._state_dir, owner)
        with reporting(), advisory_lock(self._address, owner, wait) as database:
            if database is None:
                yield False
                return
            with copy.locked():
                copy.pull(database)
                self._claimed[user] = database, copy
                try:
                    yield True
                except MailfilterError:
                    with suppress(MailfilterError), reporting():
                        copy.push(database)  # A refusal is noted in the state too.
                    raise
                finally:
                    del self._claimed[user]
                copy.push(database)
