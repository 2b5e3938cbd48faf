"""Turns a total that is read now and then into a rate, for a chart of the status page."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from time import monotonic

from gateway.telemetry.activity import STEP_SECONDS, STEPS

_LEAST_GAP_SECONDS = 0.9


class Throughput:
    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self.total = 0
        self._clock = clock
        most = int((STEPS + 2) * STEP_SECONDS / _LEAST_GAP_SECONDS) + 1
        self._readings = deque([(clock(), 0)], maxlen=most)

    def add(self, events: int) -> None:
        """Count the events since the last call. Call it about every second, even with none."""
        self.total += events
        now = self._clock()
        if now - self._readings[-1][0] >= _LEAST_GAP_SECONDS:
            self._readings.append((now, self.total))

    def series(self) -> list[float]:
        """Return the events a second in each step, oldest first, up to the last step that is read whole."""
        readings, end = list(self._readings), self._clock() // STEP_SECONDS - 1
        totals = [_total_at((end - back) * STEP_SECONDS, readings) for back in range(STEPS, -1, -1)]
        return [round((after - before) / STEP_SECONDS, 1) for before, after in pairwise(totals)]


def _total_at(moment: float, readings: list[tuple[float, int]]) -> float:
    """Spread the events evenly between two readings, which do not fall on the steps' edges."""
    index = bisect_left(readings, (moment, 0))
    if index in (0, len(readings)):
        return readings[max(index - 1, 0)][1]
    (began, before), (ended, after) = readings[index - 1 : index + 1]
    return before + (after - before) * (moment - began) / (ended - began)
