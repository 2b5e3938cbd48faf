"""Reads the topic once for all quiet triggers, so that they need no consumers of their own.

A trigger *rests* when it has closed its consumer, and *wakes* when it opens one again. Resting saves threads:
a librdkafka consumer serves one group, and has three threads plus one for each of Kafka's brokers. So where a
topic has many triggers, one that has had no event for a while rests. One shared consumer tries each new
record on every trigger's filters, and wakes the triggers that it matches.

It delivers and commits nothing. A woken trigger joins its group, starts at the group's offsets, and skips
those that are *ruled out*, which the shared consumer has found not to match. It also wakes every few minutes,
to move the group's offsets on.
"""

import asyncio
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from gateway.events.filters.dialects import FilterData
from gateway.events.filters.index import FilterIndex
from gateway.events.filters.inspection import ErrorKind, gravest
from gateway.stores import records
from gateway.stores.errors import StoreError
from gateway.stores.kafka.cluster import KafkaCluster
from gateway.stores.kafka.consumer import (
    BYTES_PER_TURN,
    IDLE_POLL_SECONDS,
    POLLS_PER_TURN,
    UNREADABLE_DATA,
    KafkaConsumer,
)
from gateway.stores.kafka.errors import translated
from gateway.stores.kafka.position import Offsets, Position
from gateway.stores.kafka.records import from_kafka

_MOST_TRIGGERS_WITHOUT_IT = 16
_QUIET_SECONDS = 60
_LONGEST_REST_SECONDS = 300
# Triggers that wake with no new event to deliver, as after a restart, take turns at this pace.
_SECONDS_BETWEEN_WAKES = 0.1
_RETRY_SECONDS = 3


class _LostItsPlace(Exception):
    """The next record of a partition is gone, or cannot be read."""


class Watch:
    """Tracks the offsets that cannot match a trigger, so that its idle consumer can be closed."""

    def __init__(self, position: Offsets) -> None:
        """`position` is the shared consumer's own, which moves on. It is empty while that is off."""
        self.is_woken = asyncio.Event()
        self.has_new_match = False
        self.skippable: dict[int, range] = {}
        """By partition, the offsets that passed while the trigger rested. It wants none of them."""
        self._position = position
        self._no_match_from = dict(position)
        self._matched_at = -math.inf

    def ruled_out_lately(self, partition: int) -> range:
        """Return the offsets that have passed since the last match or the last wake. None of them matches."""
        end = self._position.get(partition, 0)
        return range(self._no_match_from.get(partition, end), end)

    def ruled_out_in(self, partition: int) -> list[range]:
        """Return all offsets that are known not to match, in order and with no overlap."""
        return [self.skippable.get(partition, range(0)), self.ruled_out_lately(partition)]

    def may_rest(self, positions: Mapping[int, Position]) -> bool:
        """Whether the group has finished all that may match, and nothing has matched for a while."""
        return (
            bool(self._position)
            and monotonic() - self._matched_at > _QUIET_SECONDS
            and all(
                positions.get(partition, Position.at(0)).offset >= offset
                for partition, offset in self._no_match_from.items()
            )
        )

    def begin_rest(self) -> None:
        self.is_woken.clear()
        self.has_new_match = False

    def wake(self) -> None:
        """Have the trigger open its consumer. It can rest again only when its offsets have caught up."""
        if not self.is_woken.is_set():
            self.skippable |= {each: self.ruled_out_lately(each) for each in self._position}
            self._no_match_from = dict(self._position)
            self.is_woken.set()

    def matched(self, partition: int, offset: int) -> None:
        """Note a record for the trigger. The shared consumer must not have passed it yet."""
        self.wake()
        self.has_new_match = True
        self._matched_at = monotonic()
        self._no_match_from[partition] = max(offset + 1, self._no_match_from.get(partition, 0))

    def start_over(self, ends: Offsets) -> None:
        """Forget what was seen, because the filters or the shared consumer's position have changed.

        Nothing before `ends` will be ruled out, since the trigger must park what an earlier filter matched.
        """
        self._no_match_from = {each: max(at, ends.get(each, 0)) for each, at in self._position.items()}
        self.skippable.clear()
        self.is_woken.set()


