"""Keeps waiting entries on time when Redis's clock steps back, or a new primary's clock is behind.

Due times are idle times, which go by Redis's clock. A step forward only brings each waiting event's next
attempt early, and is left alone. Each replica of the gateway makes up for a step back, with the same result.
"""

import math
from collections.abc import Mapping
from time import monotonic
from typing import Any

from gateway.stores.redis import pending
from gateway.stores.redis.entries import EntryId, id_text, parse_id
from gateway.stores.redis.stream import MOST_AT_ONCE, Stream
from gateway.stores.redis.survey import Survey

_SMALLEST_STEP_SECONDS = 2
_CORRECTING_SECONDS = 0.25


class ServerClock:
    """Compares the time in each INFO with the time that has passed here."""

    def __init__(self) -> None:
        self.stepped_back = 0.0
        """The seconds of all steps back so far."""
        self._least_lead = -math.inf

    def read(self, info: Mapping[str, Any], asked_at: float) -> None:
        """`asked_at` is from `monotonic`. Redis read its clock between then and now."""
        if "server_time_usec" in info:
            time = info["server_time_usec"] / 1e6
            if self._least_lead - (time - asked_at) >= _SMALLEST_STEP_SECONDS:
                self.stepped_back += self._least_lead - (time - asked_at)
            self._least_lead = time - monotonic()


class DueTimes:
    """Adds each step back to the idle times of the waiting entries, a part of them in each round."""

    def __init__(self, stream: Stream, clock: ServerClock) -> None:
        self._stream = stream
        self._clock = clock
        self._made_up_for = 0.0
        self._milliseconds = 0
        self._next: dict[bytes, EntryId] = {}

    async def correct(self, survey: Survey) -> bool:
        """Return whether any entry may now be due sooner."""
        groups = {each.raw_name for each in survey.groups.values() if pending.WAITING in each.pending}
        self._next = {group: start for group, start in self._next.items() if group in groups}
        if not self._next and self._clock.stepped_back > self._made_up_for:
            self._milliseconds = math.ceil((self._clock.stepped_back - self._made_up_for) * 1000)
            self._made_up_for = self._clock.stepped_back
            self._next = dict.fromkeys(groups, 0)
        has_work, give_up = bool(self._next), monotonic() + _CORRECTING_SECONDS
        while self._next and monotonic() < give_up:
            await self._correct_a_page(next(iter(self._next)))
        return has_work

    async def _correct_a_page(self, group: bytes) -> None:
        redis, key, start = self._stream.redis, self._stream.key, id_text(self._next[group])
        page = await redis.xpending_range(key, group, start, "+", MOST_AT_ONCE, pending.WAITING)
        pipeline = redis.pipeline(transaction=False)
        for each in page:
            if (idle := each["time_since_delivered"]) < pending.DUE_IDLE_MILLISECONDS:
                older = min(idle + self._milliseconds, pending.DUE_IDLE_MILLISECONDS)
                # With its idle time, so that one which has been taken meanwhile is left alone.
                pipeline.xclaim(key, group, pending.WAITING, idle, [each["message_id"]], older, justid=True)
        await pipeline.execute()
        if len(page) == MOST_AT_ONCE:
            self._next[group] = parse_id(page[-1]["message_id"]) + 1
        else:
            del self._next[group]
