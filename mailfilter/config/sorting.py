"""The `[sorting]` and `[training]` sections. A `[user."ADDRESS"]` section overrides `[sorting]`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mailfilter.classifiers.choices import (
    FEATURES,
    MATCHING,
    Language,
    LearnerName,
    SegmentationName,
    SelectionName,
    WeightingName,
)
from mailfilter.config.location import Location
from mailfilter.errors import MailfilterError, import_extra
from mailfilter.mailboxes.mailbox import Role

if TYPE_CHECKING:
    from mailfilter.classifiers.recipe import Recipe


@dataclass(frozen=True)
class Rule:
    """Sends mail to a folder whatever the model says. Every condition given must hold."""

    folder: str
    """Where matching mail goes. It may be INBOX."""
    sender: str | None = None
    """The address in From."""
    domain: str | None = None
    """The domain in From, or a parent of it."""
    list: str | None = None
    """The identifier in List-Id."""
    tag: str | None = None
    """The recipient's tag: `shop` in `ann+shop@example.org`."""
    subject: str | None = None
    """Text that the subject contains."""

    def __post_init__(self) -> None:
        if not (self.sender or self.domain or self.list or self.tag or self.subject):
            raise MailfilterError("a rule needs a sender, domain, list, tag or subject")


@dataclass(frozen=True)
class Sorting:
    """What happens to a message once it has probabilities."""

    mode: Literal["file", "bulk", "tag", "off"] = "file"
    """`file` files all that is sure. `bulk` files only spam and bulk mail, and tags the rest.
    `tag` only adds headers. `off` adds nothing."""
    threshold: float = 0.85
    """The probability above which a message is filed."""
    spam_threshold: float = 0.92
    """The same for the spam folder."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """The same for single folders, by name."""
    costs: Mapping[str, float] = field(default_factory=dict)
    """In place of a folder's threshold: the cost of wrongly filing a message there, where leaving
    in INBOX a message that belongs elsewhere costs 1."""
    subject_tag: str | None = None
    """Text put before the subject of spam, such as `[SPAM]`. It breaks DKIM signatures."""
    roles: Mapping[str, Role] = field(default_factory=dict)
    """Roles for folders whose names don't show them, or show them wrongly."""
    rules: tuple[Rule, ...] = ()
    """The first rule that matches overrides the model."""

    def __post_init__(self) -> None:
        for value in (self.threshold, self.spam_threshold, *self.thresholds.values()):
            if not 0 < value <= 1:
                raise MailfilterError(f"a threshold is above 0 and at most 1, not {value}")
        for value in self.costs.values():
            if not value > 0:
                raise MailfilterError(f"a cost is above 0, not {value}")


@dataclass(frozen=True)
class Training:
    """How models are made."""

    learner: LearnerName = "svm"
    """The classifier."""
    headers: bool = True
    """Whether headers are features, in fields of their own. If not, only the body counts."""
    weighting: WeightingName | None = None
    """What a word is worth in a message. Each learner has its own default."""
    stop_words: tuple[Language, ...] = ()
    """Built-in lists of words to ignore."""
    stop_word_files: tuple[Path, ...] = ()
    """Text files of more words to ignore."""
    selection: SelectionName | None = None
    """Keep only the words that rank best by this measure."""
    features: int | None = None
    """How many words `selection` keeps, if not 10,000."""
    segmentation: SegmentationName = "ngrams"
    """How Chinese is cut into words."""
    word_list: Path | None = None
    """A text file of the words for forward, backward or bidirectional maximum matching."""
    site_mailboxes: tuple[Location, ...] = ()
    """Mailboxes whose mail teaches the site's spam model, which protects users with little Junk."""
    remember_spam_days: int = 180
    """How long spam goes on teaching after the server has expired it from Junk."""

    def __post_init__(self) -> None:
        if self.features is not None and self.selection is None:
            raise MailfilterError("a number of features needs a selection, such as chi-square")
        if self.features is not None and self.features < 1:
            raise MailfilterError(f"the number of features is at least 1, not {self.features}")
        if self.word_list and self.segmentation not in MATCHING:
            raise MailfilterError(f"a word list needs a segmentation: {', '.join(MATCHING)}")

    def recipe(self) -> "Recipe":
        """These choices as a model stores them, with the word lists read from their files."""
        from mailfilter.classifiers.recipe import Recipe  # Only training needs these.
        from mailfilter.config import word_lists

        if self.segmentation == "jieba":
            import_extra("rjieba", "jieba")  # Now, and not at the first Chinese message.
        return Recipe(
            self.learner,
            self.headers,
            self.weighting,
            word_lists.stop_words(self.stop_words, self.stop_word_files),
            self.selection,
            self.features or FEATURES,
            self.segmentation,
            word_lists.word_list(self.word_list) if self.word_list else "",
        )
