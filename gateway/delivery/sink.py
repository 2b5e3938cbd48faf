from collections.abc import Iterable, Mapping
from typing import Protocol

from gateway.events.event import Event


class Sink(Protocol):
    """Returns only once the next party has the events, and raises Refusal otherwise.

    `tracing` holds the request headers that travel along with them.
    """

    async def send(self, event: Event, tracing: Mapping[str, str]) -> int:
        """Returns the 2xx status to pass on."""

    async def send_batch(self, events: Iterable[Event], tracing: Mapping[str, str]) -> None: ...
