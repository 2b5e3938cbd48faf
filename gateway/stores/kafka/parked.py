"""Parked events on Kafka: a compacted topic, in which a tombstone removes one.

Memory holds only each parked event's key and offset. The topic is read once, and then only its new records.
"""

import asyncio
import bisect
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from gateway.bounds.clock import Clock
from gateway.stores import records
from gateway.stores.errors import NotPermitted, RecordTooLarge, StoreError, StoreUnavailable
from gateway.stores.kafka.admin import Topic, TopicSpec
from gateway.stores.kafka.cluster import KafkaCluster
from gateway.stores.kafka.config import PARKED_SUFFIX
from gateway.stores.kafka.position import Offsets
from gateway.stores.kafka.records import KafkaRecord
from gateway.stores.kafka.retention import RetentionWatch
from gateway.stores.store import OnLoss
from gateway.stores.usage import Amount

ROOM_TO_PARK_BYTES = 3 * 1024
"""What parking adds to an event at most, with the reason cut short."""

_SHORT_REASON = 500
_PAGE = 16
_COMPACTED = {"cleanup.policy": "compact"}
# A server that has just started may not know the topic yet.
_MISSING_SECONDS_THAT_MEAN_DELETED = 30
_MOST_INDEXED = 100_000
_KAFKAS_SIZE_LIMIT = "1048588"
# For the trigger's name and the reason.
_PARKING_OVERHEAD_BYTES = 64 * 1024
_LARGEST_SIZE_LIMIT = 2**31 - 1


class _Place(NamedTuple):
    trigger: str
    partition: int
    offset: int
    size: int


