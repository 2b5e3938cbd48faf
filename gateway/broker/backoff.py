"""Which failures are tried again, and after how long."""

from gateway.plan.model import Delivery

_RETRIED = frozenset({404, 408, 409, 425, 429})
_JITTER = 0.1
_LONGEST_SECONDS = 24 * 3600


def is_retried(status: int | None) -> bool:
    """None is a network error or a time-out."""
    return status is None or status >= 500 or status in _RETRIED


def wait_before(retry: int, delivery: Delivery, retry_after: float | None, chance: float) -> float:
    """`retry` counts from 1, and `chance` lies between 0 and 1."""
    factor = {"constant": 1, "linear": retry, "exponential": 2 ** min(retry - 1, 64)}[delivery.policy]
    backoff = min(delivery.delay * factor, _LONGEST_SECONDS) * (1 + _JITTER * chance)
    return float(max(backoff, min(retry_after or 0, delivery.retry_after_max)))
