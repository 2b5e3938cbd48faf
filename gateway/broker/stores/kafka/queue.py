"""One trigger's queue on Kafka.

Kafka keeps only an offset for a group, so the events that wait for a retry stay in memory, and hold that
offset back. When they fill their room, the trigger reads no further, and its backlog stays in the topic.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from msgspec import structs

from gateway.broker.stores.kafka.group import Group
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
        group: Group,
        reader: KafkaReader,
        parked: KafkaParked,
        buffer_bytes: Callable[[], int],
        clock: Callable[[], float],
    ) -> None:
        self._trigger = trigger
        self._group = group
        self._reader = reader
        self._parked = parked
        self._buffer_bytes = buffer_bytes
        self._clock = clock
        self._waiting: dict[int, _Waiting] = {}
        self._waiting_bytes = 0
        self._wanted: set[int] = set()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            async with asyncio.TaskGroup() as tasks:
                reading = tasks.create_task(self._reader.keep_up(), name=f"read {self._group.name}")
                yield
                reading.cancel()
        finally:
            await self._reader.close()

    def fetched(self) -> list[Entry]:
        """Return the entries that the broker has yet to pass, if more may wait."""
        is_full = len(self._waiting) >= _MOST_WAITING or self._waiting_bytes >= self._buffer_bytes()
        return [] if is_full else list(self._reader.fetched)

    def passed(self, entry: Entry) -> None:
        fetched = self._reader.fetched
        if fetched and fetched[0].position == entry.position:
            fetched.popleft()
            if entry.position not in self._wanted:
                self.finish(entry)
            if not fetched:
                self._reader.wants_entries.set()

    def covers(self, entry: Entry) -> bool:
        return entry.group == self._group.name

    async def take(self, count: int, size: int) -> tuple[list[Entry], float]:
        waiting = sorted(self._still_waiting(), key=lambda each: each.due)
        taken = self._first([each for each in waiting if each.due <= self._clock()], count, size)
        rest = waiting[len(taken) :]
        return taken, max(rest[0].due - self._clock(), 0) if rest else math.inf

    async def scan(self, start: int, count: int, size: int) -> tuple[list[Entry], bool]:
        waiting = [each for each in self._still_waiting() if each.entry.position >= start]
        found = self._first(sorted(waiting, key=lambda each: each.entry.position), count, size)
        return found, len(found) == len(waiting)

    def mark_in_flight(self, entry: Entry) -> None:
        self._wanted.add(entry.position)
        if was := self._waiting.pop(entry.position, None):
            self._waiting_bytes -= len(was.entry.record)

    def finish(self, entry: Entry) -> None:
        self.mark_in_flight(entry)
        self._wanted.remove(entry.position)
        if partition := self._group.assignment.get(entry.partition):
            partition.unfinished.pop(entry.position, None)

    def requeue(self, entry: Entry, progress: Progress | None, seconds: float) -> None:
        self.mark_in_flight(entry)
        waiting = _Waiting(self._clock() + seconds, structs.replace(entry, progress=progress))
        self._waiting[entry.position] = waiting
        self._waiting_bytes += len(entry.record)

    async def park(self, entry: Entry, reason: str) -> None:
        await self._parked.add(Parked(self._trigger.name, reason, self._clock(), entry.record))
        self.finish(entry)

    def is_ours(self, entry: Entry) -> bool:
        partition = self._group.assignment.get(entry.partition)
        return partition is not None and entry.position in partition.unfinished

    async def restart_attempts(self) -> None:
        """A new queue reads every unfinished event from the topic again, with no attempts counted."""

    def _still_waiting(self) -> list[_Waiting]:
        for each in [each for each in self._waiting.values() if not self.is_ours(each.entry)]:
            self.finish(each.entry)
        return list(self._waiting.values())

    def _first(self, waiting: list[_Waiting], count: int, size: int) -> list[Entry]:
        entries: list[Entry] = []
        for due, entry in waiting[:count]:
            if (size := size - len(entry.record)) < 0:
                if not entries:
                    raise NextEntryTooLarge(len(entry.record))
                break
            entries.append(structs.replace(entry, due_in=max(due - self._clock(), 0)))
        return entries
