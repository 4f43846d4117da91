"""The rules that a user sets, which override the model."""

from collections.abc import Sequence
from unicodedata import normalize

from mailfilter.config.sorting import Rule
from mailfilter.message.document import Document
from mailfilter.message.headers import header_text
from mailfilter.sorting.addresses import domain_forms, split_address
from mailfilter.sorting.identity import sender_of


def _plain(text: str) -> str:
    return " ".join(normalize("NFKC", text).casefold().split())


def _list_id(value: str) -> str:
    return _plain(value.rpartition("<")[2].partition(">")[0])


def _address(value: str) -> tuple[str, str]:
    return split_address(value.rpartition("<")[2].strip())


def _within(domain: str, parent: str) -> bool:
    return f".{domain}".endswith("." + domain_forms(parent.strip().lstrip("*@."))[0])


def first_match(rules: Sequence[Rule], document: Document, tag: str | None) -> int | None:
    """The index of the first rule whose conditions all hold."""
    sender = split_address(sender_of(document))
    subject = _plain(document.subject.decode(errors="replace"))
    list_id = _list_id(header_text(document.named.get(b"list-id", b"")).decode(errors="replace"))
    for index, rule in enumerate(rules):
        if (
            (not rule.sender or _address(rule.sender) == sender)
            and (not rule.domain or _within(sender[1], rule.domain))
            and (not rule.list or _list_id(rule.list) == list_id)
            and (not rule.tag or _plain(rule.tag) == _plain(tag or ""))
            and (not rule.subject or _plain(rule.subject) in subject)
        ):
            return index
    return None
