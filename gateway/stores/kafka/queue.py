"""One trigger's queue on Kafka: its unfinished events, and the loop that fetches new ones.

A waiting event is an offset. The records of the latest ones stay in a small cache, and any other is fetched
again when it is due or scanned.
"""

import asyncio
import heapq
import itertools
import math
from collections import OrderedDict, defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from time import monotonic

from gateway.bounds.clock import Clock
from gateway.http.server.limits import MIB
from gateway.plan.model import TriggerPlan
from gateway.stores.errors import StoreError
from gateway.stores.kafka.browser import TopicBrowser
from gateway.stores.kafka.cluster import KafkaCluster
from gateway.stores.kafka.consumer import BYTES_PER_TURN, IDLE_POLL_SECONDS
from gateway.stores.kafka.errors import translated
from gateway.stores.kafka.group import Group, Partition
from gateway.stores.kafka.member import GroupMember
from gateway.stores.kafka.offsets import OffsetsAccess
from gateway.stores.kafka.parked import KafkaParked
from gateway.stores.kafka.shared_consumer import SharedConsumer
from gateway.stores.kafka.waiting import WaitingMemory, WaitingRow
from gateway.stores.progress import UNTRIED, Progress
from gateway.stores.records import Parked
from gateway.stores.store import FIRST_POSITION, Entry, OnLoss, OnWaiting, count_that_fits

_COMMIT_SECONDS = 0.2
_OTHER_POSITIONS_SECONDS = 0.5
_PAUSE_AFTER_SECONDS = 1
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 4
_LONGEST_CHECK_SECONDS_WHILE_PAUSED = 60

_MOST_CACHED_BYTES = 8 * MIB
_OBJECT_BYTES_OF_A_CACHED_RECORD = 200
_OFFSETS_CACHED_AHEAD_FOR_EACH_FETCHED = 15
_PLENTY_OF_EVENTS = 512
_LONGEST_HOLD_SECONDS_IF_ORDERED = 0.5
_MOST_WAITING_IN_AN_ORDERED_PARTITION = 1000
_MOST_BYTES_WAITING_IN_AN_ORDERED_PARTITION = 8 * MIB

_Rows = list[tuple[WaitingRow, Partition]]


