"""Puts an attribute's value together from a request's headers and body, and brings it into its legal form."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from gateway.events.attributes import FORBIDDEN_CHARACTER, is_timestamp
from gateway.events.header_text import text_of

LONGEST_VALUE = 1024
# No header's name can start with these.
QUERY_MARK = "?"
SIGNED_ID = "(signed id)"

# Ten digits cover the years 2001 to 2286. A number of another length is more likely a date.
_UNIX_TIME = re.compile(r"([0-9]{10})(?:[0-9]{3}|\.[0-9]+)?")
_PLAIN_URI = re.compile(r"(?:https?://)?[-./0-9A-Z_a-z]+")
_ILLEGAL_IN_A_URI = re.compile(r"[^-!#$%&'()*+,./0-9:;=?@A-Z_a-z~]|%(?![0-9A-Fa-f]{2})")


class Template(NamedTuple):
    """Fixed text with places in it.

    A place in the body is a JSON Pointer. One outside it is a header's name in lower case, SIGNED_ID, or
    QUERY_MARK and a parameter's name.
    """

    parts: tuple[tuple[str, str], ...]
    """Each place, with the fixed text before it."""
    dots_for_slashes: bool = False

    @classmethod
    def parse(cls, text: str, dots_for_slashes: bool = False) -> "Template":
        """Read a template that ends with a place, such as `com.github.{x-github-event}.{/action}`."""
        if not text.endswith("}"):
            raise ValueError(f"The template {text!r} must end with a place.")
        return cls(tuple(re.findall(r"([^{]*)\{([^}]*)\}", text)), dots_for_slashes)

    def fill(self, outside: Mapping[str, str], members: Mapping[str, str]) -> str | None:
        """Return the text, or None if a place has no value that an attribute can hold."""
        text = ""
        for before, place in self.parts:
            value = members.get(place) if place[0] == "/" else outside.get(place)
            if not value or len(value) > LONGEST_VALUE or value.isspace():
                return None
            text += before + (value if value.isascii() else text_of(value))
        if self.dots_for_slashes:
            text = text.replace("/", ".")
        return text if text.isprintable() or not FORBIDDEN_CHARACTER.search(text) else None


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
"""For each attribute that has a required form, a function that gives a value in that form, or None."""
