"""One trigger's queue on Kafka: the events that are in flight or waiting.

A waiting event is an offset. The records of the latest ones stay in a small cache, and any other is fetched
again when it is due or scanned.
"""

import heapq
import itertools
import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterator

from gateway.plan.model import TriggerPlan
from gateway.stores.kafka.fetcher import Fetcher, QueueServices
from gateway.stores.kafka.group import Group, Partition
from gateway.stores.kafka.waiting import WaitingRow
from gateway.stores.records import Parked
from gateway.stores.store import FIRST_POSITION, UNTRIED, Entry, OnWaiting, Progress, count_that_fits

_OBJECT_BYTES_OF_A_CACHED_RECORD = 200
_OFFSETS_CACHED_AHEAD_FOR_EACH_FETCHED = 15

_Rows = list[tuple[WaitingRow, Partition]]


class _RecordCache:
    """The records of the waiting events that were requeued or fetched last, by position."""

    def __init__(self) -> None:
        self.records: OrderedDict[int, bytes] = OrderedDict()
        self._size = 0

    def add(self, position: int, record: bytes, limit: int) -> None:
        self.discard(position)
        if (size := len(record) + _OBJECT_BYTES_OF_A_CACHED_RECORD) <= limit:
            self.records[position] = record
            self._size += size
        while self._size > limit:
            self.discard(next(iter(self.records)))

    def discard(self, position: int) -> None:
        if (record := self.records.pop(position, None)) is not None:
            self._size -= len(record) + _OBJECT_BYTES_OF_A_CACHED_RECORD


