"""The loop that fetches one trigger's new events: when it is in its group, and how fast it reads."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from time import monotonic

from gateway.bounds.clock import Clock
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
from gateway.stores.kafka.waiting import WaitingMemory
from gateway.stores.store import Entry, OnLoss
from gateway.values.quantities import MIB

_COMMIT_SECONDS = 0.2
_OTHER_POSITIONS_SECONDS = 0.5
_PAUSE_AFTER_SECONDS = 1
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 4
_LONGEST_CHECK_SECONDS_WHILE_PAUSED = 60

_MOST_CACHED_BYTES = 8 * MIB
_PLENTY_OF_EVENTS = 512
_LONGEST_HOLD_SECONDS_IF_ORDERED = 0.5
_MOST_WAITING_IN_AN_ORDERED_PARTITION = 1000
_MOST_BYTES_WAITING_IN_AN_ORDERED_PARTITION = 8 * MIB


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

    @property
    def cache_bytes(self) -> int:
        """The size of each trigger's cache of waiting events' records."""
        return min(self.buffer_bytes(), _MOST_CACHED_BYTES)


class Fetcher:
    """Keeps a member in a trigger's group, except while the trigger is paused or idle (*resting*).

    A member that meets an error is replaced, and the error is the group's problem until one can read again.
    """

    def __init__(
        self,
        trigger: TriggerPlan,
        group: Group,
        services: QueueServices,
        is_failing: Callable[[], bool],
        on_rebalance: Callable[[], None],
    ) -> None:
        """`is_failing` tells whether the trigger's last attempt failed."""
        self.fetched: deque[Entry] = deque()
        """The entries that the broker has yet to pass."""
        self._trigger = trigger
        self._group = group
        self._services = services
        self._is_failing = is_failing
        self._on_rebalance = on_rebalance
        self._member: GroupMember | None = None
        self._all_passed = asyncio.Event()
        self._had_few_at = monotonic()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Fetch for the length of the block, and then leave the group."""
        try:
            async with asyncio.TaskGroup() as tasks:
                consuming = tasks.create_task(self._consume(), name=f"consume for {self._group.name}")
                yield
                consuming.cancel()
        finally:
            await self._leave_the_group()

    def passed(self, entry: Entry) -> None:
        """Move past a fetched entry. One that was neither marked nor requeued is finished."""
        if self.fetched and self.fetched[0].position == entry.position:
            self.fetched.popleft()
            if partition := self._group.assignment.get(entry.partition):
                partition.fetched.pop(entry.position, None)
            if not self.fetched:
                self._all_passed.set()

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
        """Follow the group's offsets without joining it, until cancelled. Others may move them meanwhile.

        Commit only to record an edit of the filters, or a partition that went back.
        """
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
        member.fetch(min(self._services.cache_bytes // 4, BYTES_PER_TURN))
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
        if (
            events - self._trigger.max_concurrency < _PLENTY_OF_EVENTS
            and size < self._services.cache_bytes // 4
        ):
            self._had_few_at = now
            return True
        # Where order matters, those events may all be behind a slow one, and others must not wait for it.
        keeps_order = self._trigger.keeps_order
        return self._is_failing() or (
            keeps_order and now - self._had_few_at > _LONGEST_HOLD_SECONDS_IF_ORDERED
        )

    def _is_backed_up(self, partition: Partition) -> bool:
        """Whether so much waits in an ordered trigger's partition that reading on is of no use."""
        fullness = max(
            len(partition.waiting) / _MOST_WAITING_IN_AN_ORDERED_PARTITION,
            partition.waiting.record_bytes / _MOST_BYTES_WAITING_IN_AN_ORDERED_PARTITION,
        )
        # Each pause throws away what the client has read ahead.
        return self._trigger.ordered and fullness >= (0.5 if partition.is_paused else 1)
