"""Makes an event an expression's input, and reads the output as events or plain JSON."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from gateway.events import http, media_types, raw_json, structured
from gateway.events.errors import InvalidEvent
from gateway.events.event import Event
from gateway.events.header_text import plain_attributes
from gateway.events.identity import without_a_new_identity
from gateway.transform.errors import EvaluationFailed

_JSON = "application/json"
_LATIN1 = re.compile('charset="?iso-8859-1(?![0-9])', re.IGNORECASE)
_MEDIA_TYPE = re.compile("[ -~]{0,256}")


class _Marks(Struct):
    """The members that say what kind of thing an object is."""

    specversion: Raw = Raw()
    contenttype: object = None


class _FirstElement(Struct, array_like=True):
    value: Raw = Raw()


_marks_of = msgspec.json.Decoder(_Marks).decode
_first_element_of = msgspec.json.Decoder(_FirstElement).decode
_whole_json = msgspec.json.Decoder(Raw).decode


class JsonDocument(NamedTuple):
    """What an expression takes or gives: an event, or plain JSON."""

    content_type: str
    json: bytes
    """The plain JSON, or the envelope of an event that an expression gave."""
    event: Event | None = None

    @classmethod
    def of(cls, event: Event) -> "JsonDocument":
        return cls(media_types.STRUCTURED, b"", event)

    @classmethod
    def of_a_body(cls, body: bytes) -> "JsonDocument":
        """Return a body that is no event: as the JSON that it is, or else as a string."""
        value = _json_in(body)
        return cls(_JSON, msgspec.json.encode(value or body.decode(errors="replace")))

    def as_input(self) -> bytes:
        """Return the JSON that an expression is evaluated on. Raises EvaluationFailed."""
        return _input_of(self.event) if self.event else self.json


def _input_of(event: Event) -> bytes:
    """Return the event as an envelope whose data an expression can look into."""
    members: dict[str, Raw | str] = {}
    if envelope := event.envelope:
        members.update({name: envelope.get(name, text) for name, text in event.attributes.items()})
    else:
        members.update(plain_attributes(event.attributes))
    if event.data:
        members.update(_data_members(event))
    return msgspec.json.encode(members)


def _data_members(event: Event) -> dict[str, Raw | str]:
    data, content_type = event.data, event.attributes.get("datacontenttype", "")
    members: dict[str, Raw | str] = {}
    if _LATIN1.search(content_type) and not _is_utf8(data):
        data = data.decode("latin-1").encode()
        members["datacontenttype"] = media_types.essence(content_type)
    value = _json_in(data)
    if media_types.is_json(content_type):
        if value is None:
            # As a string it would pass unchanged through an expression that is there to remove a field.
            raise EvaluationFailed(
                "the event's content type says JSON, but its data is not JSON in UTF-8, or nests too deeply"
            )
        return members | {"data": value}
    # Many senders label JSON as text or as a form, or not at all.
    if value is not None and memoryview(value)[0] in b"{[":
        return {"datacontenttype": _JSON, "data": value}
    if content_type and _is_utf8(data):
        return members | {"data": data.decode()}
    return http.data_member(event)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _json_in(body: bytes) -> Raw | None:
    """Return the one JSON value that a body holds, with U+FFFD for half of an emoji, or None."""
    try:
        text = raw_json.document(body)
        with suppress(msgspec.DecodeError):
            return _whole_json(text)
        if len(text) > raw_json.MOST_REPAIRED_BYTES:
            return None
        return _whole_json(raw_json.without_half_characters(text))
    except (InvalidEvent, msgspec.DecodeError, RecursionError):
        return None


def documents_in(output: bytes, original: Event, at_most: int) -> Iterator[JsonDocument]:
    """Yield what an expression's output stands for. Raises EvaluationFailed.

    No result claims an identity that the `original` event did not have.
    """
    try:
        if output.startswith(b"{"):
            yield _document_of_an_object(output, original)
        elif not output.startswith(b"["):
            what = "a single value" if output else "nothing"
            raise EvaluationFailed(f"it gave {what}. Give an object, or [] to drop the event")
        elif (first := _first_element_of(output).value) and not _is_an_envelope(first):
            yield JsonDocument(_JSON, output)
        elif first:
            yield from _documents_of_a_batch(output, original, at_most)
    except InvalidEvent as error:
        raise EvaluationFailed(f"its result is no valid CloudEvent. {error}") from None
    except (msgspec.DecodeError, RecursionError):
        raise EvaluationFailed("its result is nested too deeply, or has half of a character") from None


def _documents_of_a_batch(output: bytes, original: Event, at_most: int) -> Iterator[JsonDocument]:
    elements = raw_json.elements(output, at_most + 1)
    if len(elements) > at_most:
        raise EvaluationFailed(f"it gave over {at_most} events")
    for index, element in enumerate(elements):
        try:
            yield _document_of_an_event(element, original)
        except InvalidEvent as error:
            raise EvaluationFailed(
                f"the element at index {index} of its result is no valid CloudEvent. {error}"
            ) from None


def _is_an_envelope(value: Raw) -> bool:
    return memoryview(value)[0] in b"{" and bool(_marks_of(value).specversion)


def _document_of_an_object(text: bytes, original: Event) -> JsonDocument:
    marks = _marks_of(text)
    if not marks.specversion:
        content_type = _checked(marks.contenttype) or _JSON
        if not media_types.is_envelope(content_type):
            return JsonDocument(content_type, text)
    return _document_of_an_event(text, original)


def _document_of_an_event(text: bytes | Raw, original: Event) -> JsonDocument:
    event = without_a_new_identity(structured.decode(text), original)
    content_type = _checked(event.attributes.get("contenttype")) or media_types.STRUCTURED
    return JsonDocument(content_type, msgspec.json.encode(event.envelope), event)


def _checked(content_type: object) -> str | None:
    """Return a result's `contenttype`, which becomes a header."""
    if content_type is None or (isinstance(content_type, str) and _MEDIA_TYPE.fullmatch(content_type)):
        return content_type and content_type.strip()
    raise EvaluationFailed("the contenttype of its result is not a media type")