class KafkaQueue:
    """A trigger's unfinished events in the partitions that this instance has. Its `Fetcher` adds new ones."""

    def __init__(
        self, trigger: TriggerPlan, group: Group, services: QueueServices, on_waiting: OnWaiting
    ) -> None:
        self._trigger = trigger
        self._group = group
        self._services = services
        self._on_waiting = on_waiting
        self._cache = _RecordCache()
        self._is_failing = False
        """Whether the attempt that ended last has failed."""
        fetcher = Fetcher(trigger, group, services, lambda: self._is_failing, self._on_rebalance)
        self.open, self.fetched, self.passed = fetcher.running, fetcher.fetched, fetcher.passed

    def covers(self, _entry: Entry) -> bool:
        """The trigger is given only what its own group has fetched."""
        return True

    async def take(self, count: int, size: int) -> tuple[list[Entry], float]:
        now = self._services.clock.steady()
        rows, _ = _first_that_fit(self._due_rows(now), count, size)
        entries = await self._entries_of(rows)
        for entry in entries:
            self.mark_in_flight(entry)
        dues = (block.due for each in self._group.assignment.values() for block in each.waiting.blocks)
        return entries, max(min(dues, default=math.inf) - self._services.clock.steady(), 0)

    async def scan(self, start: int, count: int, size: int) -> tuple[list[Entry], bool]:
        while True:
            of_each_partition = [
                zip(each.waiting.rows_from(start), itertools.repeat(each))
                for each in self._group.assignment.values()
            ]
            rows, are_all = _first_that_fit(heapq.merge(*of_each_partition), count, size)
            if (entries := await self._entries_of(rows)) or are_all:
                return entries, are_all

    def mark_in_flight(self, entry: Entry) -> None:
        partition = self._group.assignment.get(entry.partition)
        if partition and (place := partition.pop(entry.position)):
            partition.in_flight[entry.position] = place
            self._cache.discard(entry.position)

    def finish(self, entry: Entry) -> None:
        self._is_failing = False
        self._cache.discard(entry.position)
        if partition := self._group.assignment.get(entry.partition):
            partition.pop(entry.position)

    def requeue(self, entry: Entry, progress: Progress | None, seconds: float) -> None:
        partition = self._group.assignment.get(entry.partition)
        if partition and (place := partition.pop(entry.position)):
            is_overflow = seconds <= 0 and progress in (None, UNTRIED)
            self._is_failing |= not is_overflow
            due, size = self._services.clock.steady() + seconds, len(entry.record)
            partition.waiting.add(
                WaitingRow(entry.position, place.offset, due, place.stored_at, size, is_overflow, progress)
            )
            self._cache.add(entry.position, entry.record, self._services.cache_bytes)

    async def park(self, entry: Entry, reason: str) -> None:
        services = self._services
        await services.parked.add(
            Parked(self._trigger.stored_name, reason, services.clock.wall(), entry.record)
        )
        self.finish(entry)

    def is_ours(self, entry: Entry) -> bool:
        partition = self._group.assignment.get(entry.partition)
        return partition is not None and entry.position in partition.in_flight

    async def restart_attempts(self) -> None:
        """A new queue reads every unfinished event from the topic again, with no attempts counted."""

    def _due_rows(self, now: float) -> Iterator[tuple[WaitingRow, Partition]]:
        """Yield the due rows block by block, so that their records lie close together in the topic."""
        partitions = self._group.assignment.values()
        blocks = [(block, each) for each in partitions for block in each.waiting.blocks if block.due <= now]
        for block, partition in sorted(blocks, key=lambda pair: pair[0].due):
            yield from zip(block.due_rows(now), itertools.repeat(partition))

    async def _entries_of(self, rows: _Rows) -> list[Entry]:
        """Join rows with their records, but for those that are lost, or that a rebalance takes meanwhile."""
        records: dict[int, bytes] = {}
        missing: dict[Partition, list[WaitingRow]] = defaultdict(list)
        for row, partition in rows:
            if (record := self._cache.records.get(row.position)) is None:
                missing[partition].append(row)
            else:
                records[row.position] = record
        for partition, its_rows in missing.items():
            records |= await self._fetch_again(partition, its_rows)
        now = self._services.clock.steady()
        return [
            Entry(
                row.position,
                records[row.position],
                row.stored_at,
                due_in=max(row.due - now, 0),
                progress=row.progress,
                partition=partition.number,
            )
            for row, partition in rows
            if row.position in records and self._is_assigned(partition)
        ]

    async def _fetch_again(self, partition: Partition, rows: list[WaitingRow]) -> dict[int, bytes]:
        """Return the rows' records by position. Forget those that Kafka has removed, and count them."""
        following = self._rows_following(partition, rows)
        found = await self._services.browser.records_at(
            partition.number, {row.offset for row in (*rows, *following)}
        )
        for row in following:
            if row.offset in found:
                self._cache.add(row.position, found[row.offset], self._services.cache_bytes)
        lost = [row for row in rows if row.offset not in found]
        if lost and self._is_assigned(partition):
            for row in lost:
                partition.pop(row.position)
            self._services.on_loss(
                len(lost),
                f"Kafka removed records of partition {partition.number} that waited for {self._group.name}",
            )
        return {row.position: found[row.offset] for row in rows if row.offset in found}

    def _rows_following(self, partition: Partition, rows: list[WaitingRow]) -> list[WaitingRow]:
        """Return the close successors of these rows, so that a long run needs no fetch for each page."""
        last = max(rows)
        end = last.offset + len(rows) * _OFFSETS_CACHED_AHEAD_FOR_EACH_FETCHED
        room = self._services.cache_bytes // 2
        following = []
        for row in partition.waiting.rows_from(last.position + 1):
            room -= row.size + _OBJECT_BYTES_OF_A_CACHED_RECORD
            if row.offset > end or room < 0 or row.position in self._cache.records:
                break
            following.append(row)
        return following

    def _is_assigned(self, partition: Partition) -> bool:
        return self._group.assignment.get(partition.number) is partition

    def _on_rebalance(self) -> None:
        self._cache = _RecordCache()
        self._on_waiting(FIRST_POSITION)


def _first_that_fit(
    rows: Iterator[tuple[WaitingRow, Partition]], count: int, size: int
) -> tuple[_Rows, bool]:
    """Return the first rows within both limits, and whether they are all. Raises NextEntryTooLarge."""
    first = list(itertools.islice(rows, count + 1))
    fitting = count_that_fits((row.size for row, _ in first[:count]), size)
    return first[:fitting], fitting == len(first)
