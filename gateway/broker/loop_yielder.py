"""Keeps a long run of events from holding the event loop."""

import asyncio
from time import monotonic

_EVENTS_PER_TURN = 64
_TURN_SECONDS = 0.005


class LoopYielder:
    """Tells a loop over events when to let other work run, such as the attempts that it has started."""

    def __init__(self) -> None:
        self._events = 0
        self._began = monotonic()

    def should_yield(self) -> bool:
        """Count one event, and return whether to call `yield_now`."""
        self._events += 1
        return self._events >= _EVENTS_PER_TURN or monotonic() - self._began > _TURN_SECONDS

    async def yield_now(self) -> None:
        await asyncio.sleep(0)
        self._events = 0
        self._began = monotonic()
