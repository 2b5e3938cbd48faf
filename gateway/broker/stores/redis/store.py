"""The Redis store: one stream, and a consumer group for each trigger.

It uses only stream commands, and no key but the stream and its parked twin, so that a narrow ACL will do.
"""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

from gateway.bounded_dict import BoundedDict
from gateway.broker.stores.batcher import Batcher, in_parts
from gateway.broker.stores.errors import StoreError, StoreFull
from gateway.broker.stores.progress import Failure
from gateway.broker.stores.redis.client import GroupExists, StreamOrGroupGone, open_client, translated
from gateway.broker.stores.redis.config import RedisConfig
from gateway.broker.stores.redis.entries import fields_for, id_text, parse_id
from gateway.broker.stores.redis.groups import Survey, survey
from gateway.broker.stores.redis.maintenance import Maintenance
from gateway.broker.stores.redis.parked import RedisParked
from gateway.broker.stores.redis.queue import RedisQueue
from gateway.broker.stores.redis.removals import Removals
from gateway.broker.stores.redis.stranded import RedisStranded
from gateway.broker.stores.redis.stream import SeenSizes, Stream
from gateway.broker.stores.redis.trimming import Trimmer
from gateway.broker.stores.registration import Registration
from gateway.broker.stores.store import Entry, OnLoss
from gateway.broker.stores.usage import Usage
from gateway.plan.model import Capacity, Start, TriggerPlan
from gateway.sinks.networks import Network

_COMMANDS_AT_ONCE = 512
_BYTES_AT_ONCE = 4 * 1024 * 1024
_PARKING_HEADROOM = 4
_FAILURES_REMEMBERED = 2000
_LAST_SEQUENCE = 2**64 - 1


class RedisStore:
    def __init__(
        self,
        config: RedisConfig,
        consumer: str,
        denied: Sequence[Network],
        on_loss: OnLoss,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.config = config
        self.consumer = consumer
        self.on_loss = on_loss
        self.clock = clock
        self.shared_log = None
        self.last_failures: BoundedDict[tuple[str, bytes], Failure] = BoundedDict(_FAILURES_REMEMBERED)
        self._files = ExitStack()
        self.redis = open_client(config, self._files, denied)
        self.stream = Stream(self.redis, config.stream, SeenSizes())
        self._trimmer = Trimmer(self.stream)
        self.parked = RedisParked(self.redis, config.stream)
        self.stranded = RedisStranded(self.stream, clock, self.acknowledged)
        self._removals = Removals(self.stream)
        self._maintenance = Maintenance(
            config, consumer, self.stream, self._trimmer, self.parked, self.stranded, self._removals
        )
        self._groups = Registration(self._try_to_register)
        self._known: set[str] = set()
        self._queues: dict[str, RedisQueue] = {}
        self._appends: Batcher[bytes] = Batcher(self._write)
        self._missed: dict[str, int] = {}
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
        await self.ready()
        try:
            with translated():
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
        if wanted.keys() - {group.name for group in found.groups}:
            self._groups.done = None
        return usage

    async def drop_backlog(self, group: str) -> bool:
        removed = self.stranded.removed.get(group)
        if removed is None or group in self._groups.wanted:
            return False
        is_dropped = await self._removals.drop(group, self.clock() - removed.removed_at)
        if is_dropped:
            self._trimmer.start_over()
        return is_dropped

    async def close(self) -> None:
        await self._appends.finish()
        self._groups.is_closed = True
        await self.redis.aclose()
        self._files.close()

    def acknowledged(self, ids: Sequence[bytes]) -> None:
        self._trimmer.acknowledged(ids)

    async def ready(self) -> None:
        await self._groups.ensure()

    def notice(self, error: StoreError) -> None:
        """Redis may have lost its data, and with that the groups."""
        if isinstance(error, StreamOrGroupGone):
            self._groups.done = None

    async def _write(self, records: list[bytes]) -> None:
        await self.ready()
        for part in in_parts(records, _COMMANDS_AT_ONCE, _BYTES_AT_ONCE):
            self.stream.seen.largest = max(self.stream.seen.largest, *map(len, part))
            pipeline = self.redis.pipeline(transaction=False)
            for record in part:
                # In a stream made by the write, there would be no group to deliver the event.
                pipeline.execute_command("XADD", self.stream.key, b"NOMKSTREAM", b"*", *fields_for(record))
            try:
                with translated():
                    ids = await pipeline.execute()
            except StoreError as error:
                self._maintenance.is_out_of_memory = isinstance(error, StoreFull)
                raise
            if None in ids:
                self._groups.done = None
                raise StreamOrGroupGone("the stream is gone from Redis")
            self._last_id = max(self._last_id, parse_id(ids[-1]))
            self._maintenance.meter.appended(len(part), sum(map(len, part)))
            for queue in self._queues.values():
                queue.appended()

    async def _try_to_register(self, groups: Mapping[str, Start]) -> None:
        with translated():
            await self._register(groups)

    async def _register(self, groups: Mapping[str, Start]) -> None:
        stream = self.config.stream
        try:
            with translated():
                found = await self.redis.xinfo_groups(stream)
            existing = {group["name"].decode(errors="replace") for group in found}
        except StreamOrGroupGone:
            existing = set()
            # Makes an empty stream, and leaves alone one that another replica has just made.
            await self._create_group("gateway-placeholder", "$")
            await self.redis.xgroup_destroy(stream, "gateway-placeholder")
        for name in groups.keys() - existing:
            if name in self._known:
                self.on_loss(None, f"the group {name} is gone from Redis, with whatever it had not delivered")
            await self._create_group(name, "0" if name in self._known else await self._first_id(groups[name]))
        self._known = set(groups)
        # Before any read, which would hide that entries were trimmed unread.
        await self._survey()

    async def _create_group(self, name: str, after: str) -> None:
        with suppress(GroupExists), translated():
            await self.redis.xgroup_create(self.config.stream, name, after, mkstream=True)

    async def _survey(self) -> Survey:
        found = await survey(self.redis, self.config.stream)
        for group in found.groups:
            more = group.missed - self._missed.get(group.name, 0)
            if group.name in self._groups.wanted and more > 0:
                self.on_loss(more, f"entries were trimmed by someone else before {group.name} read them")
        self._last_id = max(self._last_id, found.last_id)
        self._missed = {group.name: group.missed for group in found.groups}
        return found

    async def _first_id(self, start: Start) -> str:
        """The id after which a new group begins."""
        if start.time is None:
            return start.after_id or "$"
        # The time is from another clock. In Redis's future, it would skip events that are yet to come.
        last = parse_id((await self.redis.xinfo_stream(self.config.stream))["last-generated-id"])
        return id_text(min(last, (max(int(start.time * 1000) - 1, 0), _LAST_SEQUENCE - 1)))
