"""Cuts JSON into its raw members or elements. Nothing is re-encoded, and nested values are not built."""

import codecs
import re
from collections.abc import Collection
from functools import cache
from itertools import takewhile
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw, Struct

from gateway.events.errors import InvalidEvent

MAX_MEMBERS = 256
MOST_REPAIRED_BYTES = 1024 * 1024
"""The longest text for `without_half_characters`, which is slow beside the parser."""
_SHORTEST_MEMBER = len('"":0,')
_SHORTEST_ELEMENT = len("0,")
HALF_A_CHARACTER = re.compile(
    rb"\\u(?:[dD][89abAB](?!..\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u)[dD][c-fC-F])[0-9a-fA-F]{2}"
)


class TooManyMembers(Exception):
    """An object has more members than its reader takes."""


class _Name(Struct, eq=False, gc=False):
    """A dict key that equals only itself, so that a repeated name cannot silently replace the first.

    It takes the arguments of a `dec_hook`, so that the parser can make one with no call into Python.
    """

    wanted_type: type
    text: str


_OBJECT = dict[object, Raw]
_decode_object = msgspec.json.Decoder(_OBJECT, dec_hook=_Name).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode
_text_of = attrgetter("text")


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


def without_half_characters(text: bytes) -> bytes:
    """Return UTF-8 text with U+FFFD for each escape of half a character, which the parser would refuse."""
    # An escaped backslash begins no escape. It hides meanwhile as a byte that UTF-8 does not have.
    return HALF_A_CHARACTER.sub(rb"\\ufffd", text.replace(b"\\\\", b"\xff")).replace(b"\xff", b"\\\\")


def members(text: bytes | Raw) -> list[tuple[str, Raw]]:
    """Return every member of an envelope, even those with a repeated name. Raises InvalidEvent."""
    try:
        return list(zip(*cut_object(text, MAX_MEMBERS), strict=True))
    except TooManyMembers:
        raise InvalidEvent(f"An event may have at most {MAX_MEMBERS} attributes.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise _unreadable(error, text, "An event must be a JSON object.") from None


def elements(text: bytes | Raw, at_most: int) -> list[Raw]:
    """Return the first `at_most` elements of an array, and check the rest. Raises InvalidEvent."""
    try:
        return cut_array(text, at_most)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _unreadable(error, text, "A batch must be a JSON array of events.") from None


def cut_object(text: bytes | Raw, at_most: int) -> tuple[list[str], Collection[Raw]]:
    """Return an object's names and its values. Raises TooManyMembers, DecodeError and RecursionError."""
    if len(text) <= at_most * _SHORTEST_MEMBER:
        found = _decode_object(text)
    else:
        room = iter(range(at_most))

        def counted(wanted_type: type, name: str) -> _Name:
            if next(room, None) is None:
                raise TooManyMembers
            return _Name(wanted_type, name)

        found = msgspec.json.decode(text, type=_OBJECT, dec_hook=counted)
    return list(map(_text_of, found)), found.values()


def cut_array(text: bytes | Raw, at_most: int) -> list[Raw]:
    """Return an array's first `at_most` elements. Raises DecodeError and RecursionError."""
    if len(text) <= at_most * _SHORTEST_ELEMENT:
        return _decode_array(text)
    return list(takewhile(len, msgspec.structs.astuple(_leading_elements(at_most).decode(text))))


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
    if HALF_A_CHARACTER.search(text):
        detail = (
            "The envelope has an escape for half of a character, such as a cut emoji. Use binary mode for it."
        )
        return InvalidEvent(detail)
    return InvalidEvent(f"The envelope is not valid JSON. {error}.")
