"""The transaction of the content filter and the LMTP proxy: tag, forward, and relay the replies.

Each RCPT goes to the next hop at once, so that a refusal concerns that recipient alone. Recipients
whose headers differ get separate copies. We say 250 only after the next hop has.
"""

from mailfilter.errors import describe
from mailfilter.servers.next_hop import Link, NextHop
from mailfilter.servers.services import Services
from mailfilter.servers.transaction import Content, Origin, Outcome
from mailfilter.servers.wire import MAIL_PARAMETERS, RCPT_PARAMETERS, Path
from mailfilter.sorting.delivery import stamped, subject_tag

_UNAVAILABLE = "451 4.4.1 The next hop is not available, try again later"


class Forwarding:
    """A `Transaction`."""

    def __init__(self, services: Services, hop: NextHop, origin: Origin) -> None:
        self._services = services
        self._hop = hop
        self._origin = origin
        self._recipients: list[Path] = []
        self._link: Link | None = None
        self._announced: list[Path] = []  # Those in the transaction that is open on the link.
        self._failure: Outcome | None = None  # After one, the rest of the message is deferred.

    async def add(self, recipient: Path) -> Outcome:
        if self._failure:
            return self._failure
        try:
            if self._link and self._announced:
                command = self._link.command("RCPT TO:", recipient, RCPT_PARAMETERS)
                (reply,) = await self._link.exchange([command])
            else:
                _, (reply,) = await self._begin([recipient])
        except OSError as error:
            return self._fail(error)
        if reply.startswith("2"):
            self._recipients.append(recipient)
            self._announced.append(recipient)
        return Outcome(reply)

    async def deliver(self, content: Content) -> list[Outcome]:
        addresses = [recipient.address for recipient in self._recipients]
        found = {address: self._services.directory.find(address) for address in addresses}
        verdicts = await self._services.judging.judge(content.head, found, stores=False)
        copies: dict[object, list[int]] = {}
        for index, address in enumerate(addresses):
            look = None
            if (recipient := found[address]) and (verdict := verdicts.get(address)):
                look = *verdict.headers(), subject_tag(verdict, recipient.user.sorting)
            copies.setdefault(look, []).append(index)
        outcomes = {}
        for indexes in copies.values():
            head, address = content.head, addresses[indexes[0]]
            if recipient := found[address]:
                head = stamped(head, verdicts.get(address), recipient.user.sorting)
            results = await self._send(
                [self._recipients[i] for i in indexes], [head, *content.rest]
            )
            for index, outcome in zip(indexes, results, strict=True):
                outcomes[index] = outcome._replace(verdict=verdicts.get(addresses[index]))
                if outcome.reply.startswith("4") and not self._hop.lmtp:
                    # The client will send all of it again, so further copies would be duplicates.
                    self._failure = outcome
        return [outcomes[index] for index in range(len(addresses))]

    def close(self) -> None:
        if self._link:
            self._hop.release(self._link)
            self._link = None

    async def _send(self, recipients: list[Path], pieces: list[bytes]) -> list[Outcome]:
        """Forward one copy."""
        outcomes: dict[int, Outcome] = {}
        try:
            if not self._failure:
                link = self._link
                if link is None or recipients != self._announced:
                    link, replies = await self._begin(recipients)
                    outcomes = {i: Outcome(r) for i, r in enumerate(replies) if r[0] != "2"}
                self._announced = []
                if waiting := [i for i in range(len(recipients)) if i not in outcomes]:
                    groups = [[i] for i in waiting] if self._hop.lmtp else [waiting]
                    async for reply in link.send(pieces, len(groups)):
                        outcomes |= dict.fromkeys(groups.pop(0), Outcome(reply))
        except OSError as error:
            self._fail(error)
        failure = self._failure or Outcome(_UNAVAILABLE)
        return [outcomes.get(index, failure) for index in range(len(recipients))]

    async def _begin(self, recipients: list[Path]) -> tuple[Link, list[str]]:
        """Open a transaction. If MAIL is refused, that is each recipient's reply."""
        while True:
            used = self._link or self._hop.reuse()
            self._link = link = used or await self._hop.connect()
            commands = [link.command("MAIL FROM:", self._origin.sender, MAIL_PARAMETERS)]
            commands += [link.command("RCPT TO:", each, RCPT_PARAMETERS) for each in recipients]
            try:
                mail, *replies = await link.begin(self._origin.xforward, commands)
            except ConnectionError:
                if not used:
                    raise
                link.abort()
                self._link = None
            else:
                return link, replies if mail.startswith("2") else [mail] * len(replies)

    def _fail(self, error: OSError) -> Outcome:
        if self._link:
            self._link.abort()
            self._link = None
        self._services.counts.add("next_hop_failures_total")
        if isinstance(error, TimeoutError):
            cause = "it did not answer in time"
        else:
            cause = describe(error) if error.strerror else str(error)
        self._failure = Outcome(_UNAVAILABLE, cause=f"{self._hop.address}: {cause}")
        return self._failure
