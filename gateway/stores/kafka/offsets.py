"""Reads and commits the offsets of a group that this instance is not a member of."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from gateway.stores.errors import StoreError
from gateway.stores.kafka.client import TIMEOUT_SECONDS
from gateway.stores.kafka.cluster import KafkaCluster
from gateway.stores.kafka.consumer import IDLE_POLL_SECONDS, KafkaConsumer
from gateway.stores.kafka.errors import DENIED, translated
from gateway.stores.kafka.group import Group
from gateway.stores.kafka.position import Position

_GROUPS_AT_ONCE = 8
_FIRST_TRY_SECONDS = 0.25
_LONGEST_TRY_SECONDS = 4
_LAST_COMMITS_SECONDS = 5


class GroupOffsets:
    """One group's offsets, through a consumer that never subscribes. Its methods raise KafkaException."""

    def __init__(self, consumer: KafkaConsumer, commit_results: list[Any]) -> None:
        self._consumer = consumer
        self._commit_results = commit_results

    async def read(self, partitions: Iterable[int]) -> dict[int, Position]:
        # The client waits out its time for a group that is denied, and tells the cause only to `poll`.
        seconds = _FIRST_TRY_SECONDS
        while True:
            try:
                return await self._consumer.committed(partitions, seconds)
            except KafkaException as exception:
                self._poll()
                if exception.args[0].code() in DENIED or seconds >= _LONGEST_TRY_SECONDS:
                    raise
            await asyncio.sleep(IDLE_POLL_SECONDS)
            seconds *= 2

    async def commit(self, positions: Mapping[int, Position]) -> None:
        """Set the group's offsets, by partition. Kafka refuses this while the group has a member."""
        self._consumer.commit(positions)
        give_up = monotonic() + TIMEOUT_SECONDS
        while not self._commit_results:
            if monotonic() > give_up:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            await asyncio.sleep(IDLE_POLL_SECONDS / 4)
            self._poll()
        if error := self._commit_results.pop():
            if not self._consumer.shorten_metadata(error):
                raise KafkaException(error)
            await self.commit(positions)

    def _poll(self) -> None:
        while (message := self._consumer.client.poll(0)) is not None:
            if message.error().code() in DENIED:
                raise KafkaException(message.error())


class OffsetsAccess:
    """Opens `GroupOffsets` for a few groups at a time, since each takes a client with its threads."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        self._slots = asyncio.Semaphore(_GROUPS_AT_ONCE)

    @asynccontextmanager
    async def of(self, group: str) -> AsyncIterator[GroupOffsets]:
        """Open a group's offsets. Raises StoreError, also for the calls inside the block."""
        config = self._cluster.config
        results: list[Any] = []
        async with self._slots:
            await self._cluster.is_connected.wait()
            consumer = await KafkaConsumer.open(config, config.topic, group, on_commit=results.append)
            try:
                with translated("Read", config.topic, group):
                    yield GroupOffsets(consumer, results)
            finally:
                await consumer.close()

    async def commit_past_ruled_out(self, groups: Iterable[Group]) -> None:
        """Move the offsets of resting triggers on, so that the next start finds no backlog. Never raises."""
        behind = [group for group in groups if group.moved_past_ruled_out(group.stored)]
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_COMMITS_SECONDS):
                await asyncio.gather(*map(self._commit_past_ruled_out, behind))

    async def _commit_past_ruled_out(self, group: Group) -> None:
        # Kafka refuses this if another replica is in the group, and that one moves the offsets itself.
        with suppress(StoreError):
            async with self.of(group.name) as offsets:
                if moved := group.moved_past_ruled_out(await offsets.read(group.partitions)):
                    await offsets.commit(moved)
