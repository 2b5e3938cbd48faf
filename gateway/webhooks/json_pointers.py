"""Finds a few values, or the elements of an array, in a JSON document, by their JSON Pointers (RFC 6901).

Everything else in the document is skipped and never built, so a large body takes no further memory.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterable

import msgspec
from msgspec import Raw
from msgspec.structs import astuple

from gateway.events import raw_json
from gateway.events.errors import InvalidEvent
from gateway.webhooks.templates import LONGEST_VALUE

# An escape takes up to twelve bytes for one character.
_MOST_VALUE_BYTES = 12 * LONGEST_VALUE + 2
_MOST_STEPS = 8
_MOST_REPAIRS = 10_000
_INDEX = re.compile("0|[1-9][0-9]?")
_SURROGATE_ESCAPE = re.compile(rb"\\u(?<!\\\\u)[dD][89a-fA-F]..")
_decode_string = msgspec.json.Decoder(str).decode


def steps_of(pointer: str) -> list[str]:
    """Return the names that a pointer leads through. Raises ValueError."""
    if not pointer.startswith("/") or re.search("~(?![01])", pointer):
        raise ValueError(
            "must be a JSON Pointer, such as /order/id; write ~1 for a / in a name, and ~0 for ~"
        )
    if '"' in pointer or "\\" in pointer or not pointer.isprintable():
        raise ValueError("cannot hold a quote, a backslash or a control character")
    if pointer.count("/") > _MOST_STEPS:
        raise ValueError(f"may have {_MOST_STEPS} steps at most")
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


class PointerSet:
    """Looks several pointers up together. In an array, the first hundred elements can be reached."""

    def __init__(self, pointers: Iterable[str]) -> None:
        self._root = _Level([(steps_of(pointer), pointer) for pointer in set(pointers)])

    def find(self, document: bytes) -> dict[str, str]:
        """Return the text of each string, number or boolean that a pointer leads to, by pointer.

        A document that is not JSON has no values.
        """
        document = document.removeprefix(codecs.BOM_UTF8)
        found: dict[str, Raw] = {}
        if not self._root.collect(document, found):
            # Half of an emoji in someone's message must not hide the id. The parser refuses such an escape
            # even where it skips it, so each becomes U+0000, which no attribute may hold.
            self._root.collect(_SURROGATE_ESCAPE.sub(rb"\\u0000", document, count=_MOST_REPAIRS), found)
        return {
            pointer: text
            for pointer, value in found.items()
            if len(value) <= _MOST_VALUE_BYTES and (text := _text_of(bytes(value)))
        }


class ArrayPointer:
    """Cuts the array at one pointer into its elements. The empty pointer leads to the document itself."""

    def __init__(self, pointer: str) -> None:
        self.pointer = pointer
        self._root = _Level([(steps_of(pointer), pointer)]) if pointer else None

    def elements(self, document: bytes, at_most: int) -> list[Raw] | None:
        """Return the first `at_most` elements as written, or None unless it is JSON with an array there."""
        document = document.removeprefix(codecs.BOM_UTF8)
        elements = self._cut(document, at_most)
        if elements is None and _SURROGATE_ESCAPE.search(document):
            # The parser refuses half of an emoji, so it reads a copy that has none. Each Raw is a view of
            # that copy, and holds the sender's own bytes once they are put back.
            copy = bytearray(document.replace(rb"\ud", rb"\u0").replace(rb"\uD", rb"\u0"))
            elements = self._cut(copy, at_most)
            memoryview(copy)[:] = document
        return elements

    def _cut(self, document: bytes | bytearray, at_most: int) -> list[Raw] | None:
        found = {"": Raw(document)}
        if self._root:
            self._root.collect(found[""], found)
        try:
            return raw_json.elements(found[self.pointer], at_most) if self.pointer in found else None
        except InvalidEvent:
            return None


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

    def collect(self, container: bytes | Raw, found: dict[str, Raw]) -> bool:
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
                    level.collect(value, found)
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
