"""Keeps the latest failure of a sink or a subscriber, from which the status page judges whether it works."""

import time
from collections.abc import Callable
from typing import NamedTuple

from gateway.errors import Reason

RECENT_SECONDS = 300
_FAILURES_OF_AN_OUTAGE = 5

FORWARDING_FAILURES = frozenset(
    {
        Reason.TRANSFORM_FAILED,
        Reason.SINK_REFUSED,
        Reason.SINK_THROTTLED,
        Reason.SINK_FAILED,
        Reason.SINK_UNREACHABLE,
        Reason.SINK_TIMEOUT,
        Reason.STORE_FULL,
        Reason.STORE_UNAVAILABLE,
        Reason.CREDENTIAL_UNAVAILABLE,
        Reason.OVERLOADED,
        Reason.INTERNAL_ERROR,
    }
)
"""The reasons that, once a request has been decoded, mean that its events did not reach the sink."""


class LatestFailure(NamedTuple):
    time: float
    cause: str
    successes_before: int
    in_a_row: int
    is_relapse: bool
    """Whether it belongs to a short run of failures that came soon after a recovery."""


class Health:
    """The latest failure. `successes` reads a count that is kept anyway, so a success costs nothing here."""

    __slots__ = ("failure", "successes")

    def __init__(self, successes: Callable[[], int]) -> None:
        self.successes = successes
        self.failure: LatestFailure | None = None

    def failed(self, cause: str, now: float | None = None) -> None:
        now = time.time() if now is None else now
        before, successes = self.failure, self.successes()
        in_a_row, is_relapse = 1, False
        if before and before.successes_before == successes:
            in_a_row = before.in_a_row + 1
            is_relapse = before.is_relapse and in_a_row < _FAILURES_OF_AN_OUTAGE
        elif before:
            is_relapse = now - before.time < RECENT_SECONDS
        self.failure = LatestFailure(now, cause, successes, in_a_row, is_relapse)

    def forget(self) -> None:
        """Drop the failure, because events now go to another address."""
        self.failure = None
