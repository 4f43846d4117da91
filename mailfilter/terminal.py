"""Text from mail, made safe to show: it can neither start a line nor command a terminal."""


def printable(text: str) -> str:
    """The text with each control character escaped."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
