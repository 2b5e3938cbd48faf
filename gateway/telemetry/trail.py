"""Keeps an instance's latest requests and delivery steps, so that an operator can follow one event.

Recording is one append to a ring of fixed size, and all the work of joining the rows is left to a search.
Refusals and failed deliveries have rings of their own. So a flood of refusals cannot push out the accepted
events, and ordinary traffic cannot push out the failures that an operator will look for.
"""

from collections import deque
from typing import NamedTuple

from msgspec import Struct

from gateway.telemetry.facts import EventName, Outcome, RequestFacts, Step

DEFAULT_SIZE = 10_000

_ROUTINE = (Outcome.DELIVERED, Outcome.QUEUED, Outcome.UNMATCHED)


class BatchMember(Struct, gc=False):
    """One event of a batch. All members share the facts of their request."""

    request: RequestFacts
    event: EventName
    index: int


class TrailCopy(NamedTuple):
    """The rows of a trail at one moment, which another thread may read."""

    arrivals: list[RequestFacts | BatchMember]
    steps: list[Step]
    complete_since: float | None
    """The time before which rows have been pushed out, or None if none has."""


class Trail:
    """The four rings, each of which holds `size` rows."""

    def __init__(self, size: int = DEFAULT_SIZE) -> None:
        self._size = size
        self.arrivals: deque[RequestFacts | BatchMember] = deque(maxlen=size)
        self.refusals: deque[RequestFacts] = deque(maxlen=size)
        self._routine: deque[Step] = deque(maxlen=size)
        self._troubles: deque[Step] = deque(maxlen=size)

    def add_step(self, step: Step) -> None:
        # A success after failures goes with them, so that they are never found without it.
        is_routine = step.outcome in _ROUTINE and (step.attempt or 1) == 1
        (self._routine if is_routine else self._troubles).append(step)

    def copy(self) -> TrailCopy:
        rings = self.arrivals, self.refusals, self._routine, self._troubles
        oldest = [ring[0] for ring in rings if len(ring) == self._size]
        times = (row.request.time if isinstance(row, BatchMember) else row.time for row in oldest)
        return TrailCopy(
            arrivals=[*self.arrivals, *self.refusals],
            steps=[*self._routine, *self._troubles],
            complete_since=max(times, default=None),
        )
