"""The words that a person sees in HTML and XML.

Mail goes through Lexbor, which is some thirty times faster than Beautiful Soup but quadratic in
nesting and in attributes, so its input is capped. Whole documents go through Beautiful Soup.
"""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from mailfilter.message.charsets import decode

MAX_HTML_BYTES = 128 << 10
MAX_TAGS = 5000
# A browser reopens each unclosed formatting element in every later paragraph, at quadratic cost.
_MANY_TAGS = 600
_FORMATTING = rb"(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)\b"
_OPENING, _CLOSING = (re.compile(start + _FORMATTING, re.IGNORECASE) for start in (b"<", b"</"))
# These start a new line or cell. Other tags, and comments, may stand in the middle of a word.
_BREAK = re.compile(
    rb"(?i)<(?=/?(?:p\b|t[dhr]|br|d[idt]|li\b|h[1-6r]|ta|im|op|bl|ce|[uo]l|pr|se|ar|fo[or]|he|ad))"
)
# Styles that may hide text. Only the elements that have one are looked at.
_HIDING = [
    re.compile(pattern)
    for pattern in (
        rb"display *: *none",
        rb"visibility *: *hidden",
        rb"opacity *: *0(?!\.0*[1-9])",
        rb"font-size *: *(?:0(?!\.0*[1-9])|1px)",
    )
]
_WHITE = '[color="white" i],[color*="ffffff" i],[style*="white" i],[style*="#fff" i]'
_MOST_SPELLINGS = 20
_HIDDEN = re.compile(
    r"(?i)(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden|opacity\s*:\s*0(?!\.0*[1-9]))"
)
_TINY = re.compile(r"(?i)font-size\s*:\s*(?:0(?!\.0*[1-9])|1px)")
_WHITE_TEXT = re.compile(r"(?i)(?<![\w-])color\s*:\s*(?:white|#fff|#ffffff)\b")
_BACKGROUND = re.compile(rb"b(?:ackground|gcolor)(?![\w-]*\s*[=:]\s*[\"']?#?(?:white|fff(fff)?)\b)")


def _suspects(lower: bytes, white_page: bool) -> str:
    """A selector for the elements that may be unseen, or nothing if there can be none."""
    selectors = [_WHITE] if white_page else []
    if b"hidden" in lower:
        selectors.append("[hidden]")
    if b"style" in lower:
        spellings = sorted({found for style in _HIDING for found in style.findall(lower)})
        selectors += [f'[style*="{found.decode()}" i]' for found in spellings[:_MOST_SPELLINGS]]
    return ",".join(selectors)


def _is_unseen(node: LexborNode, white_page: bool) -> bool:
    attributes = node.attributes
    style = attributes.get("style") or ""
    if "hidden" in attributes or _HIDDEN.search(style):
        return True
    # Size and colour are inherited: layouts set them on a box, and again on the text inside.
    if _TINY.search(style):
        return len(node.css('[style*="font" i],font[size],[class]')) == 1
    color = (attributes.get("color") or "").lower()
    return (
        white_page
        and (color in ("white", "#ffffff", "ffffff") or bool(_WHITE_TEXT.search(style)))
        and len(node.css('[style*="color" i],[color]')) == 1
    )


def visible_text(html: bytes | str) -> str:
    """The text of an HTML part (UTF-8, if bytes), without what its styles hide."""
    if isinstance(html, str):
        html = html.encode(errors="replace")
    html = html[:MAX_HTML_BYTES]
    tags = html.count(b"<")
    if tags > MAX_TAGS:
        html = b"<".join(html.split(b"<", MAX_TAGS)[:-1])
    if tags > _MANY_TAGS:
        html = _CLOSING.sub(b"</span", _OPENING.sub(b"<span", html))
    lower = html.lower()
    white_page = (b"fff" in lower or b"white" in lower) and not _BACKGROUND.search(lower)
    tree = LexborHTMLParser(_BREAK.sub(b"\n<", html))
    tree.strip_tags(["script", "style", "title"])
    if suspects := _suspects(lower, white_page):
        for node in reversed(tree.css(suspects)):
            if _is_unseen(node, white_page) and node.tag != "html":
                node.decompose(recursive=False)
    return tree.root.text().replace("\xa0", " ") if tree.root else ""


def document_text(data: bytes) -> str:
    """The text of an XML or HTML file of any size, with a space for each tag."""
    import warnings

    from bs4 import BeautifulSoup, UnusualUsageWarning

    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        return BeautifulSoup(decode(data), "html.parser").get_text(" ")