class SharedConsumer:
    """A consumer in no group, which keeps each trigger's `Watch` up to date. It is off for few triggers."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self.position: dict[int, int] = {}
        """By partition, the next offset to read. Empty while it is off."""
        self.problem: str | None = None
        """Why it cannot read, and so why no resting trigger can."""
        self._cluster = cluster
        self._watches: Mapping[Watch, Sequence[FilterData]] = {}
        self._index: FilterIndex[Watch] = FilterIndex(())
        self._task: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._next_turn_at = 0.0

    def update(self, ends: Offsets) -> None:
        """Start if there are many triggers, or stop if there are few.

        If it has lost its place or the partitions have changed, it starts again at `ends`.
        """
        wanted = ends if len(self._watches) > _MOST_TRIGGERS_WITHOUT_IT else {}
        if wanted.keys() != self.position.keys() or (self._task and self._task.done()):
            self._restart_at(wanted)

    def stop(self) -> None:
        """Wake every trigger. The next `update` starts it again."""
        self._restart_at({})

    def _restart_at(self, position: Offsets) -> None:
        if self._task:
            self._task.cancel()
        self._task = asyncio.create_task(self._run(), name="read for resting triggers") if position else None
        if self._task:
            self._tasks.add(self._task)
            self._task.add_done_callback(self._tasks.discard)
        self.problem = None
        self.position.clear()
        self.position.update(position)
        for watch in self._watches:
            watch.start_over(position)

    def new_watch(self) -> Watch:
        return Watch(self.position)

    def set_watches(self, wanted: Mapping[Watch, Sequence[FilterData]]) -> None:
        """Keep these watches, each with its filters, and no others."""
        if wanted == self._watches:
            return
        for watch, filters in wanted.items():
            # After an edit, nothing stays ruled out: another replica may have had the new filter earlier.
            if self._watches.get(watch) != filters:
                watch.start_over(self.position)
        self._watches = wanted
        self._index = FilterIndex(wanted.items())

    async def rest(self, watch: Watch) -> None:
        """Wait, for a trigger with no consumer, until it has an event or its offsets should be moved on."""
        watch.begin_rest()
        while not watch.is_woken.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_REST_SECONDS):
                    await watch.is_woken.wait()
            # During an outage, every trigger would wake and then keep its consumer.
            if self._cluster.is_up:
                watch.wake()

    async def wait_for_a_turn(self, watch: Watch) -> None:
        """Keep many triggers from making their consumers at once. One with a new event does not wait."""
        if self.position and not watch.has_new_match:
            turn_at = self._next_turn_at = max(self._next_turn_at + _SECONDS_BETWEEN_WAKES, monotonic())
            while monotonic() < turn_at and not watch.has_new_match:  # noqa: ASYNC110
                await asyncio.sleep(_SECONDS_BETWEEN_WAKES)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(self) -> None:
        while True:
            await self._cluster.is_connected.wait()
            try:
                await self._read()
            except _LostItsPlace:
                return
            except StoreError as error:
                self.problem = str(error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _read(self) -> None:
        config = self._cluster.config
        consumer = await KafkaConsumer.open(config, config.topic, None)
        try:
            with translated("Read", config.topic):
                consumer.client.assign([consumer.at(*each) for each in self.position.items()])
                while self._cluster.is_connected.is_set():
                    has_more = self._filter_a_few(consumer)
                    await asyncio.sleep(0 if has_more else IDLE_POLL_SECONDS)
        finally:
            await consumer.close()

    def _filter_a_few(self, consumer: KafkaConsumer) -> bool:
        """Try the next records on the filters, and return whether more may be waiting."""
        room = BYTES_PER_TURN
        for _ in range(POLLS_PER_TURN):
            if (message := consumer.client.poll(0)) is None:
                return False
            if message.error():
                self._on_error(message)
                continue
            record = from_kafka(message)
            for watch in self._matching(record):
                watch.matched(message.partition(), message.offset())
            self._pass_to(message.partition(), message.offset() + 1)
            if (room := room - len(record)) <= 0:
                break
        return True

    def _matching(self, record: bytes) -> Iterable[Watch]:
        """Return the triggers that must read the record, to deliver it or to record a filter's error."""
        try:
            matching, errors = self._index.try_on(records.unpack(record)[0])
        except Exception:
            # Each trigger meets the same fault when it reads the record, and parks it with the reason.
            return self._watches
        # Events that lack an attribute are everyday traffic, and would let no CESQL trigger rest.
        return matching + [
            watch for watch, met in errors.items() if gravest(met).kind is not ErrorKind.MISSING_ATTRIBUTE
        ]

    def _on_error(self, message: Any) -> None:
        code = message.error().code()
        if code == KafkaError._PARTITION_EOF:
            self._pass_to(message.partition(), message.offset())
        elif code in (KafkaError._AUTO_OFFSET_RESET, *UNREADABLE_DATA):
            raise _LostItsPlace
        elif code != KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise KafkaException(message.error())

    def _pass_to(self, partition: int, offset: int) -> None:
        self.position[partition] = offset
        self.problem = None
