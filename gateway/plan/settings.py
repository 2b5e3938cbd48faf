from collections.abc import Mapping
from dataclasses import dataclass, field

from gateway.plan.addresses import AddressTemplate
from gateway.plan.shares import PlanSize


@dataclass(frozen=True)
class ClusterPolicy:
    """What keeps the teams in a cluster apart. Files have one author, and need none of it."""

    allowed_sink_namespaces: frozenset[str] = frozenset()
    plan_size: PlanSize = field(default_factory=PlanSize)


@dataclass(frozen=True)
class Settings:
    """The operator's choices that shape a Plan."""

    password_key: bytes = field(repr=False)
    public_addresses: AddressTemplate
    internal_addresses: AddressTemplate
    given_addresses: Mapping[str, str] = field(default_factory=dict)
    """URLs by `kind/name` or `kind/namespace/name`, in lower case."""
    cluster_domain: str = "cluster.local"
    cluster: ClusterPolicy | None = None
