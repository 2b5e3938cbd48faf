"""Recognises relays: gateways that have authenticated a producer, and pass its events on to a broker.

Only a relay may say who produced an event.
"""

import hmac
from collections.abc import Sequence

from gateway.errors import Reason, Refusal
from gateway.http.server.clients import ClientResolver
from gateway.http.server.messages import Request
from gateway.http.sinks.networks import Network
from gateway.plan.partition import RELAY_HEADER


class Relays:
    """Recognises the install's own edge pods by their proof, and other gateways by their address."""

    def __init__(self, networks: Sequence[Network]) -> None:
        self.key = b""
        """The key in the Plan, which an edge pod's proof repeats."""
        # A relay's address is matched just as a trusted proxy's is, against networks of its own.
        self._peers = ClientResolver(networks)

    def has_sent(self, request: Request) -> bool:
        """Whether a relay sent this request. Raises Refusal for a wrong proof."""
        if not self.key:
            # A Plan that 0.2 stored has no key here, and gives the edge pods no proof.
            return True
        proof = request.headers.get(RELAY_HEADER)
        if proof is None:
            return self._peers.identify(request.stream.protocol.address).is_trusted_proxy
        if not (proof.isascii() and hmac.compare_digest(proof, self.key.hex())):
            # Taking the event without its stamp would alter it, if an edge pod is only a Plan behind.
            detail = f"The header {RELAY_HEADER} is not the one in this broker's Plan. Send again later."
            raise Refusal(Reason.CREDENTIAL_UNAVAILABLE, detail)
        return True
