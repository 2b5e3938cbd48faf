"""Keeps the traffic of the last minutes, from which the status page draws its charts."""

from collections import deque
from collections.abc import Callable
from time import monotonic

from msgspec import Struct

STEP_SECONDS = 2
STEPS = 90
_LEAST_GAP_SECONDS = 0.9


class RequestsInStep(Struct, gc=False):
    """The requests that were answered in one step of a chart."""

    number: int
    """The monotonic time divided by `STEP_SECONDS`."""
    accepted: int = 0
    refused: int = 0
    total_seconds: float = 0.0
    longest_seconds: float = 0.0


class Activity:
    """Counts one source's requests, in all and for each of the latest steps that had any."""

    __slots__ = ("_ends", "_latest", "accepted", "refused", "steps")

    def __init__(self) -> None:
        self.accepted = self.refused = 0
        self.steps: deque[RequestsInStep] = deque(maxlen=STEPS + 1)
        self._latest = RequestsInStep(0)
        self._ends = 0.0

    def add(self, accepted: bool, seconds: float, now: float) -> None:
        if now >= self._ends:
            self._latest = RequestsInStep(int(now // STEP_SECONDS))
            self._ends = (self._latest.number + 1.0) * STEP_SECONDS
            self.steps.append(self._latest)
        step = self._latest
        if accepted:
            self.accepted += 1
            step.accepted += 1
        else:
            self.refused += 1
            step.refused += 1
        step.total_seconds += seconds
        if seconds > step.longest_seconds:
            step.longest_seconds = seconds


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
