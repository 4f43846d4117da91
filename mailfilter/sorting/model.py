"""All that is known about one user's filing, in one memory-mapped file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter import arrayfile
from mailfilter.classifiers import registry
from mailfilter.classifiers.calibrated import Calibrated, Calibration
from mailfilter.classifiers.recipe import Recipe
from mailfilter.durable import AnyPath
from mailfilter.errors import MailfilterError
from mailfilter.features import counts
from mailfilter.sorting.precedents import Precedents

KIND, VERSION = "model", 1


class Summary(NamedTuple):
    """What a model learned from, and how it did on the newest of that mail when it was held out."""

    trained_at: float
    examples: dict[str, int]
    destinations: list[str]
    """The folders that it files into."""
    accuracy: float | None = None
    """The share whose likeliest folder was right. None with too little mail to say."""
    filed: float | None = None
    misfiled: float | None = None
    """As a share of those filed."""
    held_out: int = 0
    passed_over: Mapping[str, str] = {}
    """Why each other folder is no destination."""
    corrections: int = 0


@dataclass(frozen=True)
class Model:
    """`sorting.judging` turns this into verdicts."""

    recipe: Recipe
    classes: list[str]
    classifier: Calibrated
    summary: Summary
    junk: str
    """The spam folder. It is among the classes only if it has examples."""
    spam_evidence: int
    """The number of spam or of good examples, whichever is smaller."""
    least_familiarity: float
    """Below this, a message is unlike the mail that we have filed rightly."""
    precedents: Precedents
    acquaintances: NDArray[np.uint64] = field(repr=False)
    """Sorted keys of the addresses that the user has written to, and of those messages."""

    def save(self, path: AnyPath, mode: int = 0o600) -> None:
        """Replace `path` atomically."""
        scorer, arrays = self.classifier.scorer.stored()
        meta = {name: getattr(self, name) for name in _PLAIN} | {
            "features": counts.VERSION,
            "recipe": asdict(self.recipe),
            "summary": self.summary._asdict(),
            "calibration": asdict(self.classifier.calibration),
            "scorer": scorer,
        }
        named = {f"scorer.{name}": array for name, array in arrays.items()}
        named |= vars(self.precedents) | {"acquaintances": self.acquaintances}
        arrayfile.write(path, KIND, VERSION, meta, named, mode)

    @classmethod
    def load(cls, path: AnyPath) -> "Model":
        """Raises `OSError`, or `UnreadableFile` with the cause."""
        meta, arrays = arrayfile.read(path, KIND, VERSION)
        try:
            if meta["features"] != counts.VERSION:
                raise ValueError(f"it has features of version {meta['features']}")
            return cls._restore(meta, arrays)
        except (ValueError, TypeError, KeyError, MailfilterError) as error:
            raise arrayfile.UnreadableFile(f"{path} cannot be used: {error!r}") from error

    @classmethod
    def _restore(cls, meta: Any, arrays: arrayfile.Arrays) -> "Model":
        recipe = Recipe.restore(meta["recipe"])
        own = {name[7:]: array for name, array in arrays.items() if name.startswith("scorer.")}
        scorer = registry.restore(recipe, meta["scorer"], own)
        return cls(
            recipe=recipe,
            classifier=Calibrated(scorer, Calibration(**meta["calibration"])),
            summary=Summary(**meta["summary"]),
            precedents=Precedents(*(arrays[each.name] for each in fields(Precedents))),
            acquaintances=arrays["acquaintances"],
            **{name: meta[name] for name in _PLAIN},
        )


_PLAIN = ("classes", "junk", "spam_evidence", "least_familiarity")
