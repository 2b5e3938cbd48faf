"""Encodes an event in the content mode that a trigger's `delivery.format` asks for."""

import base64
from urllib.parse import quote

import msgspec
from msgspec import Raw

from gateway.events import binary, media_types
from gateway.events.event import Event

_SAFE_IN_HEADERS = "".join(chr(code) for code in range(0x21, 0x7F) if chr(code) not in '"%')


def encode_structured(event: Event) -> tuple[dict[str, str], bytes]:
    return {"content-type": media_types.STRUCTURED}, msgspec.json.encode(with_envelope(event).envelope)


def with_envelope(event: Event) -> Event:
    """Return the event as if it had come in structured mode, so that it can leave in that mode."""
    if event.envelope:
        return event
    return Event(event.attributes, event.data, {**event.attributes, **_data_member(event)})


def encode_binary(event: Event) -> tuple[dict[str, str], bytes]:
    """Encode in binary mode, percent-encoding values from an envelope that headers cannot carry.

    An event whose data is itself an envelope stays structured, or the data would be taken for the event.
    """
    if media_types.is_envelope(event.attributes.get("datacontenttype", "")):
        return encode_structured(event)
    headers = binary.headers_of(event)
    if event.envelope is not None and not binary.can_carry(event.attributes):
        headers |= {
            name: quote(value, _SAFE_IN_HEADERS) for name, value in headers.items() if name != "content-type"
        }
    return headers, event.data


def _data_member(event: Event) -> dict[str, Raw | str]:
    data = event.data
    if not data:
        return {}
    # An envelope would lose the white space around a JSON value.
    if media_types.is_json(event.attributes.get("datacontenttype", "")) and data == data.strip():
        try:
            data.decode()
            return {"data": msgspec.json.decode(data, type=Raw)}
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
    return {"data_base64": base64.b64encode(data).decode()}
