"""Knative's DeliverySpec."""

from typing import Annotated, Literal

from pydantic import Field

from gateway.control.resources.destination import Destination
from gateway.values.fields import Duration, Model, PositiveDuration

Retries = Annotated[int, Field(ge=0, le=1_000_000)]
BackoffPolicy = Literal["constant", "linear", "exponential"]


class DeliverySpec(Model):
    retry: Retries | None = None
    """Attempts after the first. If unset, 0 with a deadLetterSink, and otherwise retries go on for a day."""
    backoff_policy: BackoffPolicy | None = None
    """How the wait grows. The default is exponential."""
    backoff_delay: Duration | None = None
    """The first wait. The default is PT0.2S."""
    timeout: PositiveDuration | None = None
    """How long one attempt may take. The default is the instance's --sink-timeout."""
    retry_after_max: Duration | None = None
    """The longest Retry-After that is obeyed. The default is PT5M."""
    format: Literal["json", "binary"] | None = None
    """Forces structured or binary mode."""
    dead_letter_sink: Destination | None = None
    """Where an event goes after its last attempt. Without it, the event is parked."""


def dead_letter_sink(delivery: DeliverySpec | None) -> Destination | None:
    return delivery.dead_letter_sink if delivery else None
