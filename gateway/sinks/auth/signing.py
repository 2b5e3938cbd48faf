"""Signs a request to a sink, as Standard Webhooks says."""

import hashlib

from gateway.events import binary, forced, http, media_types
from gateway.events.event import Event
from gateway.webhooks.providers.standard_webhooks import STANDARD_WEBHOOKS
from gateway.webhooks.signing import Stamp


def in_structured_mode(headers: dict[str, str], body: bytes) -> tuple[dict[str, str], bytes]:
    """Return a request with its whole event in the body, since a signature covers no `ce-` header."""
    if media_types.is_envelope(headers.get("content-type", "")):
        return headers, body
    event = http.decode(headers, body, max_batch=1)
    assert isinstance(event, Event)
    content_type, envelope = forced.encode_structured(event)
    others = {name: headers[name] for name in headers.keys() - binary.headers_of(event).keys()}
    return others | content_type, envelope


def signature_headers(key: bytes, body: bytes, now: float) -> dict[str, str]:
    """Return the three `webhook-` headers. The id comes from the body, so a retry has the same one."""
    stamp = Stamp(f"msg_{hashlib.sha256(body).hexdigest()[:32]}", str(int(now)))
    return STANDARD_WEBHOOKS.schemes[0].sign(key, stamp, body)
