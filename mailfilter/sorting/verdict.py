"""A verdict, and the headers that carry it to the folder and back into training."""

from enum import StrEnum
from typing import NamedTuple

from mailfilter.mailboxes.mailbox import INBOX


class Action(StrEnum):
    """What we did with a message."""

    FILED = "filed"  # We were sure, and stored it in `folder`, which may be INBOX.
    ADVISED = "advised"  # We were sure, and left it to the next hop to file it in `folder`.
    RULE = "rule"  # One of the user's rules chose `folder`.
    TAGGED = "tagged"  # We were sure of `best`, but the user's mode keeps it in INBOX.
    UNSURE = "unsure"
    UNJUDGED = "unjudged"  # No model, a broken one, or a message that we could not analyse.


class Verdict(NamedTuple):
    """Where one message goes for one user, and why."""

    folder: str
    action: Action
    reason: str
    """For the log. It never holds anything from the message."""
    best: str | None = None
    probability: float = 0.0
    """That of `best`."""
    spam: bool = False
    """We are sure that it is spam, wherever the mode sends it."""

    def in_inbox(self, reason: str) -> "Verdict":
        """The verdict to record when `folder` could not take the message."""
        return self._replace(folder=INBOX, action=Action.TAGGED, reason=reason)

    def headers(self) -> list[tuple[str, str]]:
        """Names and values for `message.splicing.splice`."""
        status = f"{self.action}; probability={self.probability:.3f}; v=1"
        headers = [("X-Mailfilter-Folder", self.folder), ("X-Mailfilter-Status", status)]
        if self.best is not None:
            headers.append(("X-Mailfilter-Guess", self.best))
        return headers


def unjudged(reason: str) -> Verdict:
    """In doubt, INBOX."""
    return Verdict(INBOX, Action.UNJUDGED, reason)
