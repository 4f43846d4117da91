"""The time that a header gives."""

from email.utils import mktime_tz, parsedate_tz

_EARLIEST, _LATEST = 100_000_000, 4_102_444_800  # 1973 and 2100: beyond, a clock was wrong.


def header_time(value: bytes) -> float | None:
    """Seconds since 1970 by a Date or Received header's value, if it holds a credible date."""
    try:
        fields = parsedate_tz(value.rpartition(b";")[2][:200].decode("latin-1"))
        # A time without a zone is taken for UTC, so that results are the same on every machine.
        seconds = fields and mktime_tz((*fields[:9], fields[9] or 0))
    except (ValueError, OverflowError):
        return None
    return seconds if seconds and _EARLIEST <= seconds < _LATEST else None
