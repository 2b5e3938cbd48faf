"""Reads the annotations with which a Trigger or a Subscription protects its subscriber."""

import math
from typing import NamedTuple

from gateway.plan.model import DEFAULT_MAX_CONCURRENCY
from gateway.resolver.annotations import PREFIX, annotations_of
from gateway.resources.model import ServedMetadata
from gateway.values import quantities

_MAX_CONCURRENCY = f"{PREFIX}max-concurrency"
_MAX_RATE = f"{PREFIX}max-rate"
_HIGHEST_CONCURRENCY = 1000


class TriggerLimits(NamedTuple):
    max_concurrency: int = DEFAULT_MAX_CONCURRENCY
    max_rate: float | None = None


def limits_of(metadata: ServedMetadata) -> TriggerLimits:
    """Return the limits that the annotations set. Raises InvalidSetting, also for a misspelt key."""
    annotations = annotations_of(metadata)
    annotations.refuse_unknown(PREFIX, (_MAX_CONCURRENCY, _MAX_RATE))
    return TriggerLimits(
        max_concurrency=annotations.parsed(_MAX_CONCURRENCY, _concurrency, DEFAULT_MAX_CONCURRENCY),
        max_rate=annotations.parsed(_MAX_RATE, _rate, None),
    )


def _concurrency(text: str) -> int:
    try:
        number = quantities.count(text)
    except ValueError:
        number = 0
    if not 1 <= number <= _HIGHEST_CONCURRENCY:
        raise ValueError(f"must be a whole number from 1 to {_HIGHEST_CONCURRENCY}")
    return number


def _rate(text: str) -> float:
    try:
        rate = float(text)
    except ValueError:
        rate = 0
    # The time between two attempts must be finite too.
    if not (0 < rate < math.inf and 1 / rate < math.inf):
        raise ValueError("must be a number of events a second above zero, such as 50 or 0.5")
    return rate