@dataclass(frozen=True, kw_only=True)
class QueueServices:
    """What all the queues of one store share."""

    cluster: KafkaCluster
    offsets: OffsetsAccess
    shared_consumer: SharedConsumer
    parked: KafkaParked
    browser: TopicBrowser
    """Fetches the records of waiting events."""
    waiting_memory: WaitingMemory
    buffer_bytes: Callable[[], int]
    """How much each trigger can always have, for each of its read-ahead, cache and waiting offsets."""
    positions: Iterator[int]
    """Numbers the entries as they are fetched."""
    on_fetched: Callable[[str], None]
    """Told the group of a trigger that has entries for the broker to read."""
    on_loss: OnLoss
    clock: Clock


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
    """While it is open, it keeps a member in the trigger's group, except when the trigger may rest.

    A member that meets an error is replaced, and the error is the group's problem until one can read again.
    """

    def __init__(
        self, trigger: TriggerPlan, group: Group, services: QueueServices, on_waiting: OnWaiting
    ) -> None:
        self.fetched: deque[Entry] = deque()
        """The entries that the broker has yet to pass."""
        self._trigger = trigger
        self._group = group
        self._services = services
        self._on_waiting = on_waiting
        self._member: GroupMember | None = None
        self._cache = _RecordCache()
        self._all_passed = asyncio.Event()
        self._is_failing = False
        """Whether the attempt that ended last has failed."""
        self._had_few_at = monotonic()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            async with asyncio.TaskGroup() as tasks:
                consuming = tasks.create_task(self._consume(), name=f"consume for {self._group.name}")
                yield
                consuming.cancel()
        finally:
            await self._leave_the_group()

    def covers(self, _entry: Entry) -> bool:
        """The trigger is given only what its own group has fetched."""
        return True

    def passed(self, entry: Entry) -> None:
        """Move past a fetched entry. One that was neither marked nor requeued is finished."""
        if self.fetched and self.fetched[0].position == entry.position:
            self.fetched.popleft()
            if partition := self._group.assignment.get(entry.partition):
                partition.fetched.pop(entry.position, None)
            if not self.fetched:
                self._all_passed.set()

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
            self._cache.add(entry.position, entry.record, self._cache_bytes)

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

    @property
    def _cache_bytes(self) -> int:
        return min(self._services.buffer_bytes(), _MOST_CACHED_BYTES)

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
                self._cache.add(row.position, found[row.offset], self._cache_bytes)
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
        room = self._cache_bytes // 2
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

    async def _consume(self) -> None:
        await self._group.has_offsets.wait()
        self._group.is_paused = not self._trigger.ready
        if self._group.is_paused:
            await self._follow_while_paused()
        retry_seconds = _FIRST_RETRY_SECONDS
        while True:
            await self._rest_if_quiet()
            await self._services.shared_consumer.wait_for_a_turn(self._group.watch)
            try:
                await self._consume_as_a_member()
            except StoreError as error:
                retry_seconds = retry_seconds if self._group.problem else _FIRST_RETRY_SECONDS
                self._group.problem = str(error)
            await self._leave_the_group()
            if self._group.problem:
                await asyncio.sleep(retry_seconds)
                retry_seconds = min(retry_seconds * 2, _LONGEST_RETRY_SECONDS)

    async def _leave_the_group(self) -> None:
        member, self._member = self._member, None
        self._services.waiting_memory.release(self)
        self._group.is_out_of_memory = False
        if member:
            await member.leave()

    async def _follow_while_paused(self) -> None:
        """Never join the group, so that its offsets stay. Another replica or an operator may move them."""
        group, seconds = self._group, 1
        group.problem = None
        while group.edits.needs_ends:  # noqa: ASYNC110
            await asyncio.sleep(IDLE_POLL_SECONDS)
        should_wait = not group.with_new_filters(group.stored)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds if should_wait else 0):
                    await group.has_gone_back.wait()
            group.has_gone_back.clear()
            # Kafka refuses the commit while another replica is in the group.
            with suppress(StoreError):
                async with self._services.offsets.of(group.name) as offsets:
                    group.learn(stored := await offsets.read(group.partitions))
                    rewind_to, moved = dict(group.rewind_to), group.rewound(stored)
                    if not group.edits.needs_ends:
                        moved |= group.with_new_filters(stored | moved)
                    if moved:
                        await offsets.commit(moved)
                        group.learn(moved)
                    if group.rewind_to == rewind_to:
                        group.rewind_to = {}
            should_wait, seconds = True, min(seconds * 4, _LONGEST_CHECK_SECONDS_WHILE_PAUSED)

    async def _rest_if_quiet(self) -> None:
        group = self._group
        if group.may_rest:
            group.is_resting = True
            try:
                await self._services.shared_consumer.rest(group.watch)
            finally:
                group.is_resting = False

    async def _consume_as_a_member(self) -> None:
        """Return when the trigger may rest, or needs a new member. Raises StoreError."""
        group, services, cluster = self._group, self._services, self._services.cluster
        await cluster.is_connected.wait()
        member = GroupMember(group, self.fetched, services.positions, self._on_rebalance)
        with translated("Read", cluster.config.topic, group.name):
            await member.open(cluster.config, services.buffer_bytes())
            self._member = member
            committed_at = asked_at = wanted_at = monotonic()
            while cluster.is_connected.is_set():
                await member.start_new_partitions()
                member.rewind()
                now = monotonic()
                if member.needs_replacing or (member.is_idle and group.may_rest):
                    return
                if not self.fetched and self._wants_more(now):
                    wanted_at = now
                    self._fetch(member, self._is_backed_up)
                elif now - wanted_at > _PAUSE_AFTER_SECONDS:
                    # Paused, the member can go on polling, and so stays in its group through any wait.
                    self._fetch(member, lambda _: True)
                if now - committed_at > _COMMIT_SECONDS:
                    member.commit()
                    committed_at = now
                if now - asked_at > _OTHER_POSITIONS_SECONDS:
                    await member.learn_the_other_positions()
                    asked_at = monotonic()
                with suppress(TimeoutError):
                    async with asyncio.timeout(IDLE_POLL_SECONDS):
                        await self._all_passed.wait()
                self._all_passed.clear()

    def _fetch(self, member: GroupMember, should_pause: Callable[[Partition], bool]) -> None:
        member.pause_only(should_pause)
        member.fetch(min(self._cache_bytes // 4, BYTES_PER_TURN))
        if self.fetched:
            self._services.on_fetched(self._group.name)

    def _wants_more(self, now: float) -> bool:
        """Whether to fetch new events, which is of no use while the trigger has plenty to get on with."""
        partitions = self._group.assignment.values()
        memory = sum(each.waiting.memory for each in partitions)
        may_grow = self._services.waiting_memory.may_grow(self, memory)
        self._group.is_out_of_memory = not may_grow and memory >= self._services.buffer_bytes()
        if self._group.is_out_of_memory:
            return False
        events = sum(len(each.in_flight) + each.waiting.overflow for each in partitions)
        size = sum(each.waiting.overflow_bytes for each in partitions)
        if events - self._trigger.max_concurrency < _PLENTY_OF_EVENTS and size < self._cache_bytes // 4:
            self._had_few_at = now
            return True
        # Where order matters, those events may all be behind a slow one, and others must not wait for it.
        keeps_order = self._trigger.keeps_order
        return self._is_failing or (keeps_order and now - self._had_few_at > _LONGEST_HOLD_SECONDS_IF_ORDERED)

    def _is_backed_up(self, partition: Partition) -> bool:
        """Whether so much waits in an ordered trigger's partition that reading on is of no use."""
        fullness = max(
            len(partition.waiting) / _MOST_WAITING_IN_AN_ORDERED_PARTITION,
            partition.waiting.record_bytes / _MOST_BYTES_WAITING_IN_AN_ORDERED_PARTITION,
        )
        # Each pause throws away what the client has read ahead.
        return self._trigger.ordered and fullness >= (0.5 if partition.is_paused else 1)


def _first_that_fit(
    rows: Iterator[tuple[WaitingRow, Partition]], count: int, size: int
) -> tuple[_Rows, bool]:
    """Return the first rows within both limits, and whether they are all. Raises NextEntryTooLarge."""
    first = list(itertools.islice(rows, count + 1))
    fitting = count_that_fits((row.size for row, _ in first[:count]), size)
    return first[:fitting], fitting == len(first)
