"""Signs a request to a sink, as Standard Webhooks says."""

import hashlib
from contextlib import suppress

from gateway.events import binary, forced, http, media_types
from gateway.events.escapes import plain_text
from gateway.events.event import Event
from gateway.webhooks.providers.standard_webhooks import STANDARD_WEBHOOKS
from gateway.webhooks.signing import SignedFields


def in_structured_mode(headers: dict[str, str], body: bytes) -> tuple[dict[str, str], bytes]:
    """Return a request with its whole event in the body, since a signature covers no `ce-` header."""
    if media_types.is_envelope(headers.get("content-type", "")):
        return headers, body
    event = http.decode(headers, body, max_batch=1)
    assert isinstance(event, Event)
    attributes = {name: plain_text(f"ce-{name}", value) for name, value in event.attributes.items()}
    if "datacontenttype" in attributes:
        attributes["datacontenttype"] = event.attributes["datacontenttype"]
    content_type, envelope = forced.encode_structured(_with_text_inline(Event(attributes, event.data)))
    others = {name: headers[name] for name in headers.keys() - binary.headers_of(event).keys()}
    return others | content_type, envelope


def _with_text_inline(event: Event) -> Event:
    """Put text into the envelope as a string. As base64, SDKs would give it to a subscriber as bytes."""
    content_type = media_types.essence(event.attributes.get("datacontenttype", ""))
    if event.data and content_type.startswith("text/") and not media_types.is_json(content_type):
        with suppress(UnicodeDecodeError):
            return Event(event.attributes, event.data, {**event.attributes, "data": event.data.decode()})
    return event


def signature_headers(key: bytes, body: bytes, now: float) -> dict[str, str]:
    """Return the three `webhook-` headers. The id comes from the body, so a retry has the same one."""
    signed = SignedFields(f"msg_{hashlib.sha256(body).hexdigest()[:32]}", str(int(now)))
    return STANDARD_WEBHOOKS.schemes[0].sign(key, signed, body)