class KafkaParked:
    def __init__(
        self, cluster: KafkaCluster, ready: Callable[[], Awaitable[None]], on_loss: OnLoss, clock: Clock
    ) -> None:
        """`ready` returns once the cluster is connected, or raises StoreError."""
        self.warnings: list[str] = []
        self.near_retention: list[str] = []
        """The triggers whose oldest parked events Kafka will soon remove."""
        self._cluster = cluster
        self._on_loss = on_loss
        self._clock = clock
        self._ready = ready
        self._topic = cluster.config.topic + PARKED_SUFFIX
        self._browser = cluster.new_browser(self._topic)
        self._retention = RetentionWatch(cluster, self._topic, _COMPACTED, clock)
        self._exists = False
        self._missing: set[str] = set()
        """The keys that were indexed before the topic went back or vanished, and are not yet counted."""
        self._missing_since = 0.0
        self._places: dict[str, _Place] = {}
        self._amounts: Mapping[str, Amount] = {}
        self._read_up_to: dict[int, int] = {}
        self._skipped_some = False
        self._last_key_time = 0
        self._reading = asyncio.Lock()
        self._creating = asyncio.Lock()

    async def add(self, parked: records.Parked) -> None:
        await self._ready()
        async with self._creating:
            if not self._exists and await self._find_topic() is None:
                await self._create_topic()
        self._last_key_time = max(int(self._clock.steady() * 1e9), self._last_key_time + 1)
        key = f"{self._last_key_time:020}-{uuid.uuid4().hex[:12]}"
        writer = self._cluster.writer
        record = KafkaRecord(key.encode(), [], records.pack_parked(parked))
        if record.size > writer.largest_record:
            short = records.Parked(
                parked.trigger, parked.reason[:_SHORT_REASON], parked.parked_at, parked.record
            )
            record = record._replace(value=records.pack_parked(short))
        if record.size > writer.largest_record:
            raise StoreUnavailable(
                f"Kafka: a parked event of {record.size} bytes is over max.request.size. "
                "Raise that, or give the trigger a deadLetterSink"
            )
        try:
            await writer.write(self._topic, [record])
        except RecordTooLarge:
            raise StoreUnavailable(
                f"Kafka: a parked event of {record.size} bytes is too large for the topic {self._topic}. "
                "Raise its max.message.bytes"
            ) from None

    async def page(self, after: str | None) -> list[tuple[str, records.Parked]]:
        await self._ready()
        async with self._reading:
            if after is None:
                try:
                    topic = await self._find_topic()
                except NotPermitted:
                    return []  # With no right at all, nothing can have been parked.
                await self._catch_up(topic)
            keys = sorted(self._places)
            start = bisect.bisect_right(keys, after or "")
            return await self._fetch(keys[start : start + _PAGE])

    async def remove(self, ids: Sequence[str]) -> None:
        await self._ready()
        await self._cluster.writer.write(self._topic, [KafkaRecord(key.encode(), [], None) for key in ids])

    async def measure(self) -> Mapping[str, Amount]:
        """Return the parked events by trigger. While their topic fails, the last count stands."""
        async with self._reading:
            try:
                await self._catch_up(topic := await self._find_topic())
            except NotPermitted as error:
                self.warnings = [f"Parking does not work. {error}."]
            except StoreError:
                pass
            else:
                amounts: dict[str, Amount] = defaultdict(Amount)
                firsts: dict[str, dict[int, int]] = defaultdict(dict)
                # The index is in the order of each partition's offsets.
                for place in self._places.values():
                    amounts[place.trigger] += Amount(1, place.size)
                    firsts[place.trigger].setdefault(place.partition, place.offset)
                self._amounts = dict(amounts)
                await self._warn(topic, firsts)
        return self._amounts

    async def close(self) -> None:
        await self._retention.close()

    async def _warn(self, topic: Topic | None, firsts: Mapping[str, Offsets]) -> None:
        total = sum(self._amounts.values(), Amount())
        record_bytes = total.size / max(total.events, 1)
        self.near_retention = await self._retention.near(firsts, dict(self._read_up_to), record_bytes)
        fix = "Replay them, or set that topic's cleanup.policy to compact"
        self.warnings = self._retention.warnings(self.near_retention, "parked", fix)
        self.warnings += topic.warnings if topic else []

    async def _find_topic(self) -> Topic | None:
        self._exists = False
        try:
            topic = await self._cluster.admin.topic(self._topic)
        except NotPermitted:
            raise NotPermitted(
                f"Kafka denies all access to the topic {self._topic}. "
                "Add ACLs for Read, Write and Create on it for the gateway's user"
            ) from None
        self._exists = topic is not None
        return topic

    async def _create_topic(self) -> None:
        """Make the topic as safe as the events' own, and wide enough for any event that fits there."""
        cluster = self._cluster
        events_topic = await cluster.find_topic()
        try:
            theirs = await cluster.admin.settings(events_topic.name)
        except NotPermitted:
            theirs = cluster.config.topic_config
        written_limit = theirs.get("max.message.bytes", "")
        limit = int(written_limit if written_limit.isdecimal() else _KAFKAS_SIZE_LIMIT)
        settings = {
            **_COMPACTED,
            "max.message.bytes": str(min(limit + _PARKING_OVERHEAD_BYTES, _LARGEST_SIZE_LIMIT)),
        }
        if "min.insync.replicas" in theirs:
            settings["min.insync.replicas"] = theirs["min.insync.replicas"]
        await cluster.admin.create(self._topic, TopicSpec(1, events_topic.replicas, settings))
        self._exists = True

    async def _catch_up(self, topic: Topic | None) -> None:
        starts = await self._cluster.admin.starts(topic) if topic else {}
        ends = await self._cluster.admin.ends(topic) if topic else {}
        was_deleted = any(ends.get(partition, 0) < offset for partition, offset in self._read_up_to.items())
        if was_deleted:
            self._missing.update(self._places)
            self._missing_since = self._clock.steady()
        if was_deleted or (self._skipped_some and len(self._places) < _MOST_INDEXED // 2):
            self._places = {}
            self._read_up_to = {}
            self._skipped_some = False
        for partition, end in ends.items():
            await self._browser.read(partition, self._read_up_to.get(partition, 0), end, self._index)
            self._read_up_to[partition] = end
        if topic or self._clock.steady() - self._missing_since > _MISSING_SECONDS_THAT_MEAN_DELETED:
            self._count_losses(starts)

    def _count_losses(self, starts: Offsets) -> None:
        lost, self._missing = self._missing - self._places.keys(), set()
        if any(starts.values()):
            lost.update(
                key for key, each in self._places.items() if each.offset < starts.get(each.partition, 0)
            )
        for key in lost:
            self._places.pop(key, None)
        if lost:
            self._on_loss(len(lost), f"Kafka removed parked events from the topic {self._topic}")

    def _index(self, messages: Iterator[Any]) -> None:
        for message in messages:
            key = (message.key() or b"").decode(errors="replace")
            if message.value() is None:
                self._places.pop(key, None)
            elif len(self._places) < _MOST_INDEXED:
                parked = records.unpack_parked(message.value())
                self._places[key] = _Place(
                    parked.trigger, message.partition(), message.offset(), len(parked.record)
                )
            else:
                self._skipped_some = True

    async def _fetch(self, keys: list[str]) -> list[tuple[str, records.Parked]]:
        wanted: dict[int, dict[int, str]] = defaultdict(dict)
        for key in keys:
            wanted[self._places[key].partition][self._places[key].offset] = key
        found: dict[str, records.Parked] = {}
        for partition, by_offset in wanted.items():
            pick = partial(_pick, by_offset)
            found |= await self._browser.read(partition, min(by_offset), max(by_offset) + 1, pick)
        return sorted(found.items())


def _pick(keys_by_offset: Mapping[int, str], messages: Iterator[Any]) -> dict[str, records.Parked]:
    return {
        keys_by_offset[message.offset()]: records.unpack_parked(message.value())
        for message in messages
        if message.offset() in keys_by_offset
    }
