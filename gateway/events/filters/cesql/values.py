"""The language's three types (string, integer and boolean), and the casts between them."""

import re
from collections.abc import Callable
from typing import Any

Value = str | int | bool

INT32 = range(-(2**31), 2**31)
MAX_STRING_LENGTH = 16 * 1024


class EvaluationError(Exception):
    """An expression failed. `kind` is the specification's name, and some functions give a `value` too."""

    def __init__(self, kind: str, value: Value | None = None) -> None:
        self.kind = kind
        self.value = value


class MissingAttribute(EvaluationError):
    def __init__(self, name: str) -> None:
        self.kind, self.value = "missingAttribute", None
        self.name = name


def to_string(value: Value) -> str:
    return value if isinstance(value, str) else str(value).lower()


def to_integer(value: Value) -> int:
    if isinstance(value, str):
        match = re.fullmatch(r"([+-]?)0*([0-9]{1,10})", value)
        if match is None or int(match[1] + match[2]) not in INT32:
            raise EvaluationError("cast")
        return int(match[1] + match[2])
    return int(value)


def to_boolean(value: Value) -> bool:
    if isinstance(value, str):
        if value.lower() not in ("true", "false"):
            raise EvaluationError("cast")
        return value.lower() == "true"
    return bool(value)


CAST: dict[type, Callable[[Value], Any]] = {str: to_string, int: to_integer, bool: to_boolean}


def wrapped(number: int) -> int:
    """Wrap a number around to 32 bits. The specification leaves overflow open, and Knative does this."""
    return (number + 2**31) % 2**32 - 2**31


def check_length(length: int) -> None:
    """Raise EvaluationError if a string of this length is too long to work on."""
    if length > MAX_STRING_LENGTH:
        raise EvaluationError("generic")
