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
from mailfilter.mailboxes.quota import OverQuota, read_quota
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
    """Store messages, which share what syncs they can. It never raises."""
    try:
        if is_url(user.mailbox):
            raise MailfilterError("the mailbox is on an IMAP server, so it needs a next_hop")
        quota = read_quota(user.mailbox)
    except Exception as error:
        return [error] * len(parcels)
    results: list[Stored] = [parcel.verdict for parcel in parcels]
    folders: dict[str, dict[int, Parcel]] = {}
    for index, parcel in enumerate(parcels):
        if quota and not quota.reserve(len(parcel.message) + sum(map(len, parcel.rest))):
            results[index] = OverQuota("the mailbox is over its quota")
        else:
            name = parcel.verdict.folder if parcel.verdict else INBOX
            folders.setdefault(name, {})[index] = parcel
    inbox = folders.pop(INBOX, {})
    sizes = []
    for name, batch in [*folders.items(), (INBOX, inbox)]:
        for index, outcome in zip(batch, _write(user, name, list(batch.values())), strict=True):
            verdict = batch[index].verdict
            if isinstance(outcome, int):
                sizes.append(outcome)
            elif verdict and name != INBOX:
                results[index] = verdict = verdict.in_inbox(describe(outcome))
                inbox[index] = batch[index]._replace(verdict=verdict)
            else:
                results[index] = outcome
    if quota and sizes:
        quota.record(sum(sizes), len(sizes))
    return results


def _write(user: User, name: str, parcels: list[Parcel]) -> Sequence[int | Exception]:
    """Each message's size in the folder, or its failure."""
    if not parcels:
        return []
    try:
        path = _inbox(user) if name == INBOX else folder_path(user.mailbox, name)
        if path is None:
            raise MailfilterError(f"the folder {name} does not exist")
        messages = [_pieces(parcel, user.sorting) for parcel in parcels]
        if not os.path.isdir(path):
            senders = [parcel.sender or "" for parcel in parcels]
            return [_append(path, *each, name) for each in zip(messages, senders, strict=True)]
        try:
            return maildir_writer.write(path, messages)
        except FileNotFoundError:  # Backups and copies tend to leave out empty directories.
            maildir_writer.create(path)
            return maildir_writer.write(path, messages)
    except Exception as error:
        return [error] * len(parcels)


def _append(path: str, pieces: list[bytes], sender: str, name: str) -> int | Exception:
    from mailfilter.mailboxes.mbox_writer import append  # Most sites have no mbox.

    try:
        append(path, pieces, sender, create=name == INBOX)
    except (MailfilterError, OSError) as error:
        return error
    return sum(map(len, pieces))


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
