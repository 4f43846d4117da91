"""The work of one training: survey, teach, fit, pass the gate, and replace the model."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mailfilter.classifiers.registry import needs_text
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError
from mailfilter.features import counts
from mailfilter.mailboxes.mailbox import Mailbox
from mailfilter.sorting import cache, gate, ledger
from mailfilter.sorting.fitting import NothingToLearn, fit_model
from mailfilter.sorting.identity import name_key
from mailfilter.sorting.journal import Journal
from mailfilter.sorting.model import Model, Summary
from mailfilter.sorting.ownership import FILE_MODE
from mailfilter.sorting.records import Records, join
from mailfilter.sorting.store import site_user
from mailfilter.sorting.survey import Survey, survey
from mailfilter.sorting.teaching import DAY, SPAM_CLASS, Lessons, lessons
from mailfilter.sorting.undoing import keep_previous
from mailfilter.sorting.users import USERS_FOLDER, User

# A mailbox that has looked worse for so long has been reorganised, not damaged.
_REFUSAL_DAYS = 14


def retrain(
    config: Config,
    user: User,
    mailboxes: Sequence[Mailbox],
    last: ledger.Ledger,
    progress: bool,
    force: bool,
) -> tuple[Summary | None, float, str]:
    """The new model's summary, when it will be out of date, and a note. The caller has the claim.

    There is no summary for a site's user who has no model and no mail to learn from yet.
    """
    recipe, now, notes = config.training.recipe(), time.time(), []
    for draft in user.state_dir.glob(".*.tmp"):  # Left by a trainer that was killed.
        if not draft.name.startswith(f".{user.model.name}.") or draft.stat().st_mtime < now - 3600:
            draft.unlink(missing_ok=True)
    old = None
    try:
        old = Model.load(user.model).summary
    except FileNotFoundError:
        pass
    except MailfilterError as error:
        if not _may_replace(user):
            raise MailfilterError(f"{error}, so it is not overwritten") from error
        notes.append(f"{error}, and has been replaced")
    # A file that someone named may hold another mailbox's model, which says nothing of this one.
    related = last.model == ledger.signature(user.model) or user.model.parent == user.state_dir
    guarded = old if related and not force else None

    def refuse(reason: str) -> MailfilterError:
        return MailfilterError(
            f"the present model stays, because {reason}. If that is right, train with --force"
        )

    reading = (
        f"{counts.VERSION} {name_key(repr([vars(recipe.reading()), user.sorting.subject_tag]))}"
    )
    paths = [user.state_dir / f"cache{number or ''}" for number in range(len(mailboxes))]
    surveys = []
    for mailbox, path in zip(mailboxes, paths, strict=True):
        known = cache.empty() if needs_text(recipe) else cache.load(path, reading)
        if known.fault:
            notes.append(f"{known.fault}, and has been rebuilt")
        surveys.append(
            survey(
                mailbox,
                recipe,
                known,
                now=now,
                remember_days=config.training.remember_spam_days,
                subject_tag=user.sorting.subject_tag,
                progress=progress,
            )
        )
    messages = sum(len(each.entries) - each.entries.count(None) for each in surveys)
    if guarded and (reason := gate.shrunk(guarded, messages)):
        raise refuse(reason)
    if not needs_text(recipe):
        for each, path in zip(surveys, paths, strict=True):
            cache.Cache(each.sightings, each.records).save(path, reading)

    records, taught = _taught(config, user, surveys, now)
    try:
        model = fit_model(recipe, records, taught, user.sorting, now, _addresses(config, user))
    except NothingToLearn as error:
        if old or user.state_dir.parent.name != USERS_FOLDER:
            raise MailfilterError(f"{user.mailbox or 'site_mailboxes'}: {error}") from error
        return None, taught.due, "no mail to learn from yet"
    if guarded and (reason := gate.worse(guarded, model.summary, model.junk)):
        since = last.refused_since or now
        if now - since < _REFUSAL_DAYS * DAY:
            last._replace(refused_since=since).save(user)
            raise refuse(reason)
    if old:
        keep_previous(user)
    model.save(user.model, 0o600 if user.uid is None else FILE_MODE)
    return model.summary, taught.due, "; ".join(notes)


def _may_replace(user: User) -> bool:
    """Whether an unreadable file is ours, and not one that was named as the model by mistake."""
    with suppress(OSError), open(user.model, "rb") as file:
        start = file.read(10)
        return user.model.parent == user.state_dir or b"mailfilter".startswith(start)
    return False


def _addresses(config: Config, user: User) -> list[str]:
    sections = (s for name, s in config.user.items() if name.lower() == user.address)
    names = [user.address, *(alias.lower() for section in sections for alias in section.aliases)]
    return names + [f"{user.address}@{domain.lower()}" for domain in config.users.domains]


def _taught(
    config: Config, user: User, surveys: Sequence[Survey], now: float
) -> tuple[Records, Lessons]:
    journal = Journal(user.state_dir).placements()
    each = [lessons(s.folders, s.places, s.records.facts, journal, now) for s in surveys]
    if user != site_user(config):
        return surveys[0].records, each[0]
    # The site learns only what spam is: nobody's folders, moves or correspondents.
    times = np.concatenate([taught.times for taught in each])
    order = times.argsort(kind="stable")
    is_spam = np.concatenate([taught.labels == SPAM_CLASS for taught in each])[order]
    never = np.zeros(len(order), bool)
    return join([s.records for s in surveys]).take(order), replace(
        each[0],
        classes=each[0].classes[:2],
        labels=is_spam.astype(np.intp),
        weights=never.astype(np.float32),
        spam_weights=np.concatenate([taught.spam_weights for taught in each])[order],
        corrected=never,
        moved=never,
        sent=never,
        times=times[order],
        due=min(taught.due for taught in each),
    )
