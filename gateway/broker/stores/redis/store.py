"""The Redis store: one stream, and a consumer group for each trigger.

It needs only stream commands, and no key but the stream and its parked twin, so that a narrow ACL will do.
"""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial

from gateway.bounded_dict import BoundedDict
from gateway.broker.stores.batcher import Batcher, in_parts
from gateway.broker.stores.errors import StoreError, StoreFull, StoreUnavailable
from gateway.broker.stores.progress import Failure
from gateway.broker.stores.redis.client import (
    RedisClient,
    StreamOrGroupGone,
    retried_after_a_failover,
    translated,
)
from gateway.broker.stores.redis.config import RedisConfig
from gateway.broker.stores.redis.durability import Durability
from gateway.broker.stores.redis.entries import EntryId, fields_for, parse_id
from gateway.broker.stores.redis.group_setup import GroupSetup
from gateway.broker.stores.redis.groups import Survey, survey
from gateway.broker.stores.redis.maintenance import Maintenance
from gateway.broker.stores.redis.missed_entries import MissedEntries
from gateway.broker.stores.redis.parked import RedisParked
from gateway.broker.stores.redis.queue import RedisQueue
from gateway.broker.stores.redis.removals import Removals
from gateway.broker.stores.redis.stranded import RedisStranded
from gateway.broker.stores.redis.stream import SeenSizes, Stream
from gateway.broker.stores.redis.trimming import Trimmer
from gateway.broker.stores.registration import Registration
from gateway.broker.stores.start_notes import StartNotes
from gateway.broker.stores.store import Entry, OnLoss
from gateway.broker.stores.usage import Usage
from gateway.plan.model import Capacity, Start, TriggerPlan
from gateway.sinks.networks import Network

_COMMANDS_AT_ONCE = 512
_BYTES_AT_ONCE = 4 * 1024 * 1024
_PARKING_HEADROOM = 4
_FAILURES_REMEMBERED = 2000


