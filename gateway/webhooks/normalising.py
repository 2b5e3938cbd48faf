"""Brings a value into the form that CloudEvents requires of its attribute, or gives None if it has none."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import quote, urlsplit

from gateway.events.attributes import is_timestamp

# Ten digits cover the years 2001 to 2286. A number of another length is more likely a date.
_UNIX_TIME = re.compile(r"([0-9]{10})(?:[0-9]{3}|\.[0-9]+)?")
_PLAIN_URI = re.compile(r"(?:https?://)?[-./0-9A-Z_a-z]+")
_ILLEGAL_IN_A_URI = re.compile(r"[^-!#$%&'()*+,./0-9:;=?@A-Z_a-z~]|%(?![0-9A-Fa-f]{2})")


def as_timestamp(text: str) -> str | None:
    """Return an RFC 3339 time as it is, and Unix seconds or milliseconds in that form, to the second."""
    if unix := _UNIX_TIME.fullmatch(text):
        return f"{datetime.fromtimestamp(int(unix[1]), UTC):%Y-%m-%dT%H:%M:%SZ}"
    return text if is_timestamp(text) else None


def as_uri_reference(text: str) -> str | None:
    """Percent-encode what a URI cannot hold. Some SDKs refuse an event whose source is no URI reference."""
    if _PLAIN_URI.fullmatch(text):
        return text
    encoded = _ILLEGAL_IN_A_URI.sub(lambda match: quote(match[0]), text)
    try:
        url = urlsplit(encoded)
        _ = url.port
    except ValueError:
        return None
    has_a_false_scheme = not url.scheme and ":" in url.path.partition("/")[0]
    return None if has_a_false_scheme or encoded.count("#") > 1 else encoded


NORMALISERS: dict[str, Callable[[str], str | None]] = {"time": as_timestamp, "source": as_uri_reference}
