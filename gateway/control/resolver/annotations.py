"""Reads a resource's annotations as settings, such as a trigger's limits and order."""

import math
import re
from typing import NamedTuple

from gateway.control.resources.model import ServedMetadata
from gateway.errors import quoted
from gateway.plan.model import DEFAULT_MAX_CONCURRENCY
from gateway.values import quantities
from gateway.values.text_settings import TextSettings

PREFIX = "cloudevents-gateway/"
"""The start of each of our own annotations."""
ORDER_BY = f"{PREFIX}order-by"
_MAX_CONCURRENCY = f"{PREFIX}max-concurrency"
_MAX_RATE = f"{PREFIX}max-rate"
_WHEN_FULL = f"{PREFIX}when-full"
_HIGHEST_CONCURRENCY = 1000


def annotations_of(metadata: ServedMetadata) -> TextSettings:
    """Return the annotations as text. In a file, YAML may have read a value as a number."""
    written = metadata.annotations or {}
    texts = {key: str(value) for key, value in written.items() if value is not None}
    return TextSettings(texts, "the annotations")


class TriggerAnnotations(NamedTuple):
    max_concurrency: int = DEFAULT_MAX_CONCURRENCY
    max_rate: float | None = None
    order_by: str | None = None
    drops_oldest: bool = False


def trigger_annotations_of(metadata: ServedMetadata) -> TriggerAnnotations:
    """Return what the annotations set. Raises InvalidSetting, also for a misspelt key."""
    annotations = annotations_of(metadata)
    annotations.refuse_unknown(PREFIX, (_MAX_CONCURRENCY, _MAX_RATE, ORDER_BY, _WHEN_FULL))
    return TriggerAnnotations(
        max_concurrency=annotations.parsed(_MAX_CONCURRENCY, _concurrency, DEFAULT_MAX_CONCURRENCY),
        max_rate=annotations.parsed(_MAX_RATE, _rate, None),
        order_by=_order_by(annotations),
        drops_oldest=annotations.parsed(_WHEN_FULL, _drops_oldest, False),
    )


def _order_by(annotations: TextSettings) -> str | None:
    """Return the attribute's name. An empty one is refused, or a template's mistake would end the order."""
    name = annotations.values.get(ORDER_BY)
    if name == "data":
        raise annotations.fault(f"{ORDER_BY} must name an attribute, and data is the event's body")
    if name is not None and not re.fullmatch("[a-z0-9]+", name):
        raise annotations.fault(
            f"{ORDER_BY} must name one attribute, such as partitionkey, "
            f"in the letters a to z and digits. It is {quoted(name)}"
        )
    return name


def _drops_oldest(text: str) -> bool:
    if text not in ("refuse", "drop-oldest"):
        raise ValueError("must be refuse or drop-oldest")
    return text == "drop-oldest"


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
