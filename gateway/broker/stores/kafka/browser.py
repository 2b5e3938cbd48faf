"""Reads records at given offsets, outside any consumer group."""

import asyncio
from collections.abc import Iterator
from time import monotonic
from typing import Any

from confluent_kafka import Consumer, KafkaError, TopicPartition

from gateway.broker.stores.errors import StoreUnavailable
from gateway.broker.stores.kafka.client import TIMEOUT_SECONDS, close_consumer, properties, translated
from gateway.broker.stores.kafka.config import KafkaConfig


class TopicBrowser:
    def __init__(self, config: KafkaConfig, topic: str) -> None:
        self.in_use = asyncio.Lock()
        """Hold it while `messages` runs, and never while waiting for the store to be ready."""
        self._config = config
        self._topic = topic
        self._consumer: Any = None

    async def close(self) -> None:
        if self._consumer:
            await close_consumer(self._consumer)

    async def disconnect(self) -> None:
        """Close the consumer once nothing is reading from it. The next read makes a new one."""
        async with self.in_use:
            await self.close()
            self._consumer = None

    def messages(self, partition: int, start: int, end: int) -> Iterator[Any]:
        """Yield the records from `start` up to `end`. It blocks, so run it on a thread."""
        if start >= end:
            return
        with translated():
            # It joins no group and commits nothing, but the client demands a name.
            self._consumer = self._consumer or Consumer(
                properties(
                    self._config.client,
                    group_id=f"{self._config.topic}.parked",
                    enable_auto_commit=False,
                    enable_partition_eof=True,
                    auto_offset_reset="earliest",
                    queued_max_messages_kbytes=4096,
                    fetch_wait_max_ms=10,
                )
            )
            self._consumer.assign([TopicPartition(self._topic, partition, start)])
            heard = monotonic()
            try:
                while monotonic() - heard < TIMEOUT_SECONDS:
                    message = self._consumer.poll(0.2)
                    if message is not None and not message.error():
                        heard = monotonic()
                        yield message
                        if message.offset() + 1 >= end:
                            return
                    elif message is not None and message.error().code() == KafkaError._PARTITION_EOF:
                        return
            finally:
                self._consumer.unassign()
        raise StoreUnavailable(f"Kafka: no answer from {self._topic}")