class RedisStore:
    def __init__(
        self,
        config: RedisConfig,
        consumer: str,
        denied: Sequence[Network],
        notes: StartNotes,
        on_loss: OnLoss,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.config = config
        self.consumer = consumer
        self.on_loss = on_loss
        self.clock = clock
        self.shared_log = None
        self.last_failures: BoundedDict[tuple[str, bytes], Failure] = BoundedDict(_FAILURES_REMEMBERED)
        self._client = RedisClient(config, denied)
        self.redis = self._client.redis
        self._durability = Durability(self._client, config, config.stream)
        self.stream = Stream(self.redis, config.stream, SeenSizes())
        self._trimmer = Trimmer(self.stream)
        parked_key = config.parked_stream
        # In a Cluster, the two streams can have different primaries.
        of_parked = Durability(self._client, config, parked_key) if config.is_cluster else self._durability
        self.parked = RedisParked(self.redis, parked_key, of_parked)
        self.stranded = RedisStranded(self.stream, clock, self.acknowledged)
        self._removals = Removals(self.stream)
        self._maintenance = Maintenance(
            config, consumer, self.stream, self._trimmer, self.parked, self.stranded, self._removals
        )
        self._setup = GroupSetup(self.redis, config.stream, notes, on_loss)
        self._groups = Registration(self._register)
        self._queues: dict[str, RedisQueue] = {}
        self._appends: Batcher[bytes] = Batcher(self._write)
        self._missed = MissedEntries(self.stream, on_loss)
        self._server: str | None = None
        self._last_id = 0, 0

    def configure(self, capacity: Capacity, triggers: Sequence[TriggerPlan]) -> None:
        self._maintenance.capacity = capacity
        self.parked.most_bytes = capacity.max_bytes * _PARKING_HEADROOM
        wanted = {trigger.group: trigger.start for trigger in triggers}
        for group in self._groups.wanted.keys() - wanted.keys():
            self._removals.note(group, self._last_id if any(self._last_id) else None)
        self._groups.wanted = wanted
        self._queues = {group: queue for group, queue in self._queues.items() if group in wanted}
        self.stranded.removed = {
            group: each for group, each in self.stranded.removed.items() if group not in wanted
        }

    def append(self, records: Sequence[bytes], *, is_reply: bool = False) -> Awaitable[None]:
        return self._appends.submit(records)

    def queue(self, trigger: TriggerPlan, on_waiting: Callable[[], None]) -> RedisQueue:
        size = self._maintenance.meter.size_of(trigger.group)
        self._queues[trigger.group] = RedisQueue(self, trigger, size, on_waiting)
        return self._queues[trigger.group]

    def stored_by_now(self) -> Callable[[Entry], bool]:
        last_id = self._last_id
        return lambda entry: parse_id(entry.position) <= last_id

    async def maintain(self) -> Usage:
        with translated():
            await self._client.primary.check()
        await self._groups.ensure()
        try:
            async with self._durability.one_server():
                found = await self._survey()
                # After the survey, so that a trigger restored meanwhile keeps every entry in it.
                wanted = self._groups.wanted
                for group in found.groups:
                    if queue := self._queues.get(group.name):
                        queue.surveyed(group)
                usage = await self._maintenance.run(found, wanted, self.clock())
        except StoreError as error:
            self.notice(error)
            raise
        if self._setup.problems or wanted.keys() - {group.name for group in found.groups}:
            self._groups.done = None
        return replace(usage, read_problems=dict(self._setup.problems), warnings=self._durability.warnings)

    async def drop_backlog(self, group: str) -> bool:
        if group not in self.stranded.removed or group in self._groups.wanted:
            return False
        is_dropped = await self._removals.drop(group)
        if is_dropped:
            self._trimmer.start_over()
        return is_dropped

    async def close(self) -> None:
        await self._appends.finish()
        await self._groups.close()
        await self._client.close()

    def acknowledged(self, ids: Sequence[bytes]) -> None:
        self._trimmer.acknowledged(ids)

    def one_server(self) -> AbstractAsyncContextManager[str]:
        return self._durability.one_server(checks_replicas=False)

    async def ready(self, group: str) -> None:
        await self._groups.ensure()
        if problem := self._setup.problems.get(group):
            raise StoreUnavailable(problem)

    def notice(self, error: StoreError) -> None:
        """Have the groups created again if the error shows that Redis has lost them."""
        if isinstance(error, StreamOrGroupGone):
            self._groups.done = None

    async def _write(self, records: list[bytes]) -> None:
        for part in in_parts(records, _COMMANDS_AT_ONCE, _BYTES_AT_ONCE):
            self.stream.seen.largest = max(self.stream.seen.largest, *map(len, part))
            last_id = await retried_after_a_failover(partial(self._add_entries, part))
            self._last_id = max(self._last_id, last_id)
            self._maintenance.meter.appended(len(part), sum(map(len, part)))
            for queue in self._queues.values():
                queue.appended()

    async def _add_entries(self, records: list[bytes]) -> EntryId:
        """Return the last entry's id, once the primary and its replicas have them all."""
        await self._groups.ensure()
        # In a stream made by the write, there would be no group to deliver the event.
        command = "XADD", self.stream.key, b"NOMKSTREAM", b"*"
        try:
            ids = await self._durability.write((*command, *fields_for(record)) for record in records)
        except StoreError as error:
            self._maintenance.is_out_of_memory = isinstance(error, StoreFull)
            raise
        if None in ids:
            self._groups.done = None
            raise StreamOrGroupGone("the stream is gone from Redis")
        return parse_id(ids[-1])

    async def _register(self, groups: Mapping[str, Start]) -> None:
        async with self._durability.one_server():
            await self._setup.run(groups)
        async with self._durability.one_server():
            # Before any read, which would hide that entries were trimmed unread.
            await self._survey()

    async def _survey(self) -> Survey:
        server = self._durability.server
        if self._server not in (None, server):
            await self._missed.reset_counts(self._groups.wanted)
        self._server = server
        for queue in self._queues.values():
            queue.use_server(self._durability.server)
        found = await survey(self.redis, self.config.stream, dict(self._setup.starts))
        # If a connection was lost meanwhile, the next survey first finds out whether the server is new.
        if self._durability.is_current:
            self._missed.report(found, self._groups.wanted)
            for queue in self._queues.values():
                queue.report_missing()
        self._last_id = max(self._last_id, found.last_id)
        return found
