"""What all brokers of a process share."""

from dataclasses import dataclass, field

from gateway.bounds.clock import Clock
from gateway.broker.memory import BrokerMemory
from gateway.http.server.limits import Limits


@dataclass(frozen=True)
class BrokerServices:
    limits: Limits
    memory: BrokerMemory = field(default_factory=BrokerMemory)
    clock: Clock = field(default_factory=Clock)
    rescan_seconds: float = 0.05
    """An ordered trigger's wait after a scan that found nothing, although the store may have more soon."""
