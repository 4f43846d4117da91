"""What the formats on disk have in common: each folder has one, and a mailbox may mix them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

from mailfilter.durable import replacing
from mailfilter.mailboxes.files import Place, adopt
from mailfilter.mailboxes.mailbox import Entry


class StoredFolder(ABC):
    """One folder on disk. Its methods are those of `Mailbox`."""

    FORMAT: ClassVar[str]

    def __init__(self, place: Place) -> None:
        self.place = place

    @abstractmethod
    def entries(self) -> list[Entry]: ...

    @abstractmethod
    def read(self, entries: Sequence[Entry], limit: int | None) -> Iterator[bytes | None]: ...

    @abstractmethod
    def move(self, moves: Sequence[tuple[Entry, Self]]) -> list[bool]: ...

    def refusal(self) -> str | None:
        """Why mail cannot safely be moved into or out of this folder."""
        return None if os.access(self.place.path, os.W_OK) else "it is not writable"

    def close(self) -> None:
        """Only a format that keeps something open has work to do."""
        return

    def _rewrite(self, name: str, text: str) -> None:
        """Replace one of the lists that lie beside the messages."""
        with replacing(self.place.below(name).path) as file:
            adopt(file.fileno(), os.stat(self.place.path))
            file.write(os.fsencode(text))
