"""What a provider has to describe: how one vendor signs, names and retries its webhooks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gateway.webhooks.signing import Scheme


class Sample(NamedTuple):
    """A made-up delivery for `gateway send`, before it is signed."""

    headers: dict[str, str]
    body: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Provider:
    """The preset for one vendor's webhooks."""

    name: str
    """The value of `spec.provider`."""
    title: str
    """The vendor's name, for messages."""
    schemes: tuple[Scheme, ...]
    """How `signatures` are checked. A request may use any of them."""
    credential_lists: tuple[str, ...] = ("signatures",)
    """The lists under `spec.credentials` that the vendor can satisfy."""
    token_header: str | None = None
    """The header in which the vendor sends one of `bearerTokens`."""
    signing_secret_prefix: str = ""
    """How `gateway send` tells this vendor's signing secret from its token."""
    attributes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The templates for each attribute, in the order in which they are tried.

    Each is text with places such as `{header-name}` and `{/json/pointer}`, and ends with a place.
    """
    type_prefix: str
    """With `unknown` after it, the type where neither the templates nor `eventType` give one."""
    has_slashes_in_types: bool = False
    """Whether the vendor's names for events have slashes, which become dots."""
    has_unique_signed_ids: bool = False
    """Whether the id alone shows a redelivery, even if the body has changed since the first attempt."""
    retries: bool = True
    """Whether the vendor sends a refused delivery again."""
    sends_large_bodies: bool = False
    """Whether a delivery can be up to 25 MB."""
    sends_payload_forms: bool = False
    """Whether a delivery can be a form whose field `payload` has the JSON."""
    answer_endpoint_check: Callable[[Mapping[str, str]], bytes | None] | None = None
    """Gives the response's body for a verified request that is no event, from the values in its body."""
    endpoint_check_pointers: tuple[str, ...] = ()
    """The places of those values."""
    answer_challenge: Callable[[Mapping[str, str], bytes], dict[str, str]] | None = None
    """Gives the response headers that prove the key to a sender who asks, from the request's headers."""
    sample: Callable[[str, str | None], Sample]
    """Makes a delivery from an id, and from the vendor's name for an event if the user gave one."""

    @property
    def own_headers(self) -> list[str]:
        """The headers that hold the vendor's signatures or token."""
        return [scheme.header for scheme in self.schemes] + ([self.token_header] if self.token_header else [])
