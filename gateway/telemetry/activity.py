"""Keeps the traffic of the last minutes, from which the status page draws its charts."""

from collections import deque

from msgspec import Struct

STEP_SECONDS = 2
STEPS = 90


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
