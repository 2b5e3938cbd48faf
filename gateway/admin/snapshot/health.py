"""Judges from its latest failure whether a sink or a subscriber works."""

from enum import Enum, auto

from gateway.admin.snapshot.problems import PageProblem, Severity
from gateway.telemetry.health import RECENT_SECONDS, Health


class Verdict(Enum):
    WORKING = auto()
    FAILING = auto()
    ON_AND_OFF = auto()
    UNCONFIRMED = auto()
    """The last try failed, but long ago, and there has been none since."""


def verdict_on(health: Health, now: float, *, will_try_again: bool = False) -> Verdict:
    """Judge the latest failure. It does not grow old while the gateway itself has more to send."""
    failure = health.failure
    if failure is None:
        return Verdict.WORKING
    is_recent = now - failure.time < RECENT_SECONDS
    if failure.is_relapse and is_recent:
        return Verdict.ON_AND_OFF
    if health.successes() != failure.successes_before:
        return Verdict.WORKING
    return Verdict.FAILING if is_recent or will_try_again else Verdict.UNCONFIRMED


def health_problems(
    health: Health, now: float, target: str, *, will_try_again: bool = False
) -> list[PageProblem]:
    """Say how sending to `target`, such as "its sink", has been failing, if it has."""
    verdict, failure = verdict_on(health, now, will_try_again=will_try_again), health.failure
    if failure is None or verdict is Verdict.WORKING:
        return []
    cause = failure.cause.rstrip(".")
    if verdict is Verdict.ON_AND_OFF:
        found = Severity.WARNING, "degraded", f"Sending to {target} fails on and off: {cause}."
    elif verdict is Verdict.UNCONFIRMED:
        message = f"The last try at {target} failed, and nothing has been sent since: {cause}."
        found = Severity.NOTE, "unconfirmed", message
    else:
        tries = "The last try" if failure.in_a_row == 1 else f"The last {failure.in_a_row:,} tries"
        found = Severity.ERROR, "failing", f"{tries} at {target} failed: {cause}."
    return [PageProblem(*found, time=failure.time)]
