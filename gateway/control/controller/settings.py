"""The controller's settings, from the flags of `gateway controller`."""

from dataclasses import dataclass
from typing import Any

from gateway.control.controller.optional_kinds import DEFAULT_KINDS, OPTIONAL_KINDS
from gateway.control.kube.informer import Name
from gateway.control.resolver.kinds.kind import Kind, ServedWith
from gateway.control.resolver.kinds.table import KINDS
from gateway.control.resolver.settings import Settings


@dataclass(frozen=True)
class ControllerSettings:
    plan_secret: Name
    namespaces: tuple[str, ...]
    """Empty for all."""
    resolver: Settings
    lease_seconds: float = 15
    broker_secret: Name | None = None
    reads_default_kafka_config: bool = False
    chosen_kinds: frozenset[str] = DEFAULT_KINDS
    """The names of the optional kinds that are turned on."""
    token_seconds: int = 3600
    """The lifetime that is asked for each ServiceAccount token."""
    renew_tokens_after: float = 1800

    @property
    def kinds(self) -> list[Kind[Any]]:
        """The kinds that this controller watches."""
        has = {
            ServedWith.EDGE: True,
            ServedWith.BROKERS: self.broker_secret is not None,
            ServedWith.STANDALONE: self.resolver.cluster is not None and self.resolver.cluster.standalone,
        }
        turned_off = [kind for kind, name in OPTIONAL_KINDS.items() if name not in self.chosen_kinds]
        return [kind for kind in KINDS if has[kind.served_with] and kind not in turned_off]
