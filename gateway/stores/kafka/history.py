"""Reads the topic by time. Each step reads a window of every partition, and merges them by their times.

A page's `next` lists the offsets that are left, as `PARTITION-START-END` with dots between the partitions.
"""

import heapq
import math
from collections.abc import Collection, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from gateway.bounds.clock import Clock
from gateway.stores.kafka.admin import Topic
from gateway.stores.kafka.cluster import KafkaCluster
from gateway.stores.kafka.records import from_kafka, may_contain, stored_at
from gateway.stores.store import (
    HISTORY_PAGE_BYTES,
    HISTORY_PAGE_EVENTS,
    MALFORMED_NEXT,
    HistoryPage,
    HistoryQuery,
    Stored,
    number_in,
)

# A search keeps few of the records that it reads, so its windows can be larger by this factor.
_SEARCH_FACTOR = 16
# Each producer may stamp its records by its own clock, so a range of time goes on past its first late record.
_RECORDS_READ_PAST_THE_END = 1000
_STEPS_IN_THE_RETENTION = 100
_LAST_OFFSET = 2**63 - 1
_READ_AHEAD_BYTES = 2 * 1024 * 1024


class _Found(NamedTuple):
    time: float
    partition: int
    offset: int
    record: bytes | None
    """None marks the end of a window that has more of its partition behind it."""


class _Window(NamedTuple):
    offsets: range
    """Those that were read."""
    found: list[_Found]
    first_time: float | None
    last_time: float | None

    def within(self, left: range) -> "_Window":
        offsets = range(max(self.offsets.start, left.start), min(self.offsets.stop, left.stop))
        return self._replace(offsets=offsets, found=[each for each in self.found if each.offset in left])


