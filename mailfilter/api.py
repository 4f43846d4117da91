"""mailfilter from Python: `train`, `load`, `classify` and `explain`. See docs/api.md.

Failures raise `MailfilterError` or `OSError`.
"""

import os
from dataclasses import dataclass, field, replace
from email.message import Message
from pathlib import Path

from mailfilter.config.loading import load_config
from mailfilter.config.location import absolute
from mailfilter.config.site import Config, personal_state
from mailfilter.durable import AnyPath
from mailfilter.errors import MailfilterError
from mailfilter.message.anatomy import anatomy
from mailfilter.message.reading import read_message
from mailfilter.sorting import explanation
from mailfilter.sorting.explanation import Explanation
from mailfilter.sorting.judging import Judge
from mailfilter.sorting.sorter import judge_for
from mailfilter.sorting.training import train_user
from mailfilter.sorting.users import User, personal_user


@dataclass(frozen=True)
class Model:
    """What `train` and `load` give. Threads may share it."""

    path: Path
    folders: list[str]
    _judge: Judge = field(repr=False)


@dataclass(frozen=True)
class Classification:
    """Where a message would go, its likeliest folder, and every folder's probability."""

    folder: str
    best: str
    probabilities: dict[str, float]


def train(
    mailbox: AnyPath,
    model: AnyPath | None = None,
    *,
    config: AnyPath | None = None,
    force: bool = False,
) -> Model:
    """Learn from a mailbox, as `mailfilter train --mailbox` does, and save to the file `model`."""
    settings = _config(config)
    user = personal_user(settings, absolute(os.fspath(mailbox)))
    if model is not None:
        user = replace(user, model=Path(absolute(os.fspath(model))))
    train_user(settings, user, force=force)
    return _model(settings, user)


def load(model: AnyPath, *, config: AnyPath | None = None) -> Model:
    """Open a model's file. A configuration gives it thresholds and rules."""
    settings = _config(config)
    return _model(settings, personal_user(settings, "", model=Path(absolute(os.fspath(model)))))


def classify(model: Model, message: bytes | Message) -> Classification:
    """The verdict that delivery would give."""
    ((verdict, probabilities),) = model._judge.judge([read_message(_raw(message))])
    return Classification(verdict.folder, verdict.best or verdict.folder, probabilities)


def explain(model: Model, message: bytes | Message, words: int = explanation.WORDS) -> Explanation:
    """The verdict with its reasons, and so many `words` on each side."""
    raw = _raw(message)
    return explanation.explain(model._judge, read_message(raw), anatomy(raw), words=words)


def _config(path: AnyPath | None) -> Config:
    if path is None:
        return Config(state_dir=personal_state())
    return load_config(os.path.expanduser(path))


def _model(config: Config, user: User) -> Model:
    judge = judge_for(config, user)
    return Model(user.model, list(judge.classes), judge)


def _raw(message: object) -> bytes:
    if isinstance(message, bytes | bytearray | memoryview | Message):
        return bytes(message)
    raise MailfilterError(
        f"a message is bytes or an email.message.Message, not {type(message).__name__}:"
        ' read its file with open(path, "rb")'
    )
