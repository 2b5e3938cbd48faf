"""Events to and from HTTP messages, in the three content modes."""

import base64
from collections.abc import Collection, Mapping
from urllib.parse import quote

import msgspec
from msgspec import Raw

from gateway.errors import quoted
from gateway.events import batch, binary, media_types, raw_json, structured
from gateway.events.batch import Batch
from gateway.events.errors import InvalidEvent, NotUtf8, UnsupportedFormat
from gateway.events.event import Event
from gateway.events.header_text import NEVER_ENCODED


def decode(
    headers: Mapping[str, str], body: bytes, max_batch: int, conflicting: Collection[str] = ()
) -> Event | Batch:
    """Return one valid event, or a batch whose events are not validated yet. Raises InvalidEvent.

    Header names are in lower case. `conflicting` names the headers that came twice with different values.
    """
    content_type = headers.get("content-type", "")
    if not media_types.is_envelope(content_type):
        try:
            event = binary.decode(headers, body, conflicting)
        except NotUtf8:
            event = binary.decode_with_latin1(headers, body, conflicting)
        if event is None:
            raise _not_an_event(body)
        return event

    media_type = media_types.essence(content_type)
    if media_type not in (media_types.STRUCTURED, media_types.BATCH):
        raise UnsupportedFormat(
            f"The event format {quoted(media_type)} is not supported. "
            f"Use {media_types.STRUCTURED}, {media_types.BATCH} or binary mode.",
        )
    text = raw_json.document(body)
    if media_type == media_types.BATCH or text.startswith(b"["):
        return batch.decode(text, max_batch)
    return structured.decode(text)


def encode(event: Event) -> tuple[dict[str, str], bytes]:
    """Return headers and a body: in binary mode, unless that could change a value from an envelope."""
    if event.envelope is None or binary.can_carry(event.attributes):
        return binary.headers_of(event), event.data
    return {"content-type": media_types.STRUCTURED}, msgspec.json.encode(event.envelope)


def encode_as_lines(event: Event) -> tuple[str, bytes]:
    """Return what `encode` does, with the headers as `lines_of` gives them."""
    if event.envelope is None or binary.can_carry(event.attributes):
        return binary.header_lines(event), event.data
    return f"\r\ncontent-type: {media_types.STRUCTURED}", msgspec.json.encode(event.envelope)


def encode_structured(event: Event) -> tuple[dict[str, str], bytes]:
    """Encode in structured mode, whichever mode the event came in."""
    return {"content-type": media_types.STRUCTURED}, msgspec.json.encode(with_envelope(event).envelope)


def with_envelope(event: Event) -> Event:
    """Return the event as if it had come in structured mode, so that it can leave in that mode."""
    if event.envelope:
        return event
    return Event(event.attributes, event.data, {**event.attributes, **data_member(event)})


def encode_binary(event: Event) -> tuple[dict[str, str], bytes]:
    """Encode in binary mode, percent-encoding values from an envelope that headers cannot carry.

    An event whose data is itself an envelope stays structured, or the data would be taken for the event.
    """
    if media_types.is_envelope(event.attributes.get("datacontenttype", "")):
        return encode_structured(event)
    if event.envelope is not None and not binary.can_carry(event.attributes):
        event = Event(percent_encoded(event.attributes), event.data)
    return binary.headers_of(event), event.data


def percent_encoded(attributes: Mapping[str, str]) -> dict[str, str]:
    """Return the attributes as the HTTP binding writes them in headers."""
    return {
        name: value if name == "datacontenttype" else quote(value, NEVER_ENCODED)
        for name, value in attributes.items()
    }


def needs_base64(event: Event) -> bool:
    """Whether an envelope could hold the event's data unchanged only as base64."""
    return bool(event.data) and _as_raw_json(event) is None


def data_member(event: Event) -> dict[str, Raw | str]:
    """Return the members in which an envelope holds the event's data, byte for byte."""
    if not event.data:
        return {}
    raw = _as_raw_json(event)
    if raw is not None:
        return {"data": raw}
    encoded = base64.b64encode(event.data).decode()
    if event.attributes.get("specversion") == "0.3":
        return {"datacontentencoding": "base64", "data": encoded}
    return {"data_base64": encoded}


def _as_raw_json(event: Event) -> Raw | None:
    data = event.data
    # An envelope would lose the white space around a JSON value.
    if media_types.is_json(event.attributes.get("datacontenttype", "")) and data == data.strip():
        try:
            data.decode()
            return msgspec.json.decode(data, type=Raw)
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
    return None


def _not_an_event(body: bytes) -> InvalidEvent:
    if b'"specversion"' in body:
        fix = (
            f"The body looks like an envelope, so send it with Content-Type: {media_types.STRUCTURED} "
            f"(or {media_types.BATCH} for an array)."
        )
    else:
        fix = (
            "Send the headers ce-specversion, ce-id, ce-source and ce-type, "
            f"or an envelope with Content-Type: {media_types.STRUCTURED}."
        )
    return UnsupportedFormat(f"The request is not a CloudEvent. {fix}")
