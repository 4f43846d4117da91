"""Reading a file that someone has named, up to a limit."""

from mailfilter.durable import AnyPath
from mailfilter.errors import MailfilterError


def read_limited(path: AnyPath, kind: str, limit: int) -> bytes:
    """The whole file. `kind` names it in the error if it is unreadable or over `limit` bytes."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise MailfilterError(f"cannot read the {kind} {path}: {error.strerror}") from error
    if len(data) > limit:
        raise MailfilterError(f"{path}: a {kind} is at most {limit >> 20} MB")
    return data
