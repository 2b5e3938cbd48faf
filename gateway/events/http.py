"""Events to and from HTTP messages, in the three content modes."""

from collections.abc import Collection, Mapping

import msgspec

from gateway.errors import quoted
from gateway.events import binary, media_types, raw_json, structured
from gateway.events.batch import Batch
from gateway.events.errors import InvalidEvent, NotUtf8, UnsupportedFormat
from gateway.events.event import Event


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
        return Batch(text, max_batch)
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
