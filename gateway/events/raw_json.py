"""Cuts JSON into its raw members or elements. Nothing is re-encoded, and nested values are not built."""

import codecs
import re
from functools import cache
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Raw

from gateway.events.errors import InvalidEvent

MAX_MEMBERS = 256
_HALF_A_CHARACTER = re.compile(
    rb"\\u(?:[dD][89abAB]..(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u)[dD][c-fC-F])"
)


class _DistinctKey:
    """A dict key that equals only itself, so that a repeated name cannot silently replace the first."""

    __slots__ = ()


_OBJECT = dict[_DistinctKey, Raw]


def document(body: bytes) -> bytes:
    """Return the body without a BOM or leading white space. Raises InvalidEvent unless it is UTF-8."""
    text = body.removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r\n")
    if not text.isascii():
        try:
            text.decode()
        except UnicodeDecodeError as error:
            detail = f"The envelope is not valid UTF-8 (byte {error.start}). Send JSON as UTF-8."
            raise InvalidEvent(detail) from None
    return text


def members(text: bytes | Raw) -> list[tuple[str, Raw]]:
    """Return every member of an object, even those with a repeated name. Raises InvalidEvent."""
    names: list[str] = []

    def remember(_type: type, name: str) -> _DistinctKey:
        if len(names) == MAX_MEMBERS:
            raise InvalidEvent(f"An event may have at most {MAX_MEMBERS} attributes.")
        names.append(name)
        return _DistinctKey()

    try:
        values = msgspec.json.decode(text, type=_OBJECT, dec_hook=remember).values()
    except (msgspec.DecodeError, RecursionError) as error:
        raise _unreadable(error, text, "An event must be a JSON object.") from None
    return list(zip(names, values, strict=True))


def elements(text: bytes | Raw, at_most: int) -> list[Raw]:
    """Return the first `at_most` elements of an array, and check the rest. Raises InvalidEvent."""
    try:
        leading = _leading_elements(at_most).decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _unreadable(error, text, "A batch must be a JSON array of events.") from None
    return list(takewhile(len, msgspec.structs.astuple(leading)))


@cache
def _leading_elements(count: int) -> msgspec.json.Decoder[Any]:
    # A list would allocate for each of the five million elements that fit in one body.
    fields = [(f"element{index}", Raw, Raw()) for index in range(count)]
    return msgspec.json.Decoder(msgspec.defstruct("LeadingElements", fields, array_like=True))


def _unreadable(error: Exception, text: bytes | Raw, wrong_shape: str) -> InvalidEvent:
    if isinstance(error, msgspec.ValidationError):
        return InvalidEvent(wrong_shape)
    if isinstance(error, RecursionError):
        return InvalidEvent("The JSON is nested too deeply. Send such data in binary mode.")
    if _HALF_A_CHARACTER.search(text):
        detail = (
            "The envelope has an escape for half of a character, such as a cut emoji. Use binary mode for it."
        )
        return InvalidEvent(detail)
    return InvalidEvent(f"The envelope is not valid JSON. {error}.")
