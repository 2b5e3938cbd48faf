"""Templates, which say how an attribute's value is put together from a request's headers and body."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from gateway.events.attributes import FORBIDDEN_CHARACTER
from gateway.events.header_text import text_of

LONGEST_VALUE = 1024
# No header's name can start with these.
QUERY_MARK = "?"
SIGNED_ID = "(signed id)"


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
