"""Putting a verdict on a message, and the message into a user's Maildir or mbox.

A message that `store` reports as stored is durable. If its folder cannot take it, it goes to INBOX
and its headers say so. Any other outcome is temporary, and leaves nothing half-written.
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from mailfilter.config.location import is_url
from mailfilter.config.sorting import Sorting
from mailfilter.errors import MailfilterError, describe
from mailfilter.mailboxes import maildir_writer
from mailfilter.mailboxes.mailbox import INBOX
from mailfilter.mailboxes.places import folder_path
from mailfilter.mailboxes.quota import OverQuota, Quota, read_quota
from mailfilter.message.splicing import header_lines, line_end, prepend, split_preamble, tag_subject
from mailfilter.sorting.users import NoMailbox, User
from mailfilter.sorting.verdict import Verdict

Stored = Verdict | None | Exception
"""The verdict as it stands in the stored message, or why the message was not stored."""

_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_MAILDIR_PARTS = re.compile(r"\.|dovecot|courier|(cur|new|tmp|maildirsize|subscriptions)\Z")


class Parcel(NamedTuple):
    """One message for one user."""

    message: bytes
    """After `strip_ours`. With `rest`, just its start, which holds the whole header block."""
    verdict: Verdict | None
    sender: str | None = None
    """For Return-Path, unless it is None."""
    recipient: str | None = None
    """For Delivered-To, likewise."""
    rest: Sequence[bytes] = ()
    """Pieces that split no CRLF."""


def subject_tag(verdict: Verdict | None, sorting: Sorting) -> str | None:
    """What goes before the message's subject, if anything does."""
    return sorting.subject_tag if verdict and verdict.spam else None


def stamped(message: bytes, verdict: Verdict | None, sorting: Sorting, trace: bytes = b"") -> bytes:
    """A message that has been through `strip_ours`, under the `trace` lines and the verdict."""
    if tag := subject_tag(verdict, sorting):
        message = tag_subject(message, tag)
    lines = header_lines(verdict.headers(), line_end(message)) if verdict else b""
    return prepend(message, trace + lines)


def tagged(raw: bytes, verdict: Verdict | None, sorting: Sorting) -> bytes:
    """Like `stamped`, for a pipe: a leading `From ` line or byte-order mark stays first."""
    preamble, message = split_preamble(raw)
    return preamble + stamped(message, verdict, sorting)


def store(user: User, parcels: Sequence[Parcel]) -> list[Stored]:
    """`store_all` for one user."""
    return store_all([(user, parcel) for parcel in parcels])


def store_all(deliveries: Sequence[tuple[User, Parcel]]) -> list[Stored]:
    """Store messages, which share what syncs they can. It never raises."""
    results: dict[int, Stored] = {}
    try:
        _store(deliveries, results)
    except Exception as error:
        return [results.get(index, error) for index in range(len(deliveries))]
    return [results[index] for index in range(len(deliveries))]


def _store(deliveries: Sequence[tuple[User, Parcel]], results: dict[int, Stored]) -> None:
    quotas: dict[str, Quota | None] = {}
    waiting = {}
    for index, (user, parcel) in enumerate(deliveries):
        try:
            _admit(user, parcel, quotas)
            waiting[index] = user, parcel
        except (MailfilterError, OSError) as error:
            results[index] = error
    while waiting:
        for index, outcome in _write(waiting).items():
            user, parcel = waiting.pop(index)
            if isinstance(outcome, int):
                results[index] = parcel.verdict
                if quota := quotas[user.mailbox]:
                    quota.record(outcome)
            elif parcel.verdict and parcel.verdict.folder != INBOX:
                verdict = parcel.verdict.in_inbox(describe(outcome))
                waiting[index] = user, parcel._replace(verdict=verdict)
            else:
                results[index] = outcome


def _admit(user: User, parcel: Parcel, quotas: dict[str, Quota | None]) -> None:
    if is_url(user.mailbox):
        raise MailfilterError("the mailbox is on an IMAP server, so it needs a next_hop")
    if user.mailbox not in quotas:
        quotas[user.mailbox] = read_quota(user.mailbox)
    quota = quotas[user.mailbox]
    if quota and not quota.reserve(len(parcel.message) + sum(map(len, parcel.rest))):
        raise OverQuota("the mailbox is over its quota")


def _write(deliveries: dict[int, tuple[User, Parcel]]) -> dict[int, int | Exception]:
    """Each message's size in its folder, or its failure."""
    outcomes: dict[int, int | Exception] = {}
    places: dict[tuple[User, str], tuple[str, bool]] = {}
    for_maildirs = {}
    for index, (user, parcel) in deliveries.items():
        name = parcel.verdict.folder if parcel.verdict else INBOX
        try:
            if (user, name) not in places:
                places[user, name] = _place(user, name)
            path, is_maildir = places[user, name]
            pieces = _pieces(parcel, user.sorting)
            if is_maildir:
                for_maildirs[index] = path, pieces
            else:
                from mailfilter.mailboxes.mbox_writer import append  # Most sites have no mbox.

                append(path, pieces, parcel.sender or "", create=name == INBOX)
                outcomes[index] = sum(map(len, pieces))
        except Exception as error:
            outcomes[index] = error
    written = maildir_writer.write(list(for_maildirs.values()))
    return outcomes | dict(zip(for_maildirs, written, strict=True))


def _place(user: User, name: str) -> tuple[str, bool]:
    """The folder's path, and whether it is a Maildir and not an mbox."""
    path = _inbox(user) if name == INBOX else folder_path(user.mailbox, name)
    if path is None:
        raise MailfilterError(f"the folder {name} does not exist")
    return path, os.path.isdir(path)


def _inbox(user: User) -> str:
    """The user's INBOX. For a new user, that makes a Maildir."""
    if path := user.inbox or folder_path(user.mailbox, INBOX):
        return path
    if not os.path.isdir(user.home or ""):
        raise NoMailbox("the user's directory does not exist")
    if os.path.isdir(user.mailbox):
        for name in os.listdir(user.mailbox):
            if not (_MAILDIR_PARTS.match(name) or os.path.isdir(f"{user.mailbox}/{name}/cur")):
                raise MailfilterError(f"{user.mailbox} has no INBOX to deliver to: set inbox")
    else:
        os.makedirs(os.path.dirname(user.mailbox), 0o700, exist_ok=True)
    maildir_writer.create(user.mailbox)
    return user.mailbox


def _pieces(parcel: Parcel, sorting: Sorting) -> list[bytes]:
    trace = ""
    if parcel.sender is not None:
        trace += f"Return-Path: <{_CONTROLS.sub('?', parcel.sender)}>\n"
    if parcel.recipient is not None:
        trace += f"Delivered-To: {_CONTROLS.sub('?', parcel.recipient)}\n"
    lines = trace.encode(errors="surrogateescape")
    return [stamped(parcel.message, parcel.verdict, sorting, lines), *parcel.rest]
