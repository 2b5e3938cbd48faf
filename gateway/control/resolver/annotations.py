"""Reads a resource's annotations as settings, such as a trigger's limits and order."""

import math
import re
from typing import NamedTuple

from gateway.control.resources.model import ServedMetadata
from gateway.errors import quoted
from gateway.plan.model import DEFAULT_MAX_CONCURRENCY, Start
from gateway.values import quantities
from gateway.values.text_settings import TextSettings

PREFIX = "cloudevents-gateway/"
"""The start of each of our own annotations."""
ORDER_BY = f"{PREFIX}order-by"
_MAX_CONCURRENCY = f"{PREFIX}max-concurrency"
_MAX_RATE = f"{PREFIX}max-rate"
_WHEN_FULL = f"{PREFIX}when-full"
_START_AT = f"{PREFIX}start-at"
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
    annotations.refuse_unknown(PREFIX, (_MAX_CONCURRENCY, _MAX_RATE, ORDER_BY, _WHEN_FULL, _START_AT))
    start_at(metadata)
    return TriggerAnnotations(
        max_concurrency=annotations.parsed(_MAX_CONCURRENCY, _concurrency, DEFAULT_MAX_CONCURRENCY),
        max_rate=annotations.parsed(_MAX_RATE, _rate, None),
        order_by=_order_by(annotations),
        drops_oldest=annotations.parsed(_WHEN_FULL, _drops_oldest, False),
    )


def start_at(metadata: ServedMetadata) -> Start:
    """Return how far back `start-at` asks a new trigger to begin. Raises InvalidSetting.

    It is read apart from the other annotations, because a trigger that a mistake in one of those pauses takes
    its place in the log all the same.
    """
    annotations = annotations_of(metadata)
    similar = {key: text for key, text in annotations.values.items() if key.startswith(f"{PREFIX}start")}
    TextSettings(similar, annotations.origin).refuse_unknown(PREFIX, [_START_AT])
    return annotations.parsed(_START_AT, _start, Start())


def _start(text: str) -> Start:
    # Only an age depends on the present.
    since = quantities.moment(text, now=math.inf)
    return Start(since=since) if since < math.inf else Start(age=abs(quantities.moment(text, now=0)))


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
