"""The work of one training: survey, teach, fit, pass the gate, and replace the model."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.registry import needs_text
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError
from mailfilter.features import counts
from mailfilter.mailboxes.mailbox import Mailbox, Role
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
from mailfilter.sorting.undoing import keep_previous, may_replace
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
    for draft in user.state_dir.glob(".[!.]*.tmp"):  # Left by a trainer that was killed.
        draft.unlink(missing_ok=True)
    old = None
    try:
        old = Model.load(user.model)
    except FileNotFoundError:
        pass
    except MailfilterError as error:
        if not may_replace(user):
            raise MailfilterError(f"{error}, so it is not overwritten") from error
        notes.append(f"{error}, and has been replaced")
    guarded = old if is_own_model(user) and not force else None

    def refuse(reason: str) -> MailfilterError:
        return MailfilterError(
            f"the present model stays, because {reason}. If that is right, train with --force"
        )

    surveys = []
    for number, mailbox in enumerate(mailboxes):
        found, fault = cached_survey(config, user, mailbox, recipe, now, progress, number)
        surveys.append(found)
        if fault:
            notes.append(f"{fault}, and has been rebuilt")
    if guarded and (reason := gate.shrunk(guarded, sum(map(_stored, surveys)))):
        raise refuse(reason)
    if not needs_text(recipe):
        for number, each in enumerate(surveys):
            cache.Cache(each.sightings, each.records).save(*_cache(user, recipe, number))

    records, taught = _taught(config, user, surveys, now)
    try:
        model = fit_model(recipe, records, taught, user.sorting, now, own_addresses(config, user))
    except NothingToLearn as error:
        if old or user.state_dir.parent.name != USERS_FOLDER:
            raise MailfilterError(f"{user.mailbox or 'site_mailboxes'}: {error}") from error
        return None, taught.due, "no mail to learn from yet"
    if guarded and (reason := gate.worse(guarded, model)):
        since = last.refused_since or now
        if now - since < _REFUSAL_DAYS * DAY:
            last._replace(refused_since=since).save(user)
            raise refuse(reason)
    if old:
        keep_previous(user)
    model.save(user.model, 0o600 if user.uid is None else FILE_MODE)
    return model.summary, taught.due, "; ".join(notes)


def is_own_model(user: User) -> bool:
    """Whether it comes from this mailbox. A file that someone named may hold another's."""
    signature = ledger.signature(user.model)
    return user.model.parent == user.state_dir or ledger.load(user).model == signature


def cached_survey(
    config: Config,
    user: User,
    mailbox: Mailbox,
    recipe: Recipe,
    now: float,
    progress: bool,
    number: int = 0,
) -> tuple[Survey, str | None]:
    """The survey of the user's mailbox of this `number`, and any fault in its cache."""
    known = cache.empty() if needs_text(recipe) else cache.load(*_cache(user, recipe, number))
    return survey(
        mailbox,
        recipe,
        known,
        now=now,
        remember_days=config.training.remember_spam_days,
        subject_tag=user.sorting.subject_tag,
        progress=progress,
    ), known.fault


def _cache(user: User, recipe: Recipe, number: int) -> tuple[Path, str]:
    """Its path, and what its records depend on."""
    reading = name_key(repr([vars(recipe.reading()), user.sorting.subject_tag]))
    return user.state_dir / f"cache{number or ''}", f"{counts.VERSION} {reading}"


def _stored(found: Survey) -> int:
    """How many messages there are, less those sent and the spam that we only remember."""
    sent = [number for number, folder in enumerate(found.folders) if folder.role is Role.SENT]
    return int((~np.isin(found.places["folder"], sent)).sum()) - found.entries.count(None)


def own_addresses(config: Config, user: User) -> list[str]:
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
    weights = np.concatenate([taught.spam_weights for taught in each])[order]
    never = np.zeros(len(order), bool)
    return join([s.records for s in surveys]).take(order), replace(
        each[0],
        classes=each[0].classes[:2],
        labels=is_spam.astype(np.intp),
        weights=weights * ~is_spam,
        spam_weights=weights,
        corrected=never,
        moved=never,
        sent=never,
        times=times[order],
        due=min(taught.due for taught in each),
    )
