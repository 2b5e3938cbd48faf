"""One trigger's consumer in a Kafka group. An offset is committed only up to the first unfinished event."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_STORED,
    Consumer,
    KafkaError,
    KafkaException,
    TopicPartition,
)

from gateway.broker.stores.errors import StoreError
from gateway.broker.stores.kafka.client import close_consumer, properties, translated
from gateway.broker.stores.kafka.config import KafkaConfig
from gateway.broker.stores.kafka.guard import NetworkGuard
from gateway.broker.stores.kafka.records import from_kafka
from gateway.broker.stores.store import Entry, OnLoss

_IDLE_POLL_SECONDS = 0.02
_COMMIT_SECONDS = 0.2
_PAUSE_AFTER_SECONDS = 1
_READ_AT_ONCE = 256
_BYTES_AT_ONCE = 1024 * 1024
_MOST_READ_AHEAD_BYTES = 4 * 1024 * 1024
_NEED_AN_OPERATOR = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._NOT_IMPLEMENTED,
)


@dataclass(eq=False)
class _Partition:
    """One assignment of it. A rebalance makes a new object, so a late acknowledgement changes nothing."""

    number: int
    unfinished: dict[int, float] = field(default_factory=dict)
    """By offset, in order, when each was stored."""
    next: int | None = None
    committed: int | None = None

    @property
    def first_unfinished(self) -> int | None:
        return next(iter(self.unfinished), self.next)


class KafkaReader:
    def __init__(
        self,
        config: KafkaConfig,
        group: str,
        guard: NetworkGuard,
        ready: Callable[[], Awaitable[object]],
        on_loss: OnLoss,
        buffer_bytes: Callable[[], int],
    ) -> None:
        """`ready` returns once the topic and the group's offsets exist, or raises StoreError."""
        self.problem: str | None = None
        """Why it cannot read, until it next can."""
        self._config = config
        self._guard = guard
        self._ready = ready
        self._on_loss = on_loss
        self._buffer_bytes = buffer_bytes
        self._group = group
        self._topic = config.topic
        self._consumer: Any = None
        self._partitions: dict[int, _Partition] = {}
        self._fetched: deque[Entry] = deque()
        self._has_entries, self._wants_entries = asyncio.Event(), asyncio.Event()
        self._paused = False

    @property
    def oldest(self) -> float | None:
        return min(
            (next(iter(p.unfinished.values())) for p in self._partitions.values() if p.unfinished),
            default=None,
        )

    @property
    def finished_beyond_commit(self) -> int:
        """An event in back-off holds the offset back, though those after it are done."""
        spans = (
            (p.next or 0) - (p.first_unfinished or 0) - len(p.unfinished) for p in self._partitions.values()
        )
        return sum(spans)

    async def wait(self) -> None:
        while not self._fetched:
            self._has_entries.clear()
            self._wants_entries.set()
            await self._has_entries.wait()

    def read(self, size: int) -> list[Entry]:
        """Hand out fetched entries. They are in memory already, so the last may go past `size`."""
        entries: list[Entry] = []
        while self._fetched and size > 0:
            entries.append(self._fetched.popleft())
            size -= len(entries[-1].record)
        return entries

    def ack(self, position: tuple[_Partition, int]) -> None:
        position[0].unfinished.pop(position[1], None)

    def holds(self, position: tuple[_Partition, int]) -> bool:
        return self._partitions.get(position[0].number) is position[0]

    async def keep_up(self) -> None:
        await self._join()
        committed = fetched = monotonic()
        while True:
            if self._guard.has_denied:
                await self._leave()
                await self._join()
            if not self._fetched:
                self._set_paused(False)
                fetched = monotonic()
            elif monotonic() - fetched > _PAUSE_AFTER_SECONDS:
                # Paused, it can go on polling, and so stays in its group through any back-off.
                self._set_paused(True)
            got_some = (self._paused or not self._fetched) and self._fetch()
            if monotonic() - committed > _COMMIT_SECONDS:
                self._commit(list(self._partitions.values()))
                committed = monotonic()
            self._wants_entries.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_POLL_SECONDS):
                    await (
                        self._wants_entries.wait() if got_some or self._fetched else asyncio.Event().wait()
                    )

    async def close(self) -> None:
        if self._consumer:
            # Leaving revokes every partition, which commits.
            await close_consumer(self._consumer)

    async def _leave(self) -> None:
        """Give up every partition and close the consumer. What was not committed is read again."""
        consumer = self._consumer
        self._on_lost(consumer, [])
        self._consumer = None
        await close_consumer(consumer)

    async def _join(self) -> None:
        while self._consumer is None:
            try:
                await self._ready()
                read_ahead = min(self._buffer_bytes(), _MOST_READ_AHEAD_BYTES)
                with translated():
                    self._consumer = Consumer(
                        properties(
                            self._config.client,
                            group_id=self._group,
                            enable_auto_commit=False,
                            # So that an offset out of range is told, rather than skipped in silence.
                            auto_offset_reset="error",
                            session_timeout_ms=10_000,
                            heartbeat_interval_ms=1000,
                            queued_max_messages_kbytes=read_ahead // 1024,
                            # Kafka still sends a first batch that is larger than these.
                            fetch_max_bytes=read_ahead,
                            message_max_bytes=min(read_ahead, 1_000_000),
                            check_crcs=True,
                            fetch_wait_max_ms=100,
                            fetch_queue_backoff_ms=20,
                            topic_metadata_refresh_interval_ms=30_000,
                        )
                        | {"on_commit": self._on_commit}
                    )
            except StoreError:
                await asyncio.sleep(1)
        self._consumer.subscribe(
            [self._topic], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
        )

    def _fetch(self) -> bool:
        room = min(self._buffer_bytes(), _BYTES_AT_ONCE)
        for _ in range(_READ_AT_ONCE):
            message = self._consumer.poll(0)
            if message is None:
                break
            if error := message.error():
                self._on_error(error, message.partition())
            elif partition := self._partitions.get(message.partition()):
                self.problem = None
                offset, record = message.offset(), from_kafka(message)
                if partition.next is None or offset >= partition.next:
                    partition.unfinished[offset], partition.next = message.timestamp()[1] / 1000, offset + 1
                    self._fetched.append(Entry((partition, offset), record, lane=partition.number))
                if (room := room - len(record)) <= 0:
                    break
        if self._fetched:
            self._has_entries.set()
        return bool(self._fetched)

    def _on_error(self, error: Any, number: int) -> None:
        """librdkafka recovers from other errors by itself."""
        if error.fatal() or error.code() in _NEED_AN_OPERATOR:
            self.problem = error.str()
        if error.code() == KafkaError._AUTO_OFFSET_RESET and number in self._partitions:
            # A partition that was added later has no offset yet, and has lost nothing.
            if "out of range" in error.str().lower():
                self._on_loss(
                    None, f"Kafka removed records of partition {number} before {self._group} read them"
                )
            self._partitions[number] = _Partition(number)
            self._consumer.assign(
                [
                    self._position(each, OFFSET_BEGINNING if each.number == number else each.next)
                    for each in self._partitions.values()
                ]
            )
            self._paused = False

    def _position(self, partition: _Partition, offset: int | None) -> Any:
        return TopicPartition(self._topic, partition.number, OFFSET_STORED if offset is None else offset)

    def _set_paused(self, paused: bool) -> None:
        if paused != self._paused:
            self._paused = paused
            with contextlib.suppress(KafkaException):
                (self._consumer.pause if paused else self._consumer.resume)(self._consumer.assignment())

    def _commit(self, partitions: list[_Partition]) -> None:
        moved = [each for each in partitions if each.first_unfinished not in (None, each.committed)]
        if moved:
            with contextlib.suppress(KafkaException):
                self._consumer.commit(offsets=[self._position(each, each.first_unfinished) for each in moved])
                for each in moved:
                    each.committed = each.first_unfinished

    def _on_commit(self, error: Any, _positions: Any) -> None:
        if error:
            for partition in list(self._partitions.values()):
                partition.committed = None

    def _on_assign(self, consumer: Any, positions: list[Any]) -> None:
        self._partitions = {each.partition: _Partition(each.partition) for each in positions}
        consumer.assign(positions)
        consumer.resume(positions)
        self._paused = False

    def _on_revoke(self, consumer: Any, positions: list[Any]) -> None:
        if consumer is self._consumer:
            self._commit(list(self._partitions.values()))
        self._on_lost(consumer, positions)

    def _on_lost(self, consumer: Any, _positions: list[Any]) -> None:
        # A consumer that was replaced may still be closing on its thread.
        if consumer is self._consumer:
            self._partitions = {}
            self._fetched.clear()
