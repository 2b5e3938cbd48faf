"""The Kafka store: one topic, and a consumer group for each trigger."""

import time
from collections.abc import Callable, Mapping, Sequence

from gateway.broker.stores.errors import RecordTooLarge, StoreUnavailable
from gateway.broker.stores.kafka.admin import KafkaAdmin
from gateway.broker.stores.kafka.client import KafkaWriter, translated
from gateway.broker.stores.kafka.config import KafkaConfig
from gateway.broker.stores.kafka.guard import NetworkGuard
from gateway.broker.stores.kafka.parked import KafkaParked
from gateway.broker.stores.kafka.queue import KafkaQueue
from gateway.broker.stores.kafka.reader import KafkaReader
from gateway.broker.stores.kafka.records import to_kafka
from gateway.broker.stores.kafka.stranded import KafkaStranded
from gateway.broker.stores.registration import Registration
from gateway.broker.stores.size_estimate import BacklogSize, TypicalSize
from gateway.broker.stores.store import Entry, OnLoss
from gateway.broker.stores.usage import Backlog, Usage
from gateway.plan.model import Capacity, Start, TriggerPlan
from gateway.sinks.networks import Network


class KafkaStore:
    def __init__(
        self,
        config: KafkaConfig,
        denied: Sequence[Network],
        on_loss: OnLoss,
        buffer_bytes: Callable[[], int],
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`buffer_bytes` says how much each trigger may read ahead, and how much may wait for a retry."""
        self.config = config
        self.shared_log = None
        self.parked = KafkaParked(config, self.ready)
        self.stranded = KafkaStranded(config, self.ready)
        self._on_loss = on_loss
        self._buffer_bytes = buffer_bytes
        self._clock = clock
        self._guard = NetworkGuard(config, denied)
        self._admin: KafkaAdmin | None = None
        self._writer: KafkaWriter | None = None
        self._typical = TypicalSize()
        self._size = BacklogSize(self._typical)
        self._groups = Registration(self._register)
        self._names: dict[str, str] = {}
        self._readers: dict[str, KafkaReader] = {}

    def configure(self, capacity: Capacity, triggers: Sequence[TriggerPlan]) -> None:
        names = {trigger.group: trigger.name for trigger in triggers}
        for group in self._names.keys() - names.keys():
            self.stranded.add(group, self._names[group], self._clock())
        for group in names:
            self.stranded.forget(group)
        self._names = names
        self._groups.wanted = {trigger.group: trigger.start for trigger in triggers}
        self._readers = {group: reader for group, reader in self._readers.items() if group in names}

    async def append(self, records: Sequence[bytes], *, is_reply: bool = False) -> None:
        _, writer = await self.ready()
        if writer.max_record and any(len(record) > writer.max_record for record in records):
            raise RecordTooLarge(writer.max_record)
        await writer.write(self.config.topic, [to_kafka(record) for record in records])
        for estimate in (self._typical, self._size):
            estimate.saw(len(records), sum(map(len, records)))

    def queue(self, trigger: TriggerPlan, on_waiting: Callable[[], None]) -> KafkaQueue:
        reader = KafkaReader(
            self.config, trigger.group, self._guard, self.ready, self._on_loss, self._buffer_bytes
        )
        self._readers[trigger.group] = reader
        return KafkaQueue(trigger, reader, self.parked, self._buffer_bytes, self._clock)

    def stored_by_now(self) -> Callable[[Entry], bool]:
        """Offsets are not tracked here, so an edited filter applies to the whole backlog."""
        return lambda _entry: False

    async def maintain(self) -> Usage:
        """Kafka does the trimming, by the topic's own retention."""
        admin, _ = await self.ready()
        partitions = await self._partitions(admin)
        starts, ends = [
            await admin.offsets(self.config.topic, partitions, where) for where in ("earliest", "latest")
        ]
        backlogs = {}
        for name in self._groups.wanted:
            committed = await admin.committed(name, partitions)
            events = sum(
                max(ends[each] - max(committed.get(each, 0), starts[each]), 0) for each in partitions
            )
            reader = self._readers.get(name)
            events -= reader.finished_beyond_commit if reader else 0
            backlogs[name] = Backlog(max(events, 0), reader.oldest if reader else None)
        for name, reader in self._readers.items():
            if reader.problem:
                raise StoreUnavailable(f"{name} cannot read: {reader.problem}")
        parked = await self.parked.measure()
        # No filter has seen most of a backlog, so at a cap all of it counts against every event.
        total = sum(
            parked.values(), self._size.measure(max((each.events for each in backlogs.values()), default=0))
        )
        removed = await self.stranded.measure(admin, starts, ends)
        return Usage(
            total=total,
            unread=total,
            backlogs=backlogs,
            removed=removed,
            parked=parked,
            backlogs_stay_unread=True,
        )

    async def drop_backlog(self, group: str) -> bool:
        """Kafka's retention ends a removed trigger's backlog, which takes no room under the cap."""
        return False

    async def close(self) -> None:
        self._groups.is_closed = True
        await self.parked.browser.close()
        await self.stranded.browser.close()
        if self._writer:
            await self._writer.close()

    async def ready(self) -> tuple[KafkaAdmin, KafkaWriter]:
        if self._guard.has_denied:
            self._groups.done = None
        await self._groups.ensure()
        assert self._admin
        assert self._writer
        return self._admin, self._writer

    async def _partitions(self, admin: KafkaAdmin) -> list[int]:
        config = self.config
        try:
            partitions = await admin.partitions(config.topic)
        finally:
            # Also after a failure, since an error of the topic must not hide a denied broker.
            await self._guard.recheck(admin.advertised_hosts)
        if partitions is None and not config.is_external:
            await admin.create(config.topic, config.partitions, config.topic_config)
            partitions = await admin.partitions(config.topic)
        if partitions is None:
            raise StoreUnavailable(
                f"Kafka has no topic {config.topic}{'. Create it' if config.is_external else ' yet'}"
            )
        return partitions

    async def _disconnect(self) -> None:
        """Close the clients, which would otherwise go on dialling every broker that they know."""
        writer = self._writer
        if self._admin:
            self._admin.close()
        self._admin = None
        self._writer = None
        if writer:
            await writer.close()
        await self.parked.browser.disconnect()
        await self.stranded.browser.disconnect()

    async def _register(self, groups: Mapping[str, Start]) -> None:
        if self._guard.has_denied:
            await self._disconnect()
        if self._admin is None:
            await self._guard.admit()
            self._admin = KafkaAdmin(self.config)
        admin = self._admin
        partitions = await self._partitions(admin)
        if self._writer is None:
            max_record = await admin.max_record()
            with translated():
                self._writer = KafkaWriter(self.config.client, max_record)
        for name in groups.keys() - (self._groups.done or {}).keys():
            # Committed up front, so that what is accepted before the consumer has joined is not skipped.
            if not await admin.committed(name, partitions):
                offsets = await admin.offsets(self.config.topic, partitions, "latest")
                if (created := groups[name].time) is not None:
                    since = await admin.offsets(self.config.topic, partitions, created)
                    offsets |= {each: offset for each, offset in since.items() if offset >= 0}
                await admin.commit(name, offsets)
