"""Browsing: reading records at given offsets, outside any consumer group, so that nothing is committed."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException

from gateway.stores.errors import StoreUnavailable
from gateway.stores.kafka.client import TIMEOUT_SECONDS
from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.kafka.consumer import KafkaConsumer
from gateway.stores.kafka.errors import client_is_closed, translated
from gateway.stores.kafka.records import from_kafka

T = TypeVar("T")

# A jump waits for the fetch that is under way, and throws away what was read ahead.
_FETCH_WAIT_MS = 5
_READ_AHEAD_BYTES = 256 * 1024
_LONGEST_GAP_TO_READ_THROUGH = 200


class TopicBrowser:
    """Reads one topic, one call at a time, through a consumer that it opens on first use."""

    def __init__(
        self, config: KafkaConfig, topic: str, is_connected: asyncio.Event, read_ahead: int | None
    ) -> None:
        self._config = config
        self._topic = topic
        self._read_ahead = read_ahead or _READ_AHEAD_BYTES
        self._is_connected = is_connected
        self._consumer: KafkaConsumer | None = None
        self._in_use = asyncio.Lock()

    async def read(self, partition: int, start: int, end: int, use: Callable[[Iterator[Any]], T]) -> T:
        """Call `use`, on another thread, with the records from `start` up to `end`. Raises StoreError."""
        if start >= end:
            return use(iter(()))

        def browse(consumer: KafkaConsumer) -> T:
            with closing(_messages(consumer, partition, start, end)) as messages:  # type: ignore[type-var]
                return use(messages)

        return await self._on_thread(browse)

    async def records_at(self, partition: int, offsets: Collection[int]) -> dict[int, bytes]:
        """Return the records at these offsets, but for those that Kafka has removed. Raises StoreError."""
        return await self._on_thread(partial(_records_at, partition, offsets))

    async def close(self) -> None:
        """Close the consumer once nothing is reading from it. The next read makes a new one."""
        async with self._in_use:
            await self._close_consumer()

    async def _on_thread(self, browse: Callable[[KafkaConsumer], T]) -> T:
        async with self._in_use:
            if not self._is_connected.is_set():
                raise client_is_closed()
            consumer = self._consumer = self._consumer or await KafkaConsumer.open(
                self._config, self._topic, None, self._read_ahead, fetch_wait_ms=_FETCH_WAIT_MS
            )
            try:
                with translated("Read", self._topic):
                    return await consumer.on_thread(lambda: browse(consumer))
            except StoreUnavailable:
                # A consumer reports a denial only once.
                await self._close_consumer()
                raise

    async def _close_consumer(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            await consumer.close()


def _records_at(partition: int, offsets: Collection[int], consumer: KafkaConsumer) -> dict[int, bytes]:
    found = {}
    left = sorted(offsets, reverse=True)
    while left:
        with closing(_messages(consumer, partition, left[-1], left[0] + 1)) as messages:  # type: ignore[type-var]
            for message in messages:
                while left and left[-1] <= message.offset():
                    if left.pop() == message.offset():
                        found[message.offset()] = from_kafka(message)
                if left and left[-1] - message.offset() > _LONGEST_GAP_TO_READ_THROUGH:
                    break
            else:
                break
    return found


def _messages(consumer: KafkaConsumer, partition: int, start: int, end: int) -> Iterator[Any]:
    """Yield the records that the partition has from `start` up to `end`. Raises KafkaException."""
    consumer.client.assign([consumer.at(partition, start)])
    was_out_of_range = False
    heard_at = monotonic()
    try:
        while monotonic() - heard_at < TIMEOUT_SECONDS:
            if (message := consumer.client.poll(0.2)) is None:
                continue
            code = message.error() and message.error().code()
            if code == KafkaError._PARTITION_EOF:
                # A new leader may know its end only later, so the records that are missing are not gone.
                if message.offset() >= end or was_out_of_range:
                    return
            elif not code and not start <= message.offset() < end:
                return
            elif code == KafkaError._AUTO_OFFSET_RESET:
                # Retention has removed the first of the records, or the log was cut off before them.
                was_out_of_range = True
                consumer.client.assign([consumer.at(partition, OFFSET_BEGINNING)])
            elif code and code != KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise KafkaException(message.error())
            elif not code:
                heard_at = monotonic()
                yield message
                if message.offset() + 1 >= end:
                    return
    finally:
        consumer.client.unassign()
    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
