"""Converts an event between binary and structured mode, as for a trigger's `delivery.format`."""

import base64
from collections.abc import Mapping
from urllib.parse import quote

import msgspec
from msgspec import Raw

from gateway.events import binary, media_types
from gateway.events.escapes import NEVER_ENCODED
from gateway.events.event import Event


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


def _data_member(event: Event) -> dict[str, Raw | str]:
    if not event.data:
        return {}
    raw = _as_raw_json(event)
    if raw is not None:
        return {"data": raw}
    encoded = base64.b64encode(event.data).decode()
    if event.attributes["specversion"] == "0.3":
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
