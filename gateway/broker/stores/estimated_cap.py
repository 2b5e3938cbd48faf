"""The cap of a store that replicas share. It tells how many events wait, and their size is estimated."""

from collections.abc import Sequence

from gateway.broker.stores.store import HEADROOM, full, too_large
from gateway.plan.model import Capacity


class EstimatedCap:
    def __init__(self) -> None:
        self.capacity = Capacity()
        self.waiting = 0
        """Unfinished and parked events, as last measured plus those appended since."""
        self._events = self._bytes = 0.0

    @property
    def mean_size(self) -> float:
        return self._bytes / self._events if self._events else 1024

    def is_over(self, events: int, scale: int = 1) -> bool:
        most = min(self.capacity.max_bytes / self.mean_size, self.capacity.max_events or events + 1)
        return events > most * scale

    def admit(self, records: Sequence[bytes], use_headroom: bool) -> None:
        size = sum(map(len, records))
        if size > self.capacity.max_bytes:
            raise too_large(self.capacity.max_bytes)
        if self.waiting and self.is_over(self.waiting + len(records), HEADROOM if use_headroom else 1):
            raise full("unfinished and parked events are at the cap")
        self.waiting += len(records)
        # Older events weigh ever less, so that the mean follows the traffic.
        self._events, self._bytes = self._events * 0.9999 + len(records), self._bytes * 0.9999 + size
