"""Parked events on Kafka: a compacted topic, in which a tombstone removes one.

Only the keys and places of those that remain are held in memory, and are read once.
"""

import asyncio
import bisect
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from time import time_ns
from typing import NamedTuple

from gateway.broker.stores import records
from gateway.broker.stores.kafka.admin import KafkaAdmin
from gateway.broker.stores.kafka.browser import TopicBrowser
from gateway.broker.stores.kafka.client import (
    PARKING_OVERHEAD_BYTES,
    KafkaWriter,
)
from gateway.broker.stores.kafka.config import KafkaConfig
from gateway.broker.stores.kafka.records import KafkaRecord
from gateway.broker.stores.usage import Amount

_PAGE = 16
_MOST_INDEXED = 100_000


class _Place(NamedTuple):
    trigger: str
    partition: int
    offset: int
    size: int


class KafkaParked:
    def __init__(
        self, config: KafkaConfig, ready: Callable[[], Awaitable[tuple[KafkaAdmin, KafkaWriter]]]
    ) -> None:
        """`ready` returns the store's clients once they are connected, or raises StoreError."""
        self._ready = ready
        self._topic = f"{config.topic}.parked"
        self.browser = TopicBrowser(config, self._topic)
        self._exists = False
        self._places: dict[str, _Place] = {}
        self._read_up_to: dict[int, int] = {}
        self._skipped_some = False
        self._lock = asyncio.Lock()

    async def add(self, parked: records.Parked) -> None:
        admin, writer = await self._ready()
        if not self._exists and await admin.partitions(self._topic) is None:
            size = (writer.max_record or 2**20) + PARKING_OVERHEAD_BYTES
            await admin.create(self._topic, 1, {"cleanup.policy": "compact", "max.message.bytes": str(size)})
        self._exists = True
        key = f"{time_ns():020}-{uuid.uuid4().hex[:12]}"
        await writer.write(self._topic, [KafkaRecord(key.encode(), [], records.pack_parked(parked))])

    async def page(self, after: str | None) -> list[tuple[str, records.Parked]]:
        async with self._lock:
            if after is None:
                await self._catch_up()
            keys = sorted(self._places)
            start = bisect.bisect_right(keys, after or "")
            admin, _ = await self._ready()
            async with self.browser.in_use:
                return await admin.on_thread(self._fetch, keys[start : start + _PAGE])

    async def remove(self, ids: Sequence[str]) -> None:
        _, writer = await self._ready()
        await writer.write(self._topic, [KafkaRecord(key.encode(), [], None) for key in ids])

    async def measure(self) -> Mapping[str, Amount]:
        async with self._lock:
            await self._catch_up()
            amounts: dict[str, Amount] = defaultdict(Amount)
            for place in self._places.values():
                amounts[place.trigger] += Amount(1, place.size)
            return dict(amounts)

    async def _catch_up(self) -> None:
        admin, _ = await self._ready()
        if partitions := await admin.partitions(self._topic):
            if self._skipped_some and len(self._places) < _MOST_INDEXED // 2:
                self._places, self._read_up_to, self._skipped_some = {}, {}, False
            ends = await admin.offsets(self._topic, partitions, "latest")
            async with self.browser.in_use:
                await admin.on_thread(self._index, ends)

    # The rest blocks, and runs on a thread.

    def _index(self, ends: Mapping[int, int]) -> None:
        for partition, end in ends.items():
            for message in self.browser.messages(partition, self._read_up_to.get(partition, 0), end):
                key = (message.key() or b"").decode(errors="replace")
                if message.value() is None:
                    self._places.pop(key, None)
                elif len(self._places) < _MOST_INDEXED:
                    parked = records.unpack_parked(message.value())
                    self._places[key] = _Place(
                        parked.trigger, partition, message.offset(), len(parked.record)
                    )
                else:
                    self._skipped_some = True
            self._read_up_to[partition] = end

    def _fetch(self, keys: list[str]) -> list[tuple[str, records.Parked]]:
        found = {}
        for partition in {self._places[key].partition for key in keys}:
            wanted = {
                self._places[key].offset: key for key in keys if self._places[key].partition == partition
            }
            for message in self.browser.messages(partition, min(wanted), max(wanted) + 1):
                if message.offset() in wanted:
                    found[wanted[message.offset()]] = records.unpack_parked(message.value())
        return sorted(found.items())
