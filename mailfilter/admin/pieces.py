"""The files in config/ and systemd/, wherever they are installed, and fitting them to a machine."""

import re
from collections.abc import Mapping
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def shipped() -> Path:
    """The folder that holds config/ and systemd/: in the wheel, or else in the checkout."""
    packed = _PACKAGE / "shipped"
    return packed if packed.is_dir() else _PACKAGE.parent


def fitted(piece: str, changes: Mapping[str, str]) -> str:
    """A shipped file, with each of its example values in `changes` replaced, in one pass."""
    examples = "|".join(map(re.escape, sorted(changes, key=len, reverse=True)))
    text = (shipped() / piece).read_text(encoding="utf-8")
    return re.sub(examples, lambda example: changes[example[0]], text)
