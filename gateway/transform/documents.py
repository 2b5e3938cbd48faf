"""Makes an event an expression's input, and reads the output as events or plain JSON."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from gateway.events import http, media_types, raw_json, structured
from gateway.events.batch import Batch
from gateway.events.errors import InvalidEvent, InvalidEventInBatch
from gateway.events.event import Event
from gateway.events.header_text import plain_attributes
from gateway.events.identity import without_a_new_identity
from gateway.transform.errors import EvaluationFailed

_JSON = "application/json"
_LONGEST_CONTENT_TYPE = 256


class _Marks(Struct):
    """The members that say what kind of thing an object is."""

    specversion: Raw = Raw()
    contenttype: Raw = Raw()


class _FirstElement(Struct, array_like=True):
    value: Raw = Raw()


_marks_of = msgspec.json.Decoder(_Marks).decode
_first_element_of = msgspec.json.Decoder(_FirstElement).decode
_whole_json = msgspec.json.Decoder(Raw).decode


class Document(NamedTuple):
    """What an expression takes or gives: an event, or plain JSON."""

    content_type: str
    json: bytes
    """The plain JSON, or the envelope of an event that an expression gave."""
    event: Event | None = None

    @classmethod
    def of(cls, event: Event) -> "Document":
        return cls(media_types.STRUCTURED, b"", event)

    @classmethod
    def of_a_body(cls, body: bytes) -> "Document":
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
    content_type = event.attributes.get("datacontenttype", "")
    value = _json_in(event.data)
    if media_types.is_json(content_type):
        if value is None:
            # As a string it would pass unchanged through an expression that is there to remove a field.
            raise EvaluationFailed("the event's data is not the JSON that its content type says")
        return {"data": value}
    # Many senders label JSON as text or as a form, or not at all.
    if value is not None and memoryview(value)[0] in b"{[":
        return {"datacontenttype": _JSON, "data": value}
    if content_type:
        with suppress(UnicodeDecodeError):
            return {"data": event.data.decode()}
    return http.data_member(event)


def _json_in(body: bytes) -> Raw | None:
    """Return the one JSON value that a body holds, or None if it is not JSON."""
    try:
        return _whole_json(raw_json.document(body))
    except (InvalidEvent, msgspec.DecodeError, RecursionError):
        return None


def documents_in(output: bytes, original: Event, at_most: int) -> Iterator[Document]:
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
            yield Document(_JSON, output)
        elif first:
            for event in Batch(output, at_most):
                yield _document_of_an_event(event, original, media_types.STRUCTURED)
    except InvalidEvent as error:
        which = f"the element at index {error.index} of " if isinstance(error, InvalidEventInBatch) else ""
        # The message may quote the name of an attribute, which may come from the data.
        raise EvaluationFailed(f"{which}its result is no valid CloudEvent", str(error)) from None
    except (msgspec.DecodeError, RecursionError):
        raise EvaluationFailed("its result is nested too deeply, or has half of a character") from None


def _is_an_envelope(value: Raw) -> bool:
    return memoryview(value)[0] in b"{" and bool(_marks_of(value).specversion)


def _document_of_an_object(text: bytes, original: Event) -> Document:
    marks = _marks_of(text)
    content_type = _content_type_in(marks.contenttype) if marks.contenttype else ""
    if marks.specversion or media_types.is_envelope(content_type):
        return _document_of_an_event(
            structured.decode(text), original, content_type or media_types.STRUCTURED
        )
    return Document(content_type or _JSON, text)


def _document_of_an_event(event: Event, original: Event, content_type: str) -> Document:
    event = without_a_new_identity(event, original)
    return Document(content_type, msgspec.json.encode(event.envelope), event)


def _content_type_in(member: Raw) -> str:
    text = msgspec.json.decode(member) or ""
    if isinstance(text, str) and text.isascii() and text.isprintable() and len(text) <= _LONGEST_CONTENT_TYPE:
        return text.strip()
    raise EvaluationFailed("the contenttype of its result is not a media type")
