"""Settings that are written as text: a ConfigMap, a Secret, annotations or flags."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from gateway.errors import quoted

T = TypeVar("T")


class InvalidSetting(Exception):
    """A setting cannot be used. The message says where it is written and how to fix it."""

    reason = "InvalidConfig"
    """The reason in the status of the resource that has the setting."""


class TextSettings:
    """Keys and their text, with the name of the place where they are written."""

    def __init__(self, values: Mapping[str, str], origin: str) -> None:
        self.values = values
        self.origin = origin

    def text(self, key: str) -> str | None:
        return self.values.get(key) or None

    def parsed(self, key: str, parse: Callable[[str], T], default: T) -> T:
        """Return the key's parsed value, or the default if it has none. Raises InvalidSetting."""
        try:
            return parse(self.values[key]) if self.values.get(key) else default
        except ValueError as error:
            raise self.fault(f"{key} {error}") from None

    def refuse_unknown(self, prefix: str, known: Collection[str]) -> None:
        """Raise InvalidSetting for an unknown key with this prefix.

        If it were ignored, a misspelt `tls-enabled` would send a password in clear.
        """
        for key in self.values:
            if key.startswith(prefix) and key not in known:
                nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
                raise self.fault(f"{quoted(key)} is not a known key; the nearest is {nearest}")

    def fault(self, text: str) -> InvalidSetting:
        return InvalidSetting(f"In {self.origin}, {text}.")


def host_and_port(text: str, default_port: int) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([-\w.]+))(?::([0-9]{1,5}))?", text.strip(), re.ASCII)
    if match is None or int(match[3] or 1) > 65535:
        raise ValueError("must be host:port")
    return match[1] or match[2], int(match[3] or default_port)
