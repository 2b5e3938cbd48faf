"""Reads records at given offsets, outside any consumer group."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import closing
from time import monotonic
from typing import Any, TypeVar

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException

from gateway.broker.stores.errors import StoreUnavailable
from gateway.broker.stores.kafka.client import TIMEOUT_SECONDS
from gateway.broker.stores.kafka.config import KafkaConfig
from gateway.broker.stores.kafka.consumer import KafkaConsumer
from gateway.broker.stores.kafka.errors import client_is_closed, translated

T = TypeVar("T")


class TopicBrowser:
    def __init__(self, config: KafkaConfig, topic: str, is_connected: asyncio.Event) -> None:
        self._config = config
        self._topic = topic
        self._is_connected = is_connected
        self._consumer: KafkaConsumer | None = None
        self._in_use = asyncio.Lock()

    async def read(self, partition: int, start: int, end: int, use: Callable[[Iterator[Any]], T]) -> T:
        """Call `use`, on another thread, with the records from `start` up to `end`. Raises StoreError."""
        if start >= end:
            return use(iter(()))
        async with self._in_use:
            if not self._is_connected.is_set():
                raise client_is_closed()
            consumer = self._consumer or await KafkaConsumer.open(self._config, self._topic, None)
            self._consumer = consumer

            def browse() -> T:
                with closing(_messages(consumer, partition, start, end)) as messages:  # type: ignore[type-var]
                    return use(messages)

            try:
                with translated("Read", self._topic):
                    return await consumer.on_thread(browse)
            except StoreUnavailable:
                # A consumer reports a denial only once.
                await self._close_consumer()
                raise

    async def close(self) -> None:
        """Close the consumer once nothing is reading from it. The next read makes a new one."""
        async with self._in_use:
            await self._close_consumer()

    async def _close_consumer(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            await consumer.close()


def _messages(consumer: KafkaConsumer, partition: int, start: int, end: int) -> Iterator[Any]:
    consumer.client.assign([consumer.at(partition, start)])
    heard_at = monotonic()
    try:
        while monotonic() - heard_at < TIMEOUT_SECONDS:
            if (message := consumer.client.poll(0.2)) is None:
                continue
            code = message.error() and message.error().code()
            if code == KafkaError._PARTITION_EOF or (not code and message.offset() >= end):
                return
            if code == KafkaError._AUTO_OFFSET_RESET:
                # Retention has removed the first of the records.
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
