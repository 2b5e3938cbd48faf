"""The phases of a request that are particular to a WebhookSource: checks of the endpoint, and decoding."""

from collections.abc import Collection

from gateway.bounds.turns import in_turns
from gateway.edge.auth.methods.signature import SignatureMethod, Signer
from gateway.events.batch import Batch
from gateway.events.event import Event
from gateway.http.server.http1.head import path_of
from gateway.http.server.messages import Request, Response
from gateway.plan.model import SourcePlan
from gateway.webhooks import forms
from gateway.webhooks.decoder import EndpointCheck, WebhookDecoder
from gateway.webhooks.webhook import Webhook

_HEALTHY = Response(200)
_JSON = {"Content-Type": "application/json", "X-Content-Type-Options": "nosniff"}


class WebhookReader:
    """Reads the requests to one WebhookSource."""

    def __init__(self, plan: SourcePlan, secret_headers: Collection[str]) -> None:
        assert plan.webhook
        self.decoder = WebhookDecoder(
            plan.webhook, secret_headers, deduplicates=bool(plan.deduplication_window)
        )
        self.provider = self.decoder.provider
        self._health_path = plan.webhook.health_path
        signers = plan.access.credentials.get(SignatureMethod.plan_key, ()) if plan.access else ()
        self._first_key = next((each.key for each in signers if isinstance(each, Signer) and each.key), None)

    def public_response(self, request: Request) -> Response | None:
        """Respond to a request that anyone may make: a health check, or a challenge to prove the secret."""
        if request.method in ("GET", "HEAD") and path_of(request) == self._health_path:
            return _HEALTHY
        provider = self.provider
        if provider and provider.answer_challenge and self._first_key:
            # A signed body is an event, whatever else the request has.
            is_event = request.length != 0 and any(name in request.headers for name in provider.own_headers)
            if not is_event and (headers := provider.answer_challenge(request.headers, self._first_key)):
                return Response(204, headers)
        return None

    async def decode(self, request: Request, body: bytes, max_batch: int) -> Event | Batch | Response:
        """Return a verified request's events, or the response if it is only a check. Raises InvalidEvent."""
        payload = None
        may_have_a_payload = self.provider and self.provider.sends_payload_forms
        if may_have_a_payload and forms.is_form(request.headers, body) and (pieces := forms.payload_in(body)):
            payload = b"".join([piece async for piece in in_turns(pieces)])
        webhook = Webhook(request.method, request.target, request.headers, body, request.signed, payload)
        decoded = self.decoder.decode(webhook, max_batch)
        if isinstance(decoded, EndpointCheck):
            return Response(200, _JSON if decoded.body else None, decoded.body)
        return decoded
