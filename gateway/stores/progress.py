"""What a store remembers about the delivery of one event to one trigger."""

from msgspec import Struct


class Failure(Struct, frozen=True, array_like=True):
    """Why an attempt failed."""

    reason: str
    status: int | None = None
    """None if there was no response."""
    body: bytes = b""
    """The start of the response's body."""


class Progress(Struct, frozen=True, array_like=True, omit_defaults=True):
    attempts: int = 0
    """Failed attempts at the subscriber or, once `last_failure` is set, at the dead-letter sink."""
    first_failed_at: float | None = None
    last_failure: Failure | None = None
    """The subscriber's last failure, set when the event goes on to the dead-letter sink."""


UNTRIED = Progress()
