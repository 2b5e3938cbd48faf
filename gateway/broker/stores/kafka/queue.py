"""One trigger's queue on Kafka.

Kafka keeps only an offset for a group, so the events that wait for a retry stay in memory, and hold that
offset back. When they fill their room, the trigger reads no further, and its backlog stays in the topic.
"""

import asyncio
import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from gateway.broker.stores.kafka.parked import KafkaParked
from gateway.broker.stores.kafka.reader import KafkaReader
from gateway.broker.stores.progress import Progress
from gateway.broker.stores.records import Parked
from gateway.broker.stores.store import Entry, NextEntryTooLarge
from gateway.plan.model import TriggerPlan

_MOST_WAITING = 1000


class _Waiting(NamedTuple):
    due: float
    entry: Entry


class KafkaQueue:
    def __init__(
        self,
        trigger: TriggerPlan,
        reader: KafkaReader,
        parked: KafkaParked,
        buffer_bytes: Callable[[], int],
        clock: Callable[[], float],
    ) -> None:
        self._trigger = trigger
        self._reader = reader
        self._parked = parked
        self._buffer_bytes = buffer_bytes
        self._clock = clock
        self._waiting: list[_Waiting] = []
        self._waiting_bytes = 0
        self._some_left = asyncio.Event()

    async def wait(self) -> None:
        while len(self._waiting) >= _MOST_WAITING or self._waiting_bytes >= self._buffer_bytes():
            self._some_left.clear()
            await self._some_left.wait()
        await self._reader.wait()

    async def read(self, size: int) -> list[Entry]:
        return self._reader.read(size)

    async def take(self, count: int, size: int) -> tuple[list[Entry], float]:
        is_ordered = self._trigger.ordered
        now = self._clock()
        taken: list[Entry] = []
        left: list[_Waiting] = []
        blocked_lanes = set()
        seconds = math.inf
        ours = (each for each in self._waiting if self.is_ours(each.entry))
        for each in sorted(ours, key=lambda each: each.entry.position[1] if is_ordered else each.due):
            due, entry = each
            if entry.lane in blocked_lanes:
                left.append(each)
            elif due <= now and len(taken) < count and len(entry.record) <= size:
                taken.append(entry)
                size -= len(entry.record)
            elif due <= now and not taken:
                raise NextEntryTooLarge(len(entry.record))
            else:
                left.append(each)
                seconds = min(seconds, max(due - now, 0))
                if is_ordered:
                    blocked_lanes.add(entry.lane)
        self._waiting = left
        self._waiting_bytes = sum(len(each.entry.record) for each in left)
        self._some_left.set()
        return taken, seconds

    def keep(self, _entry: Entry) -> None:
        """The reader counts an entry as unfinished from the moment that it is fetched."""

    def finish(self, entry: Entry) -> None:
        self._reader.ack(entry.position)

    def put_back(self, entry: Entry, progress: Progress | None, seconds: float) -> None:
        self._waiting.append(_Waiting(self._clock() + seconds, structs.replace(entry, progress=progress)))
        self._waiting_bytes += len(entry.record)

    async def park(self, entry: Entry, reason: str) -> None:
        await self._parked.add(Parked(self._trigger.name, reason, self._clock(), entry.record))
        self.finish(entry)

    def is_ours(self, entry: Entry) -> bool:
        return self._reader.holds(entry.position)

    async def restart_attempts(self) -> None:
        """A new queue reads every unfinished event from the topic again, with no attempts counted."""

    async def keep_up(self) -> None:
        await self._reader.keep_up()

    async def close(self) -> None:
        await self._reader.close()
