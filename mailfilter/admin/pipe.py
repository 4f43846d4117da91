"""One message for one user, with no daemon: what `deliver` and `filter` do.

The verdict is reached in a child process, so a message that hangs or crashes a parser goes to
INBOX. Only that child loads NumPy.
"""

import os
import time
from contextlib import suppress

from mailfilter.config.site import Config
from mailfilter.errors import describe
from mailfilter.message.splicing import split_preamble
from mailfilter.parallel import parallel_map
from mailfilter.sorting.delivery import Parcel, store
from mailfilter.sorting.ownership import FILE_MODE, Owner, account_of, become, daemon_owner
from mailfilter.sorting.users import Recipient, User
from mailfilter.sorting.verdict import Verdict, unjudged
from mailfilter.terminal import printable

LOG_FILE = "deliver.log"
_LOG_BYTES = 1 << 18  # A few thousand messages. One older log is kept.


def judge(config: Config, recipient: Recipient, raw: bytes, *, stores: bool) -> Verdict | None:
    """The verdict, or None if the user's mode is "off". Any fault gives INBOX."""
    # Postfix tells a delivery command the address's tag in this variable.
    recipient = recipient._replace(tag=recipient.tag or os.environ.get("EXTENSION") or None)

    def in_child(_: None) -> Verdict | None:
        from mailfilter.sorting.sorter import Sorter

        if owner := _owner(config, recipient.user):
            from mailfilter.sorting.preloading import preload

            preload(config)
            become(owner)
        return Sorter(config, stores=stores).judge(raw, [recipient])[0]

    if recipient.user.sorting.mode == "off":
        return None
    try:
        (verdict,) = parallel_map(
            in_child,
            [None],
            rescue=lambda _: unjudged("the analysis crashed or took too long"),
            timeout=config.daemon.analysis_timeout,
        )
    except Exception as error:
        return unjudged(describe(error))
    return verdict


def deliver(config: Config, recipient: Recipient, raw: bytes, sender: str | None) -> str:
    """Store a message that has been through `strip_ours`, and say where. Raises if it is not."""
    user = recipient.user
    message = split_preamble(raw)[1]
    verdict = judge(config, recipient, message, stores=True)
    become(_owner(config, user))
    (stored,) = store(user, [Parcel(message, verdict, sender)])
    if isinstance(stored, Exception):
        raise stored
    line = f"{stored.folder!r} {stored.action}: {stored.reason}" if stored else "'INBOX' off"
    with suppress(OSError, UnicodeError):  # The message is safe, and must not be sent again.
        _log(user, line)
    return line


def _owner(config: Config, user: User) -> Owner | None:
    """Whom root becomes before it touches a site's mail."""
    if os.geteuid() != 0 or config.mailbox:
        return None
    return account_of(user) or daemon_owner(config)


def _log(user: User, line: str) -> None:
    """Not on standard error, since getmail and Exim can take any output for a failure."""
    path = user.state_dir / LOG_FILE
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, FILE_MODE)
    with open(descriptor, "a", encoding="utf-8") as log:
        log.write(f"{time.strftime('%F %T')} {printable(line)}\n")
        if log.tell() > _LOG_BYTES:
            os.replace(path, f"{path}.old")
