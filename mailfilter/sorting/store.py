"""Where models are kept, and how trainers keep out of each other's way."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from mailfilter.config.site import Config
from mailfilter.sorting.users import MODEL_FILE, USERS_FOLDER, User


class ModelStore(Protocol):
    """Training writes `user.model` and then publishes it."""

    def model_path(self, user: User) -> Path:
        """A local file to map, which may not exist. It never blocks or raises."""

    def publish(self, user: User) -> None:
        """Make `user.model` the model that every node uses."""

    def remove(self, user: User) -> None:
        """Withdraw the user's model from every node."""

    def claim(self, user: User, wait: bool = False) -> AbstractContextManager[bool]:
        """Whether this process alone may change the user's state. Its death ends the claim."""


class FileStore:
    """Plain files in the state directory."""

    def model_path(self, user: User) -> Path:
        return user.model

    def publish(self, user: User) -> None:
        """Replacing the file has done that."""

    def remove(self, user: User) -> None:
        user.model.unlink(missing_ok=True)

    @contextmanager
    def claim(self, user: User, wait: bool = False) -> Iterator[bool]:
        directory = os.open(user.state_dir, os.O_RDONLY | os.O_DIRECTORY)
        try:
            try:
                fcntl.flock(directory, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                yield False
            else:
                yield True
        finally:
            os.close(directory)


def open_store(config: Config) -> ModelStore:
    """The store that the configuration chooses."""
    if config.store.postgres:
        from mailfilter.sorting.postgres_store import PostgresStore

        return PostgresStore(config)
    return FileStore()


def site_user(config: Config) -> User:
    """The holder of the site's spam model. No address can start with a dot."""
    state = config.state_dir / USERS_FOLDER / ".site"
    return User(state.name, "", config.sorting, state, state / MODEL_FILE)
