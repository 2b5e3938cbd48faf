"""One librdkafka consumer, used from the event loop."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from confluent_kafka import OFFSET_STORED, Consumer, KafkaError, KafkaException, TopicPartition

from gateway.stores.kafka.client import on_thread, properties
from gateway.stores.kafka.config import PARKED_SUFFIX, KafkaConfig
from gateway.stores.kafka.errors import CLIENT_ERRORS, translated
from gateway.stores.kafka.position import Position

T = TypeVar("T")

IDLE_POLL_SECONDS = 0.02
POLLS_PER_TURN = 256
BYTES_PER_TURN = 1024 * 1024
# The client stays at such a record, and goes on with the other partitions.
UNREADABLE_DATA = (KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG, KafkaError._NOT_IMPLEMENTED)

_MOST_READ_AHEAD_BYTES = 4 * 1024 * 1024
_WAIT_FOR_CLOSING_SECONDS = 3
# The default of Kafka's offset.metadata.max.bytes.
_METADATA_BYTES = 4096


class KafkaConsumer:
    """A consumer of one topic, with the store's settings.

    The client takes one call at a time. So while `on_thread` runs, the event loop must not call it.
    """

    def __init__(self, client: Any, topic: str) -> None:
        self.client = client
        self._topic = topic
        self._metadata_bytes = _METADATA_BYTES
        self._blocking_call = threading.Lock()

    @classmethod
    async def open(
        cls,
        config: KafkaConfig,
        topic: str,
        group: str | None,
        read_ahead: int = _MOST_READ_AHEAD_BYTES,
        on_commit: Callable[[Any], None] | None = None,
        fetch_wait_ms: int = 100,
    ) -> "KafkaConsumer":
        """Make a consumer that reads nothing until it subscribes or is assigned. Raises StoreError."""
        read_ahead = min(read_ahead, _MOST_READ_AHEAD_BYTES)
        settings = properties(
            config.client,
            # The client demands a name even if it joins no group. Then it needs no right to that name.
            group_id=group or config.topic + PARKED_SUFFIX,
            enable_auto_commit=False,
            # So that an offset out of range is told, rather than skipped in silence.
            auto_offset_reset="error",
            # Only this tells of the offsets at the end that aborted transactions and their markers take.
            enable_partition_eof=True,
            session_timeout_ms=10_000,
            heartbeat_interval_ms=1000,
            queued_max_messages_kbytes=read_ahead // 1024,
            # Kafka still sends a first batch that is larger than these.
            fetch_max_bytes=read_ahead,
            message_max_bytes=min(read_ahead, 1_000_000),
            check_crcs=True,
            fetch_wait_max_ms=fetch_wait_ms,
            fetch_queue_backoff_ms=20,
            topic_metadata_refresh_interval_ms=30_000,
        )
        if on_commit:
            settings["on_commit"] = lambda error, partitions: on_commit(error or _first_error(partitions))
        with translated():
            # Loading the certificates for TLS takes long.
            return cls(await on_thread(lambda: Consumer(settings)), topic)

    def at(self, partition: int, offset: int = OFFSET_STORED) -> Any:
        return TopicPartition(self._topic, partition, offset)

    def commit(self, positions: Mapping[int, Position]) -> None:
        """Start a commit. A later `poll` calls `on_commit` with its error, or with None."""
        self.client.commit(
            offsets=[
                TopicPartition(
                    self._topic, partition, position.offset, position.metadata(self._metadata_bytes)
                )
                for partition, position in positions.items()
            ]
        )

    def shorten_metadata(self, error: Any) -> bool:
        """If a commit's metadata was too long, write less from now on. Return whether a retry can help."""
        if error.code() != KafkaError.OFFSET_METADATA_TOO_LARGE or not self._metadata_bytes:
            return False
        self._metadata_bytes = 0
        return True

    async def committed(self, partitions: Iterable[int], seconds: float) -> dict[int, Position]:
        """Return the group's position in each partition where it has one. Raises KafkaException."""
        wanted = [self.at(partition) for partition in partitions]
        positions = {}
        for found in await self.on_thread(lambda: self.client.committed(wanted, seconds)):
            if found.error:
                raise KafkaException(found.error)
            if found.offset >= 0:
                positions[found.partition] = Position.from_commit(found.offset, found.metadata)
        return positions

    def on_thread(self, blocking: Callable[[], T]) -> asyncio.Future[T]:
        def run() -> T:
            # A caller that is cancelled leaves its call running, and the client must not be closed under it.
            with self._blocking_call:
                return blocking()

        return on_thread(run)

    async def close(self, last_commit: Mapping[int, Position] | None = None) -> None:
        """Leave the group. With Kafka away that blocks for long, and then goes on without the caller."""

        def commit_and_close() -> None:
            with suppress(*CLIENT_ERRORS):
                if last_commit:
                    self.commit(last_commit)
            with suppress(*CLIENT_ERRORS):
                self.client.close()

        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_CLOSING_SECONDS):
                await self.on_thread(commit_and_close)


def _first_error(partitions: Iterable[Any]) -> Any:
    return next((each.error for each in partitions if each.error), None)
