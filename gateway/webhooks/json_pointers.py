"""Finds a few values, or the elements of an array, in a JSON document, by their JSON Pointers (RFC 6901).

Everything else in the document is skipped and never built, so a large body takes no further memory.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import astuple

from gateway.events import raw_json
from gateway.events.errors import InvalidEvent
from gateway.events.pointer_syntax import steps_of
from gateway.webhooks.templates import LONGEST_VALUE

# An escape takes up to twelve bytes for one character.
_MOST_VALUE_BYTES = 12 * LONGEST_VALUE + 2
_MOST_REPAIRS = 100_000
_INDEX = re.compile("0|[1-9][0-9]?")
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD](?=[89a-fA-F])")
_decode_string = msgspec.json.Decoder(str).decode

T = TypeVar("T")


class PointerSet:
    """Looks several pointers up together. In an array, the first hundred elements can be reached."""

    def __init__(self, pointers: Iterable[str]) -> None:
        self._root = _Level([(steps_of(pointer), pointer) for pointer in set(pointers)])

    def find(self, document: bytes) -> dict[str, str]:
        """Return the text of each string, number or boolean that a pointer leads to, by pointer.

        A document that is not JSON has no values.
        """
        return {
            pointer: text
            for pointer, value in (_leniently(self._root.values_in, document) or {}).items()
            if len(value) <= _MOST_VALUE_BYTES and (text := _text_of(bytes(value)))
        }


class ArrayPointer:
    """Cuts the array at one pointer into its elements. The empty pointer leads to the document itself."""

    def __init__(self, pointer: str) -> None:
        self.pointer = pointer
        self._root = _Level([(steps_of(pointer), pointer)]) if pointer else None

    def elements(self, document: bytes, at_most: int) -> list[Raw] | None:
        """Return the first `at_most` elements as written, or None unless it is JSON with an array there."""
        return _leniently(lambda text: self._cut(text, at_most), document)

    def _cut(self, document: Raw, at_most: int) -> list[Raw] | None:
        array = (self._root.values_in(document) or {}).get(self.pointer) if self._root else document
        try:
            return raw_json.elements(array, at_most) if array else None
        except InvalidEvent:
            return None


def _leniently(cut: Callable[[Raw], T | None], document: bytes) -> T | None:
    """Return what `cut` takes from a document, even one with a BOM or half of an emoji. None is a failure."""
    document = document.removeprefix(codecs.BOM_UTF8)
    pieces = cut(Raw(document))
    if pieces is None and _SURROGATE_ESCAPE.search(document):
        # The parser refuses half of an emoji even where it skips it, so it gets a copy that has none. Each
        # Raw is a view of that copy, and holds the sender's own bytes once they are put back.
        copy = bytearray(_SURROGATE_ESCAPE.sub(rb"\\u0", document, count=_MOST_REPAIRS))
        pieces = cut(Raw(copy))
        memoryview(copy)[:] = document
    return pieces


class _Level:
    """The wanted members of one object or array, each with the level below it."""

    def __init__(self, paths: list[tuple[list[str], str]]) -> None:
        self._pointer = next((pointer for steps, pointer in paths if not steps), None)
        below = defaultdict(list)
        for steps, pointer in paths:
            if steps:
                below[steps[0]].append((steps[1:], pointer))
        levels = {name: _Level(rest) for name, rest in below.items()}
        self._members: list[_Level | None] = list(levels.values())
        self._decode_object = _decoder(list(levels), is_array=False).decode
        length = max((int(name) + 1 for name in levels if _INDEX.fullmatch(name)), default=0)
        self._elements = [levels.get(str(index)) for index in range(length)]
        self._decode_array = _decoder([str(index) for index in range(length)], is_array=True).decode

    def values_in(self, document: Raw) -> dict[str, Raw] | None:
        """Return the wanted values as written, by pointer, or None if the document is not valid JSON."""
        found: dict[str, Raw] = {}
        return found if self._collect(document, found) else None

    def _collect(self, container: Raw, found: dict[str, Raw]) -> bool:
        """Add the wanted values in an object or array to `found`. Return False if it is not valid JSON."""
        try:
            try:
                levels, values = self._members, self._decode_object(container)
            except msgspec.ValidationError:
                levels, values = self._elements, self._decode_array(container)
        except msgspec.ValidationError:
            return True
        except (msgspec.DecodeError, RecursionError):
            return False
        for level, value in zip(levels, astuple(values)):  # noqa: B905
            if value and level:
                if level._pointer:
                    found[level._pointer] = value
                if level._members:
                    level._collect(value, found)
        return True


def _decoder(names: list[str], is_array: bool) -> msgspec.json.Decoder[msgspec.Struct]:
    """Return a decoder that cuts out these members, and gives an empty Raw for each that is missing."""
    renamed = {f"member{index}": name for index, name in enumerate(names)}
    fields = [(field, Raw, Raw()) for field in renamed]
    return msgspec.json.Decoder(msgspec.defstruct("Members", fields, rename=renamed, array_like=is_array))


def _text_of(value: bytes) -> str | None:
    """Return a string's text, or a number or boolean as it is written."""
    if value.startswith(b'"'):
        try:
            return _decode_string(value)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
    return None if value.startswith((b"{", b"[", b"null")) else value.decode()
