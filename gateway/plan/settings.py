from collections.abc import Mapping
from dataclasses import dataclass, field

from gateway.plan.addresses import AddressTemplate


@dataclass(frozen=True)
class Settings:
    """The operator's choices that shape a Plan."""

    password_key: bytes = field(repr=False)
    public_addresses: AddressTemplate
    internal_addresses: AddressTemplate
    given_addresses: Mapping[str, str] = field(default_factory=dict)
    """URLs by `kind/name` or `kind/namespace/name`, in lower case."""
    cluster_domain: str = "cluster.local"
