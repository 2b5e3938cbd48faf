"""Reads a sink's Retry-After header."""

import math
from email.utils import mktime_tz, parsedate_tz

# Beyond an hour it is a mistake, such as TriggerMesh's Unix time in nanoseconds.
_MAX_SECONDS = 3600


def seconds_to_wait(text: str, unix_now: float, at_most: int = _MAX_SECONDS) -> int | None:
    """Return the wait that the header gives in seconds or as a date, or None if it is invalid or too long."""
    try:
        date = parsedate_tz(text)
        seconds = math.ceil(mktime_tz(date) - unix_now) if date else int(text)
    except (ValueError, OverflowError):
        return None
    return seconds if 0 < seconds <= at_most else None
