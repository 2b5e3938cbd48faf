"""Keeps the latest readings of a total, for a chart of the status page."""

from collections import deque
from collections.abc import Callable
from time import monotonic

from gateway.telemetry.activity import STEP_SECONDS, STEPS

_LEAST_GAP_SECONDS = 0.9


class Throughput:
    """Counts the events that one broker stores. `readings` has the latest totals, each with its time."""

    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self.total = 0
        self.clock = clock
        most = int((STEPS + 2) * STEP_SECONDS / _LEAST_GAP_SECONDS) + 1
        self.readings = deque([(clock(), 0)], maxlen=most)

    def add(self, events: int) -> None:
        """Count the events since the last call. Call it about every second, even with none."""
        self.total += events
        now = self.clock()
        if now - self.readings[-1][0] >= _LEAST_GAP_SECONDS:
            self.readings.append((now, self.total))
