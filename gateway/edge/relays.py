"""Decides whose word counts at a broker's address for who produced an event.

Such a sender is a relay: a gateway that has checked the producer itself.
"""

import hmac
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv6Address, ip_address

from gateway.errors import Reason, Refusal
from gateway.plan.partition import RELAY_HEADER
from gateway.server.messages import Request
from gateway.sinks.networks import Network


class Relays:
    """Recognises the install's own edge pods by their proof, and other gateways by their address."""

    def __init__(self, networks: Sequence[Network]) -> None:
        self.key = b""
        """The key in the Plan, which an edge pod's proof repeats."""
        self._networks = networks
        self._is_trusted = lru_cache(maxsize=4096)(self._is_in_a_trusted_network)

    def has_sent(self, request: Request) -> bool:
        """Whether a relay sent this request. Raises Refusal for a wrong proof."""
        if not self.key:
            # Version 0.2 stored its Plans with no key, and gave its edge pods no proof.
            return True
        proof = request.headers.get(RELAY_HEADER)
        if proof is None:
            return bool(self._networks) and self._is_trusted(request.stream.protocol.address)
        if not (proof.isascii() and hmac.compare_digest(proof, self.key.hex())):
            # Taking the event without its stamp would alter it, if an edge pod is only a Plan behind.
            detail = f"The header {RELAY_HEADER} is not the one in this broker's Plan. Send again later."
            raise Refusal(Reason.CREDENTIAL_UNAVAILABLE, detail)
        return True

    def _is_in_a_trusted_network(self, text: str) -> bool:
        if not text:
            return False
        address = ip_address(text)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return any(address in network for network in self._networks)
