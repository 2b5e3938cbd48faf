"""The Redis store, as a broker sees it.

It needs only stream commands, and no keys but the stream and that of parked events, so a narrow ACL will do.
"""

from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from gateway.bounds.bounded_dict import BoundedDict
from gateway.bounds.clock import SYSTEM_CLOCK, Clock
from gateway.http.sinks.networks import Network
from gateway.plan.model import Capacity, TriggerPlan
from gateway.stores.batcher import Batcher, in_parts
from gateway.stores.errors import NotDurable, StoreError, StoreFull, StoreUnavailable
from gateway.stores.redis.client import StreamOrGroupGone, retried_after_a_failover, translated
from gateway.stores.redis.clock_steps import DueTimes
from gateway.stores.redis.config import RedisConfig
from gateway.stores.redis.durability import Durability
from gateway.stores.redis.entries import EntryId, fields_for, parse_id, position_of
from gateway.stores.redis.groups import GroupCreator, TriggerGroups
from gateway.stores.redis.history import RedisHistory
from gateway.stores.redis.losses import RollbackWatch, mark_of
from gateway.stores.redis.maintenance import Maintenance
from gateway.stores.redis.measuring import most_unfinished
from gateway.stores.redis.membership import Membership
from gateway.stores.redis.parked import RedisParked
from gateway.stores.redis.queue import RedisQueue, RedisQueues
from gateway.stores.redis.reader import RedisReader
from gateway.stores.redis.removals import RedisStranded, Removals
from gateway.stores.redis.session import DeadConsumers, Session
from gateway.stores.redis.survey import Survey
from gateway.stores.redis.trimming import StreamTrimmer
from gateway.stores.saved_queue import DelayedSave
from gateway.stores.start_notes import StartNotes
from gateway.stores.store import Entry, Failure, HistoryPage, HistoryQuery, OnLoss, OnWaiting
from gateway.stores.usage import Amount, Usage

_COMMANDS_AT_ONCE = 512
_BYTES_AT_ONCE = 4 * 1024 * 1024
_PARKING_HEADROOM = 4
_FAILURES_REMEMBERED = 2000
_SAVE_SECONDS = 0.2
_MOST_UNSAVED_ENTRIES = 10_000


