"""What all brokers of a process share: limits, a clock, and the bounds on their memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.bounds.budget import Budget
from gateway.bounds.clock import Clock
from gateway.http.server.limits import Limits
from gateway.values.quantities import KIB, MIB

READ_BYTES = 512 * KIB
"""What one read from a store may bring, unless a single record is larger."""
_COPIES_OF_AN_EVENT = 3
_OBJECT_BYTES_OF_AN_EVENT = 2 * KIB
_OBJECT_BYTES_OF_A_HEADER = 256
_USUAL_HEADERS = 8
_ALL_READ_AHEAD_BYTES = 32 * MIB


class BrokerMemory:
    """The budgets that bound the memory of all brokers. Each trigger or broker has a share of each."""

    def __init__(self) -> None:
        self.events = Budget(160 * MIB, smallest_share=32 * KIB)
        """Bytes of the events that triggers are delivering, or are about to."""
        self.attempts = Budget(2048)
        """Attempts in flight. Each has a task and a connection."""
        self.large_reads = Budget(16 * MIB)
        """Records on their way from a store, before it is known which triggers want them."""
        self.batches = Budget(32 * MIB, smallest_share=2 * MIB)
        """Records of producers' batches on their way to a store."""
        self.replies = Budget(48 * MIB)
        """Subscribers' responses, until the replies in them are stored."""
        self._read_ahead = _ALL_READ_AHEAD_BYTES

    def bytes_for_each_trigger(self) -> int:
        """Return how much a store's client may read ahead for one trigger."""
        return self._read_ahead

    def divide_among(self, triggers_of_each_broker: Sequence[int]) -> None:
        triggers = sum(triggers_of_each_broker)
        self._read_ahead = max(_ALL_READ_AHEAD_BYTES // max(triggers, 1), 64 * KIB)
        for budget in (self.events, self.attempts, self.replies):
            budget.divide_among(triggers)
        self.batches.divide_among(len(triggers_of_each_broker))
        # A broker's reader and its monitor each have an account.
        self.large_reads.divide_among(2 * len(triggers_of_each_broker))


@dataclass(frozen=True)
class BrokerServices:
    limits: Limits
    memory: BrokerMemory = field(default_factory=BrokerMemory)
    clock: Clock = field(default_factory=Clock)
    rescan_seconds: float = 0.05
    """An ordered trigger's wait after a scan that found nothing, although the store may have more soon."""


def cost_of(record_bytes: int, headers: int = _USUAL_HEADERS) -> int:
    """Return the memory that delivering an event takes: its record, its decoded form and its request."""
    objects = _OBJECT_BYTES_OF_AN_EVENT + headers * _OBJECT_BYTES_OF_A_HEADER
    return record_bytes * _COPIES_OF_AN_EVENT + objects


def record_bytes_for(memory: int) -> int:
    """Return how many bytes of records fit in this much memory, with their copies."""
    return memory // _COPIES_OF_AN_EVENT
