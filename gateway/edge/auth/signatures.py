"""Standard Webhooks: an HMAC of a request's id, its time and its body."""

import base64
import hmac
from collections.abc import Mapping, Sequence

from gateway.edge.auth.logins import unavailable
from gateway.errors import Reason, Refusal
from gateway.events import media_types
from gateway.plan.model import Signer

HEADER = "webhook-signature"


def in_time(signers: Sequence[Signer], headers: Mapping[str, str], now: float) -> list[Signer]:
    """Those whose tolerance the request is within. What needs no body is refused here."""
    timestamp = headers.get("webhook-timestamp", "")
    if not (
        headers.get("webhook-id") and timestamp.isascii() and timestamp.isdigit() and len(timestamp) < 20
    ):
        raise _wrong("A signed request needs webhook-id, and webhook-timestamp in Unix seconds.")
    offset = abs(now - int(timestamp))
    timely = [signer for signer in signers if offset <= signer.tolerance]
    if not timely:
        raise _wrong(
            f"webhook-timestamp is {offset:.0f} s from the time here. Sign anew, and check the clock."
        )
    if not media_types.is_envelope(headers.get("content-type", "")):
        detail = (
            f"A signature covers only the body, so the event must be all in it: use {media_types.STRUCTURED}."
        )
        raise Refusal(Reason.UNSUPPORTED_FORMAT, detail)
    if headers.get("content-encoding", "").lower() not in ("", "identity"):
        detail = "A signed body is not inflated, since it cannot be trusted until then. Send it uncompressed."
        raise Refusal(Reason.UNSUPPORTED_FORMAT, detail)
    return timely


def verify(signers: Sequence[Signer], headers: Mapping[str, str], body: bytes) -> Signer:
    prefix = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode(errors="surrogateescape")
    offered = headers[HEADER].encode(errors="surrogateescape").split()
    for signer in signers:
        if signer.key:
            signing = hmac.new(signer.key, prefix, "sha256")
            signing.update(body)
            expected = b"v1," + base64.b64encode(signing.digest())
            if any(hmac.compare_digest(expected, each) for each in offered):
                return signer
    if not all(signer.key for signer in signers):
        raise unavailable(None)
    raise _wrong("No v1 signature matches. Sign id.timestamp.body with the secret's base64-decoded bytes.")


def _wrong(detail: str) -> Refusal:
    return Refusal(Reason.WRONG_CREDENTIALS, detail)