class RedisStore:
    """Puts the parts together as a `Store`, and appends. It is also its queues' `RedisQueueOwner`."""

    def __init__(
        self,
        config: RedisConfig,
        consumer: str,
        denied: Sequence[Network],
        notes: StartNotes,
        on_loss: OnLoss,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.clock = clock
        self.last_failures: BoundedDict[tuple[str, int], Failure] = BoundedDict(_FAILURES_REMEMBERED)
        self.session = session = Session(config, denied, consumer, clock, on_loss, self._forget_the_server)
        self._stream = stream = session.stream
        self._prefix = config.group_of("")
        renewal_seconds = config.processing_timeout / 4

        mark = mark_of(config, stream.key, notes.folder, on_loss)
        self._rollbacks = RollbackWatch(stream, session.durability, mark, session.begin_an_epoch)
        self._creator = creator = GroupCreator(stream, notes, on_loss)
        self._trimmer = trimmer = StreamTrimmer(stream)
        self.membership = membership = Membership(stream, config.group_prefix)
        self._removals = removals = Removals(session, membership, self._prefix, clock)
        self._queues = queues = RedisQueues(
            session, membership, trimmer, creator.has_created, renewal_seconds
        )
        self.reader = RedisReader(session, membership.reader, queues.wake_ordered)
        self._groups = TriggerGroups(
            session, creator, membership, self.reader, queues, removals, self._rollbacks, on_loss
        )

        key = config.parked_stream
        # In a Cluster, the two streams can have different primaries.
        of_parked = (
            Durability(session.client, config, key, clock) if config.is_cluster else session.durability
        )
        self.parked = RedisParked(session.redis, key, of_parked, mark_of(config, key, notes.folder, on_loss))
        self.stranded = RedisStranded(stream, removals, trimmer, clock)

        self._maintenance = Maintenance(
            config.keep_entries, stream, membership.reader, self.parked, removals, trimmer, clock
        )
        self._history = RedisHistory(stream, trimmer, clock)
        self._due_times = DueTimes(stream, session.durability.server_clock)
        self._dead_consumers = DeadConsumers(session, on_loss)
        self._appends: Batcher[bytes] = Batcher(self._write)
        self._delayed_save = DelayedSave(self._save, min(_SAVE_SECONDS, renewal_seconds))

    @property
    def end(self) -> int:
        return position_of(self.session.last_id + 1, 0)

    def configure(self, capacity: Capacity, triggers: Sequence[TriggerPlan]) -> None:
        self._maintenance.capacity = capacity
        self.parked.most_bytes = capacity.max_bytes * _PARKING_HEADROOM
        self.reader.watches_for_others = any(trigger.keeps_order for trigger in triggers)
        self._groups.configure({trigger.group: trigger.start for trigger in triggers})

    def queue(self, trigger: TriggerPlan, on_waiting: OnWaiting) -> RedisQueue:
        size = self._maintenance.meter.size_of(trigger.group)
        queue = self._queues.by_group.get(trigger.group) or RedisQueue(self, self._delayed_save.request)
        queue.trigger, queue.on_waiting, queue.size = trigger, on_waiting, size
        return self._queues.by_group.setdefault(trigger.group, queue)

    def append(
        self, records: Sequence[bytes], *, is_reply: bool = False, is_history: bool = True
    ) -> Awaitable[None]:
        if not is_history:
            self._maintenance.will_add_copies(Amount(len(records), sum(map(len, records))))
        return self._appends.submit(records)

    async def read(self, size: int) -> list[Entry]:
        await self.reader.wait()
        if self.reader.unsaved_entries > _MOST_UNSAVED_ENTRIES:
            await self._save()
        async with self._groups.registered() as epoch:
            await self.reader.fetch(size, epoch)
        await self._groups.ensure_for_this_epoch()
        self._delayed_save.request()
        return self.reader.unpassed(self._groups.wanted)

    def passed(self, entry: Entry) -> None:
        self.reader.passed(entry)
        if entry.group is not None:
            self._queues.by_group[entry.group].passed_in_the_gap(entry.position)

    async def history(self, query: HistoryQuery, after: str | None) -> HistoryPage:
        return await self._history.page(query, after)

    async def history_begins(self) -> float | None:
        await self._groups.ensure()
        return await self._history.begins()

    async def maintain(self) -> Usage:
        with translated():
            await self.session.client.primary.check()
        async with self._groups.registered(checks_replicas=True) as epoch:
            async with self.session.writing:
                await self._groups.save(epoch)
                added, survey = self._rollbacks.added, await self._groups.refresh(epoch)
            await self._save_the_mark(survey, added)
            await self._dead_consumers.sweep(survey, self.clock.steady())
            if await self._due_times.correct(survey):
                self._queues.wake_all()
            # After the survey, so that a trigger restored meanwhile keeps every entry in it.
            wanted = self._groups.wanted
            memory_used = self.session.durability.memory_used
            usage = await self._maintenance.run(survey, wanted, self.clock.steady(), memory_used)
        if wanted.keys() - self.membership.served_in(survey).keys():
            self.register_again()
        warnings = self.session.durability.warnings
        return replace(usage, read_problems=dict(self._creator.problems), warnings=warnings)

    async def drop_backlog(self, group: str) -> bool:
        if group in self._groups.wanted or not await self._removals.drop(group):
            return False
        self._trimmer.start_over()
        self.register_again()
        return True

    async def close(self) -> None:
        await self._appends.finish()
        await self._delayed_save.close()
        await self._groups.close()
        if self._groups.were_ever_registered:
            # This leaves the groups where another replica, or TriggerMesh, can go on at once.
            with suppress(StoreError):
                async with self.session.one_server() as epoch, self.session.writing:
                    await self._groups.save(epoch)
                    added, survey = self._rollbacks.added, await self._groups.refresh(epoch, is_final=True)
                    await self._save_the_mark(survey, added)
                    await self.parked.save_the_mark()
                    await self.reader.abandon()
        await self.session.client.close()

    @asynccontextmanager
    async def using(self, queue: RedisQueue) -> AsyncIterator[int]:
        async with self._groups.registered() as epoch:
            if problem := self._creator.problems.get(queue.trigger.group):
                raise StoreUnavailable(problem)
            if queue.changes:
                async with self.session.writing:
                    await self._queues.save([queue], (), epoch)
            yield epoch

    def register_again(self) -> None:
        self._groups.register_again()

    async def _write(self, records: list[bytes]) -> None:
        for part in in_parts(records, _COMMANDS_AT_ONCE, _BYTES_AT_ONCE):
            self.session.will_write(part)
            last_id = await self._add_once_there_is_room(part)
            self.session.note_id(last_id)
            self._maintenance.meter.appended(len(part), sum(map(len, part)))
            self.reader.appended()

    async def _add_once_there_is_room(self, records: list[bytes]) -> EntryId:
        while True:
            try:
                last_id = await retried_after_a_failover(partial(self._add_entries, records))
            except StoreFull:
                if not await self._maintenance.wait_for_room():
                    raise
            else:
                self._maintenance.write_succeeded(last_id)
                return last_id

    async def _add_entries(self, records: list[bytes]) -> EntryId:
        """Return the last entry's id, once the primary and its replicas have them all."""
        await self._groups.ensure()
        await self.session.durability.check_if_due()
        if refusal := self.session.durability.refusal:
            raise NotDurable(refusal)
        # In a stream made by the write, there would be no group to deliver the event.
        command = "XADD", self._stream.key, b"NOMKSTREAM", b"*"
        ids = await self._rollbacks.add([(*command, *fields_for(record)) for record in records])
        if None in ids:
            self.register_again()
            raise StreamOrGroupGone("the stream is gone from Redis")
        return parse_id(ids[-1])

    async def _save(self) -> None:
        try:
            async with self._groups.registered() as epoch, self.session.writing:
                await self._groups.save(epoch)
        finally:
            if any(queue.in_flight for queue in self._queues.by_group.values()):
                # Their claims have to be renewed, and their ends saved.
                self._delayed_save.request()

    async def _save_the_mark(self, survey: Survey, added_before: int) -> None:
        # With no trigger, nobody waits for what the reader has yet to read.
        reader = self.membership.reader if self._groups.wanted else ""
        await self._rollbacks.save_mark(most_unfinished(survey, reader, self._prefix), added_before)

    def _forget_the_server(self) -> None:
        self._creator.forget_the_server()
        self.reader.forget_the_server()
        self.membership.forget_the_server()
        self._trimmer.forget_the_server()
        self._queues.wake_all()
