"""Envelope addresses in the one form in which they are compared. Nothing here raises."""

import re
from contextlib import suppress
from unicodedata import normalize

# RFC 5321 4.5.3.1.3 allows 254 bytes. It also keeps an address within one file name.
MAX_BYTES = 254


def _fold(text: str) -> str:
    return normalize("NFC", text.lower())


def domain_forms(domain: str) -> list[str]:
    """The domain as people write it and, if that differs, as DNS does (`xn--`)."""
    domain = _fold(domain).removesuffix(".")
    if domain.isascii() and "xn--" not in domain:
        return [domain]
    # Punycode label by label: Python's "idna" codec would turn straße.de into strasse.de.
    with suppress(UnicodeError):
        labels = [
            label[4:].encode().decode("punycode") if label.startswith("xn--") else label
            for label in domain.split(".")
        ]
        coded = [x if x.isascii() else "xn--" + x.encode("punycode").decode() for x in labels]
        if domain in (forms := [".".join(labels), ".".join(coded)]):
            return forms
    return [domain]


def split_address(address: str) -> tuple[str, str]:
    """The unquoted local part and the domain, which may be empty, both in lower case."""
    address = address.removeprefix("<").removesuffix(">")
    local, at, domain = address.rpartition("@")
    if not at or address.endswith('"'):
        local, domain = address, ""
    if len(local) > 1 and local[0] == local[-1] == '"':
        local = re.sub(r"\\(.)", r"\1", local[1:-1])
    return _fold(local), domain_forms(domain[: MAX_BYTES + 1])[0]


def split_tag(local: str, delimiters: str) -> tuple[str, str | None]:
    """The local part before and after its first delimiter."""
    for index, character in enumerate(local):
        if index and character in delimiters:
            return local[:index], local[index + 1 :] or None
    return local, None


def is_file_name(text: str) -> bool:
    """Whether text can be one visible name in a directory, and so cannot lead out of it."""
    return (
        text.isprintable()
        and 0 < len(text.encode()) <= MAX_BYTES
        and "/" not in text
        and not text.startswith(".")
    )
