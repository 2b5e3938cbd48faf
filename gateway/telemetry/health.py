"""Judges from its latest failures whether a sink or a subscriber works. A success costs nothing here."""

import time
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from gateway.errors import Reason

RECENT_SECONDS = 300
_FAILURES_OF_AN_OUTAGE = 5

FORWARDING_FAILURES = frozenset(
    {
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


class Verdict(Enum):
    WORKING = auto()
    FAILING = auto()
    ON_AND_OFF = auto()
    UNCONFIRMED = auto()
    """The last try failed, but long ago, and there has been none since."""


class LatestFailure(NamedTuple):
    time: float
    cause: str
    successes_before: int
    in_a_row: int
    is_relapse: bool
    """Whether it belongs to a short run of failures that came soon after a recovery."""


class Health:
    """Keeps the latest failure. `successes` reads a count that is kept anyway, such as a metric."""

    __slots__ = ("_successes", "failure")

    def __init__(self, successes: Callable[[], int]) -> None:
        self._successes = successes
        self.failure: LatestFailure | None = None

    def failed(self, cause: str, now: float | None = None) -> None:
        now = time.time() if now is None else now
        before, successes = self.failure, self._successes()
        in_a_row, is_relapse = 1, False
        if before and before.successes_before == successes:
            in_a_row = before.in_a_row + 1
            is_relapse = before.is_relapse and in_a_row < _FAILURES_OF_AN_OUTAGE
        elif before:
            is_relapse = now - before.time < RECENT_SECONDS
        self.failure = LatestFailure(now, cause, successes, in_a_row, is_relapse)

    def forget(self) -> None:
        """Drop the evidence, because events now go to another address."""
        self.failure = None

    def verdict(self, now: float, *, will_try_again: bool = False) -> Verdict:
        """Judge the evidence. A failure does not grow old while the gateway itself has more to send."""
        failure = self.failure
        if failure is None:
            return Verdict.WORKING
        is_recent = now - failure.time < RECENT_SECONDS
        if failure.is_relapse and is_recent:
            return Verdict.ON_AND_OFF
        if self._successes() != failure.successes_before:
            return Verdict.WORKING
        return Verdict.FAILING if is_recent or will_try_again else Verdict.UNCONFIRMED
