"""Reading the files of stop words and of words for segmentation."""

import re
from collections.abc import Iterable
from pathlib import Path

from mailfilter.config.files import read_limited
from mailfilter.errors import MailfilterError
from mailfilter.features.segmentation import listed_words
from mailfilter.features.stopwords import LISTS
from mailfilter.message.charsets import decode

# The largest public Chinese lexicons, with their frequencies, have a few tens of megabytes.
MAX_BYTES = 64 << 20


def _text(path: Path) -> str:
    """The file without its comments, which start with # or, as in Snowball's lists, with |."""
    data = read_limited(path, "word list", MAX_BYTES)
    text = decode(data)
    if "\0" in text:
        raise MailfilterError(f"{path} is not a text file: save it as text, with a word a line")
    return re.sub(r"(?<!\S)[#|][^\r\n]*", "", text)


def _joined(words: list[str], path: Path, kind: str) -> str:
    if not words:
        raise MailfilterError(f"{path} holds no {kind}")
    return "\n".join(words)


def stop_words(languages: Iterable[str], files: Iterable[Path]) -> str:
    """The words of the built-in lists and of the files, one a line."""
    texts = [LISTS[language] for language in languages]
    texts += [_joined(_text(path).split(), path, "words") for path in files]
    return "\n".join(sorted({word for text in texts for word in text.split()}))


def word_list(path: Path) -> str:
    """The file's words, one a line."""
    return _joined(listed_words(_text(path)), path, "Chinese words of two characters or more")
