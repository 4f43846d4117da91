"""Users by address, remembered briefly, since a look-up costs about as much as a verdict."""

import time
from contextlib import suppress

from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError
from mailfilter.sorting.users import Recipient, Users

_SECONDS = 30
_MOST = 4096


class Directory:
    """Only users who exist are remembered, so a new one gets mail at once."""

    def __init__(self, config: Config) -> None:
        self._users = Users(config)
        self._known: dict[tuple[str, bool], Recipient] = {}
        self._expiry = 0.0

    def for_delivery(self, address: str) -> Recipient:
        """As `Users.for_delivery`."""
        key = address, True
        if found := self._recall(key):
            return found
        return self._known.setdefault(key, self._users.for_delivery(address))

    def find(self, address: str) -> Recipient | None:
        """As `Users.find`, but if the look-up fails, the address is nobody's."""
        key = address, False
        if found := self._recall(key):
            return found
        with suppress(MailfilterError, OSError):
            if found := self._users.find(address):
                self._known[key] = found
        return found

    def _recall(self, key: tuple[str, bool]) -> Recipient | None:
        now = time.monotonic()
        if now > self._expiry or len(self._known) >= _MOST:
            self._known.clear()
            self._expiry = now + _SECONDS
        return self._known.get(key)
