"""Reads and writes JSON as jsonata-python's values, so that numbers keep their digits and null stays null."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any, NoReturn

import msgspec
from jsonata import Utils

from gateway.transform.errors import EvaluationFailed

NULL = Utils.NULL_VALUE
"""JSON's null. To the library, None is undefined."""
_MOST_DEPTH = 256
_MAYBE_MINUS_ZERO = re.compile(rb"-0(?:[\s,\]}]|$)")


class CopiedFloat(float):
    """A number of the input that Python would write differently, with its text."""

    __slots__ = ("text",)
    text: str


class CopiedInt(int):
    """The same for a whole number, such as 1.0, since the library takes only an int as one."""

    text: str


class TooLarge(Exception):
    pass


def read(document: bytes) -> Any:
    try:
        value = _decode(document)
    except RecursionError:
        raise _too_deep("input") from None
    except ValueError as error:
        raise EvaluationFailed("the input is not JSON in UTF-8", str(error)) from None
    if b"null" in document or document.count(b"[") + document.count(b"{") > _MOST_DEPTH:
        return _with_nulls(value)
    return value


def write(value: Any, most_bytes: int) -> bytes:
    """Return the value as JSON, or b"" if it is undefined. Raises TooLarge or EvaluationFailed."""
    if value is None:
        return b""
    # A small value can repeat its parts without end, and the encoder cannot be interrupted.
    _room_after([value], most_bytes, _MOST_DEPTH)
    output = bytearray()
    try:
        # `encode` crashes when memory runs out.
        _ENCODER.encode_into(value, output)
    except UnicodeEncodeError:
        raise EvaluationFailed("the result holds half of a surrogate pair, which is not text") from None
    if len(output) > most_bytes:
        raise TooLarge
    return bytes(output)


def _decode(document: bytes) -> Any:
    if not _MAYBE_MINUS_ZERO.search(document):
        try:
            return _DECODER.decode(document)
        except msgspec.DecodeError:
            pass
    # This is slower, but can keep -0, thousands of digits and half of a surrogate pair.
    text = document.decode().removeprefix("\ufeff")
    return json.loads(text, parse_float=_number, parse_int=_integer, parse_constant=_refuse_constant)


def _number(text: str) -> float:
    value = float(text)
    copied: CopiedInt | CopiedFloat
    if value.is_integer():
        copied = CopiedInt(value)
    elif "e" not in text and repr(value) == text:
        return value
    else:
        copied = CopiedFloat(value)
    copied.text = text
    return copied


def _integer(text: str) -> float:
    # A longer one is infinite as a double, and takes quadratic time as an int.
    return int(text) if len(text) < 400 and text != "-0" else _number(text)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _as_json(value: Any) -> msgspec.Raw | None:
    if isinstance(value, CopiedFloat | CopiedInt):
        return msgspec.Raw(value.text)
    if value is not NULL:
        raise EvaluationFailed("the result holds a function or a regular expression, which is not JSON")
    return None


def _with_nulls(value: Any) -> Any:
    """Replace each None by NULL, level by level, and refuse a value with too many levels."""
    holder = [value]
    level: list[Any] = [holder]
    for _ in range(_MOST_DEPTH + 1):
        below = []
        for container in level:
            for key, member in container.items() if type(container) is dict else enumerate(container):
                if member is None:
                    container[key] = NULL
                elif type(member) is dict or type(member) is list:
                    below.append(member)
        if not below:
            return holder[0]
        level = below
    raise _too_deep("input")


def _room_after(members: Iterable[Any], room: int, levels: int) -> int:
    """Take the least size that the members can have as JSON from `room`, and refuse NaN and great depth."""
    if levels < 0:
        raise _too_deep("result")
    for member in members:
        if type(member) is str:
            room -= len(member)
        elif type(member) is dict:
            room = _room_after(member.values(), room - len("".join(member)) - 4 * len(member), levels - 1)
        elif isinstance(member, list):
            room = _room_after(member, room - len(member), levels - 1)
        elif type(member) is float and not math.isfinite(member):
            raise EvaluationFailed("the result holds NaN or infinity, which is not JSON")
    if room < 0:
        raise TooLarge
    return room


def _too_deep(name: str) -> EvaluationFailed:
    return EvaluationFailed(f"the {name} nests deeper than the limit of {_MOST_DEPTH} levels")


_DECODER = msgspec.json.Decoder(float_hook=_number)
_ENCODER = msgspec.json.Encoder(enc_hook=_as_json)
