"""Training many users: on all cores, each as the owner of their mail, and none stopping another."""

import os
import stat
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from mailfilter.config.site import Config
from mailfilter.errors import describe
from mailfilter.parallel import parallel_map
from mailfilter.sorting.ownership import Owner, become, prepare_state
from mailfilter.sorting.training import Outcome, train_user
from mailfilter.sorting.users import User

Result = tuple[User, Outcome | str]
"""An outcome, or why there is none."""

_MOST_IN_GROUP = 50
_TRAINING_MODULES = (
    "mailfilter.config.word_lists",
    "mailfilter.sorting.retraining",
    "numpy.ma",
    "bz2",
    "lzma",
    "lz4.block",
    "tempfile",
    "tqdm",
    "zstandard",
)
_IMAP_MODULES = ("mailfilter.mailboxes.imap", "mailfilter.sorting.imap_account", "imapclient")


def train_users(
    config: Config, users: Sequence[User], *, force: bool = False, progress: bool = False
) -> Iterator[Result]:
    """Users whom another trainer has are left to the end, and taken over if it has died."""
    owned: list[tuple[User, Owner | None]] = []
    for user in users:
        try:
            owned.append((user, prepare_state(config, user)))
        except Exception as error:
            yield user, describe(error)
    if any(owner for _, owner in owned):
        prepare_to_become(config)
    for wait in (False, True):
        busy = []
        results = _run(config, owned, force, wait, progress and len(users) == 1)
        for pair, outcome in zip(owned, results, strict=True):
            if isinstance(outcome, Outcome) and outcome.busy:
                busy.append(pair)
            else:
                yield pair[0], outcome
        owned = busy


def prepare_to_become(config: Config) -> None:
    """Import what training needs, if only root can."""
    if _is_hidden():
        from mailfilter.sorting.preloading import preload

        preload(config, *_TRAINING_MODULES, *(_IMAP_MODULES if find_spec("imapclient") else ()))


def act_as_owner(config: Config, user: User) -> None:
    """Make the user's state directory, and under root become the owner of their mail for good."""
    if owner := prepare_state(config, user):
        prepare_to_become(config)
        become(owner)


def _is_hidden() -> bool:
    """Whether Python or our own code lies where only root can look, as under /root."""
    folders = (folder for file in (os.__file__, __file__) for folder in Path(file).parents)
    return any(not folder.stat().st_mode & stat.S_IXOTH for folder in folders)


def _run(
    config: Config,
    owned: Sequence[tuple[User, Owner | None]],
    force: bool,
    wait: bool,
    progress: bool,
) -> Iterator[Outcome | str]:
    def train(user: User) -> Outcome | str:
        try:
            return train_user(config, user, progress=progress, force=force, wait=wait)
        except Exception as error:
            return describe(error)

    def in_child(group: Sequence[tuple[User, Owner | None]]) -> list[Outcome | str]:
        if os.geteuid() == 0:
            become(group[0][1])
        return [train(user) for user, _ in group]

    def rescue(group: Sequence[tuple[User, Owner | None]]) -> list[Outcome | str]:
        if len(group) == 1:
            return ["the trainer crashed or ran out of memory"]
        return [
            outcome for pair in group for outcome in _run(config, [pair], force, wait, progress)
        ]

    size = min(len(owned) // 16 + 1, _MOST_IN_GROUP)
    runs = [list(run) for _, run in groupby(owned, lambda pair: pair[1])]
    groups = [run[at : at + size] for run in runs for at in range(0, len(run), size)]
    # A process that has become one owner cannot become another.
    for outcomes in parallel_map(in_child, groups, rescue=rescue, reuse=len(runs) == 1):
        yield from outcomes