class KafkaHistory:
    def __init__(self, cluster: KafkaCluster, clock: Clock) -> None:
        self._cluster = cluster
        self._clock = clock
        self._browser = cluster.new_browser(cluster.config.topic, _READ_AHEAD_BYTES)
        self._last_step: tuple[HistoryQuery, str, dict[int, _Window]] | None = None
        """A query, its `next`, and the windows that were read but not used up. They save a second read."""

    async def page(self, query: HistoryQuery, after: str | None) -> HistoryPage:
        """Take one step of `Store.history`. Raises StoreError, or ValueError for a bad `after`."""
        topic = await self._cluster.find_topic()
        left = await self._offsets_for(topic, query) if after is None else _parse(after, topic.partitions)
        last_step, self._last_step = self._last_step, None
        unused = last_step[2] if last_step and last_step[:2] == (query, after) else {}
        windows = {
            partition: unused.get(partition) or await self._window(query, partition, offsets, len(left))
            for partition, offsets in left.items()
        }
        events, stopped_at, left = _merge(query, windows, left)
        if not left:
            return query.last_page(events, self._clock.wall())
        text = ".".join(f"{partition}-{each.start}-{each.stop}" for partition, each in left.items())
        rests = {partition: windows[partition].within(offsets) for partition, offsets in left.items()}
        self._last_step = query, text, {partition: rest for partition, rest in rests.items() if rest.found}
        return query.page(events, text, stopped_at)

    async def begins(self, retention: float | None) -> float | None:
        """Return the time from which no partition has been trimmed.

        `retention` has the topic's seconds, if age is known to be all that removes a record.
        """
        topic, admin = await self._cluster.find_topic(), self._cluster.admin
        starts, ends = await admin.starts(topic), await admin.ends(topic)
        times = {each: await self._time_at(each, start, ends[each]) for each, start in starts.items()}
        if (oldest := min(filter(None, times.values()), default=None)) is None:
            return None
        trimmed = [time for partition, time in times.items() if starts[partition] > 0]
        if retention is None:
            return max([oldest, *filter(None, trimmed)])
        # A quiet partition's first record can be far younger than the last one that was removed.
        # It moves in steps, or a replay would take every moment that passes for a loss.
        step = max(retention / _STEPS_IN_THE_RETENTION, 1)
        expired = math.ceil((self._clock.wall() - retention) / step) * step
        return max([oldest, *(min(time or expired, expired) for time in trimmed)])

    async def _offsets_for(self, topic: Topic, query: HistoryQuery) -> dict[int, range]:
        """Return, by partition, offsets that include all of the query's range of time."""
        admin = self._cluster.admin
        starts, ends = await admin.starts(topic), await admin.ends(topic)
        firsts = await admin.first_since(topic, query.since) if query.since > 0 else starts
        lates = await admin.first_since(topic, query.until) if query.until < math.inf else {}
        offsets = {}
        for partition, end in sorted(ends.items()):
            # A server with no index by time says that no record is late enough.
            if partition not in firsts and not await self._is_from(query.since, partition, end - 1):
                continue
            stop = lates.get(partition, end) + _RECORDS_READ_PAST_THE_END
            if stop >= end or not await self._is_from(query.until, partition, stop):
                stop = end
            if (start := firsts.get(partition, starts[partition])) < stop:
                offsets[partition] = range(start, stop)
        return offsets

    async def _is_from(self, time: float, partition: int, offset: int) -> bool:
        """Whether the record at this offset is from this time or later."""
        found = await self._time_at(partition, max(offset, 0), offset + 1)
        return found is not None and found >= time

    async def _time_at(self, partition: int, start: int, end: int) -> float | None:
        return await self._browser.read(
            partition, start, end, lambda found: next(map(stored_at, found), None)
        )

    async def _window(self, query: HistoryQuery, partition: int, left: range, sharers: int) -> _Window:
        """Read one partition's share of a step, from the end of `left` at which the query goes on."""
        count = max(HISTORY_PAGE_EVENTS * (_SEARCH_FACTOR if query.containing else 2) // sharers, 1)
        while True:
            offsets = left[-count:] if query.newest_first else left[:count]
            read = partial(_read, query, offsets, HISTORY_PAGE_BYTES // sharers)
            window = await self._browser.read(partition, offsets.start, offsets.stop, read)
            if window.offsets == offsets or not query.newest_first:
                return window
            # Kafka reads only forwards, and the room ran out before the newest records.
            count = min(len(window.offsets), count // 2)


def _read(query: HistoryQuery, offsets: range, room: int, messages: Iterator[Any]) -> _Window:
    """Pick the records that the query selects, until they fill `room` or many times that has been read."""
    found = []
    first_time = time = None
    room_to_read = room * _SEARCH_FACTOR
    for message in messages:
        time = stored_at(message)
        first_time = time if first_time is None else first_time
        room_to_read -= len(message)
        if query.covers(time) and may_contain(message, query.containing):
            record = from_kafka(message)
            found.append(_Found(time, message.partition(), message.offset(), record))
            room -= len(record)
        if min(room, room_to_read) <= 0:
            return _Window(range(offsets.start, message.offset() + 1), found, first_time, time)
    return _Window(offsets, found, first_time, time)


def _merge(
    query: HistoryQuery, windows: dict[int, _Window], left: dict[int, range]
) -> tuple[list[Stored], float, dict[int, range]]:
    """Return the events that no unread one can precede, the time at which they stop, and what is left."""
    is_backwards = query.newest_first
    rows = []
    for partition, window in windows.items():
        row = window.found[::-1] if is_backwards else list(window.found)
        if window.offsets != left[partition]:
            time = window.first_time if is_backwards else window.last_time
            if time is None:
                time = query.until if is_backwards else query.since
            offset = window.offsets.start - 1 if is_backwards else window.offsets.stop
            row.append(_Found(time, partition, offset, None))
        rows.append(row)
    events: list[Stored] = []
    first_left: dict[int, _Found] = {}
    for each in heapq.merge(*rows, key=attrgetter("time"), reverse=is_backwards):
        if each.record is None or first_left or len(events) == HISTORY_PAGE_EVENTS:
            first_left.setdefault(each.partition, each)
        else:
            events.append(Stored(each.time, each.record))
    still_left = {
        partition: range(left[partition].start, each.offset + 1)
        if is_backwards
        else range(each.offset, left[partition].stop)
        for partition, each in sorted(first_left.items())
    }
    return events, next((each.time for each in first_left.values()), 0), still_left


def _parse(after: str, partitions: Collection[int]) -> dict[int, range]:
    left = {}
    for part in after.split("."):
        numbers = [number_in(each) for each in part.split("-")]
        if len(numbers) != 3 or numbers[0] not in partitions or not numbers[1] < numbers[2] <= _LAST_OFFSET:
            raise ValueError(MALFORMED_NEXT)
        left[numbers[0]] = range(*numbers[1:])
    return left
