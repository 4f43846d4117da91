"""Verdicts for a site's users, from their latest models. Any fault gives INBOX, with the reason."""

import os
import resource
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mailfilter.classifiers.recipe import Recipe
from mailfilter.classifiers.scorer import Batch
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError, describe
from mailfilter.message.document import Document
from mailfilter.message.reading import read_message
from mailfilter.sorting.judging import Judge
from mailfilter.sorting.model import Model
from mailfilter.sorting.store import open_store, site_user
from mailfilter.sorting.users import Recipient, User
from mailfilter.sorting.verdict import Action, Verdict, unjudged

_MOST_MODELS = 4096

Job = tuple[bytes, Sequence[Recipient]]


class _Loaded(NamedTuple):
    signature: tuple[int, ...] | None
    model: Model | None = None
    fault: str = "no model"


class _Ready(NamedTuple):
    own: _Loaded
    site: _Loaded
    judge: Judge


_NO_MODEL = _Loaded(None)


class Sorter:
    """`stores` is false where a next hop does the filing."""

    def __init__(self, config: Config, *, stores: bool = True) -> None:
        self._store, self._stores = open_store(config), stores
        self._site_user = site_user(config) if config.training.site_mailboxes else None
        self._site = _NO_MODEL
        self._ready: dict[User, _Ready] = {}  # The least recently used comes first.
        # Each mapped model holds a file descriptor.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._room = min(_MOST_MODELS, descriptors // 2) if descriptors > 0 else _MOST_MODELS

    def judge(self, raw: bytes, recipients: Sequence[Recipient]) -> list[Verdict | None]:
        """A verdict for each recipient, or None where their mode is "off"."""
        return self.judge_many([(raw, recipients)])[0]

    def judge_many(self, jobs: Sequence[Job]) -> list[list[Verdict | None]]:
        """The same for several messages, at less cost for each."""
        try:
            return self._judge_many(jobs)
        except Exception as error:
            # Only the kind of error is told, since its text might quote the message.
            fault = unjudged(f"the analysis failed with {type(error).__name__}")
        if len(jobs) > 1:
            return [self.judge(*job) for job in jobs]
        raw, recipients = jobs[0]
        if len(recipients) > 1:
            return [[self.judge(raw, [recipient])[0] for recipient in recipients]]
        return [[None if user.sorting.mode == "off" else fault for user, _ in recipients]]

    def _judge_many(self, jobs: Sequence[Job]) -> list[list[Verdict | None]]:
        verdicts: list[list[Verdict | None]] = [[None] * len(people) for _, people in jobs]
        documents: list[Document] = []
        wanted: dict[User, list[tuple[int, int, int]]] = {}  # Document, job and recipient.
        for job, (raw, recipients) in enumerate(jobs):
            number = len(documents)
            for index, (user, _) in enumerate(recipients):
                if user.sorting.mode != "off":
                    wanted.setdefault(user, []).append((number, job, index))
                    if number == len(documents):
                        documents.append(read_message(raw))
        counted: dict[tuple[object, ...], Batch] = {}
        for user, places in wanted.items():
            own, _, judge = self._prepare(user)
            numbers = [number for number, _, _ in places]
            batch = _batch(own.model.recipe, documents, numbers, counted) if own.model else None
            tags = [jobs[job][1][index].tag for _, job, index in places]
            judgements = judge.judge([documents[number] for number in numbers], tags, batch)
            for (_, job, index), (verdict, _) in zip(places, judgements, strict=True):
                if own.signature and not own.model and verdict.action is not Action.RULE:
                    verdict = unjudged(own.fault)
                verdicts[job][index] = verdict
        return verdicts

    def _prepare(self, user: User) -> _Ready:
        if self._site_user:
            self._site = self._load(self._site_user, self._site)
        ready = self._ready.pop(user, None)
        own = self._load(user, ready.own if ready else _NO_MODEL)
        if not ready or own is not ready.own or self._site is not ready.site:
            judge = Judge(own.model, user.sorting, self._site.model, self._stores)
            ready = _Ready(own, self._site, judge)
        if len(self._ready) >= self._room:
            del self._ready[next(iter(self._ready))]
        self._ready[user] = ready
        return ready

    def _load(self, user: User, last: _Loaded) -> _Loaded:
        path = self._store.model_path(user)
        signature = None
        try:
            status = os.stat(path)
            signature = (status.st_ino, status.st_size, status.st_ctime_ns)
            return last if signature == last.signature else _Loaded(signature, Model.load(path))
        except FileNotFoundError:
            return _NO_MODEL
        except OSError as error:  # It may pass, as a lack of descriptors does, so we try again.
            return _Loaded((-1,), None, describe(error))
        except Exception as error:
            return _Loaded(signature, None, describe(error))


def site_model(config: Config) -> Model | None:
    """The site's spam model, if there is one that we may read."""
    if config.training.site_mailboxes:
        with suppress(FileNotFoundError, PermissionError):
            return Model.load(open_store(config).model_path(site_user(config)))
    return None


def no_model(user: User) -> MailfilterError:
    """What a command says when the model that it needs is missing."""
    return MailfilterError(f"there is no model at {user.model}: 'mailfilter train' makes one")


def judge_for(config: Config, user: User) -> Judge:
    """For a command, which should fail where a server would go on without a model."""
    store, site, model = open_store(config), site_model(config), None
    try:
        model = Model.load(store.model_path(user))
    except FileNotFoundError:
        if not site or user.model.parent != user.state_dir:
            raise no_model(user) from None
    return Judge(model, user.sorting, site)


def _batch(
    recipe: Recipe,
    documents: list[Document],
    numbers: list[int],
    counted: dict[tuple[object, ...], Batch],
) -> Batch:
    """Some of the documents. All are counted at once, and once for all who read them alike."""
    reading = (recipe.headers, recipe.segmentation, recipe.word_list)
    if reading not in counted:
        counted[reading] = Batch(recipe.count(documents), documents)
    whole = counted[reading]
    return whole if numbers == list(range(len(whole))) else whole.take(np.array(numbers))
