"""Which failures are tried again, and after how long."""

from gateway.plan.model import Delivery

_RETRIED = frozenset({404, 408, 409, 425, 429})
_JITTER = 0.1
_DAY_SECONDS = 24 * 3600
# These three apply with `outlasts_outages`, where the user set no `retry` and no dead-letter sink.
_SHORTEST_SECONDS = 0.1
_LONGEST_SECONDS = 300
_LONGEST_SECONDS_IN_AN_OUTAGE = 10


def is_retried(status: int | None) -> bool:
    """Whether an attempt with this status may be repeated. None is a network error or a time-out."""
    return status is None or status >= 500 or status in _RETRIED


def has_retries_left(delivery: Delivery, attempts: int, seconds_since_first_failure: float) -> bool:
    if delivery.outlasts_outages:
        return seconds_since_first_failure < _DAY_SECONDS
    return attempts <= delivery.retries


def wait_before(
    retry: int, delivery: Delivery, retry_after: float | None, chance: float, *, is_outage: bool = False
) -> float:
    """Return the seconds before retry number `retry`, from 1. `chance`, from 0 to 1, sets the jitter.

    In an outage the waits stay short, so that every event is due soon after the subscriber's return.
    """
    delay, longest = delivery.delay, float(_DAY_SECONDS)
    if delivery.outlasts_outages:
        delay = max(delay, _SHORTEST_SECONDS)
        longest = (_LONGEST_SECONDS_IN_AN_OUTAGE if is_outage else _LONGEST_SECONDS) / (1 + _JITTER)
    factor = {"constant": 1, "linear": retry, "exponential": 2 ** min(retry - 1, 64)}[delivery.policy]
    backoff = min(delay * factor, longest) * (1 + _JITTER * chance)
    return float(max(backoff, min(retry_after or 0, delivery.retry_after_max)))
