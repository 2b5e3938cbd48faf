"""Keeps a replay only a little ahead of its trigger, so that it can be stopped and leaves producers room."""

import asyncio
import math
from collections.abc import Iterable

from gateway.broker.broker import Broker
from gateway.broker.cap import ROW_BYTES
from gateway.plan.model import TriggerPlan

MOST_AHEAD = 5000
"""How many of a replay's events may be unfinished."""
MOST_AHEAD_IN_ORDER = 100
"""The same for a trigger that keeps order, whose new events have to wait for them."""
_CAP_BETWEEN_MEASUREMENTS = 1 / 16
_PAUSE_SECONDS = 0.05


class ReplayPacing:
    """Decides how many events a replay may append next.

    It goes by measurements of the store, since another replica may deliver the events.
    """

    def __init__(self) -> None:
        self._events_left = 0.0
        self._cap_left = 0.0
        """The fraction of the cap that may be added before the next measurement."""
        self._smallest_backlog = math.inf
        """What the trigger holds for other reasons than this replay."""

    async def admit(self, sizes: Iterable[int], broker: Broker, trigger: TriggerPlan | None) -> int:
        """Return how many records of these sizes may be appended. If none, pause first. Raises StoreError."""
        if not self._has_room():
            await self._measure(broker, trigger)
        count = 0
        for size in sizes:
            if not self._has_room():
                break
            count += 1
            self._events_left -= 1
            self._cap_left -= broker.cap.fraction_of_cap(1, size + ROW_BYTES)
        if not count:
            await asyncio.sleep(_PAUSE_SECONDS)
        return count

    def _has_room(self) -> bool:
        return self._events_left > 0 and self._cap_left > 0

    async def _measure(self, broker: Broker, trigger: TriggerPlan | None) -> None:
        await broker.monitor.measure_again()
        room = broker.cap.room_for_a_replay(trigger.group if trigger else None)
        self._cap_left, self._events_left = min(room, _CAP_BETWEEN_MEASUREMENTS), math.inf
        if trigger:
            state = broker.monitor.trigger_states().get(trigger.name)
            backlog = state.backlog if state else 0
            self._smallest_backlog = min(self._smallest_backlog, backlog)
            most = MOST_AHEAD_IN_ORDER if trigger.keeps_order else MOST_AHEAD
            self._events_left = most - (backlog - self._smallest_backlog)
