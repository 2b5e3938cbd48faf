"""All that a kind may look at while it resolves one resource."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.control.resolver.catalog import Catalog
from gateway.control.resolver.names.holdings import Holdings
from gateway.control.resolver.settings import Settings
from gateway.control.resolver.tokens import SenderLogins
from gateway.control.resources.delivery import DeliverySpec
from gateway.control.resources.model import ObjectKey
from gateway.plan.model import BrokerPlan, Endpoint
from gateway.stores.kafka.store_class import KafkaClass
from gateway.stores.store_class import StoreClass


@dataclass(frozen=True)
class Hub:
    """A broker or channel that this gateway runs, as other resources see it."""

    store_class: StoreClass[Any] | None = None
    delivery: DeliverySpec | None = None
    """The delivery settings for triggers that have none of their own."""
    plan: BrokerPlan | None = None
    address: Endpoint | None = None
    """`plan` and `address` are set once the hub is resolved, and only if it takes events."""
    plan_name: str = ""
    has_own_config: bool = False
    """Whether the store's settings, and so its credentials, are in the hub's own namespace."""

    @property
    def is_on_kafka(self) -> bool:
        return isinstance(self.store_class, KafkaClass)


@dataclass(frozen=True)
class Scope:
    """The objects, the operator's settings, and what the driver has found out so far in this pass."""

    catalog: Catalog
    settings: Settings
    before: Holdings = field(default_factory=Holdings)
    """What the last pass left, with the sources and brokers of its Plan."""
    parents: frozenset[ObjectKey] = frozenset()
    """Every broker and channel that a trigger or a subscription names."""
    hubs: Mapping[ObjectKey, Hub] = field(default_factory=dict)
    aliases: Mapping[ObjectKey, ObjectKey] = field(default_factory=dict)
    """Resources that are only another name for a hub, each with that hub."""
    logins: SenderLogins = field(default_factory=lambda: SenderLogins(None, {}))
    """The tokens of the one resource that is being resolved."""

    def hub(self, key: ObjectKey) -> Hub | None:
        """Find one of our hubs, by its own key or by an alias."""
        return self.hubs.get(self.aliases.get(key, key))
