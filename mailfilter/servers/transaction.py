"""One message's way through LMTP or SMTP: what a session hands on, and what it gets back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from mailfilter.message.document import ANALYSED_BYTES
from mailfilter.message.splicing import header_end, strip_ours
from mailfilter.servers.wire import Path
from mailfilter.sorting.verdict import Verdict

LOCAL_ERROR = "451 4.3.0 Local error, try again later"


class Origin(NamedTuple):
    """Where a message comes from."""

    id: str
    """Ours, to find it by in the log."""
    sender: Path
    xforward: Mapping[str, str]


class Content(NamedTuple):
    """A message without forged headers. A large one is never copied whole."""

    head: bytes
    """At least the header block and what the analysis reads."""
    rest: Sequence[bytes]
    """Pieces that split no CRLF."""


def assemble(pieces: list[bytes]) -> Content:
    """A message from its pieces."""
    count = size = 0
    while count < len(pieces) and size < ANALYSED_BYTES:
        size += len(pieces[count])
        count += 1
    head, rest = b"".join(pieces[:count]), pieces[count:]
    if rest and header_end(head) == len(head):
        head, rest = b"".join(pieces), []
    return Content(strip_ours(head), rest)


class Outcome(NamedTuple):
    """What became of one recipient."""

    reply: str
    """For the client, who may show it to the sender, so it names no folder and no path."""
    verdict: Verdict | None = None
    cause: str = ""
    """Of a failure, for the log."""

    @property
    def accepted(self) -> bool:
        """Whether the reply is a success."""
        return self.reply.startswith("2")


class Transaction(Protocol):
    """Stores or forwards one message."""

    async def add(self, recipient: Path) -> Outcome:
        """Answer RCPT."""

    async def deliver(self, content: Content) -> list[Outcome]:
        """One outcome for each accepted recipient, in order."""

    def close(self) -> None:
        """Let go of what it holds, whether or not the message came."""


def one_reply(outcomes: Sequence[Outcome]) -> str:
    """SMTP's single reply for all recipients: it loses no mail, and bounces none that arrived."""
    kinds = {outcome.reply[0] for outcome in outcomes}
    if len(kinds) == 1:
        return outcomes[0].reply
    return "451 4.3.0 The next hop did not take every copy, try again later"
