"""The Redis store: one stream, a consumer group that reads it, and another for each trigger.

It needs only stream commands, and no key but the stream and its parked twin, so that a narrow ACL will do.
"""

import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gateway.bounds.bounded_dict import BoundedDict
from gateway.bounds.clock import SYSTEM_CLOCK, Clock
from gateway.http.sinks.networks import Network
from gateway.plan.model import Capacity, Start, TriggerPlan
from gateway.stores.batcher import Batcher, in_parts
from gateway.stores.errors import NotDurable, StoreError, StoreFull, StoreUnavailable
from gateway.stores.progress import Failure
from gateway.stores.redis import pending
from gateway.stores.redis.client import (
    StreamOrGroupGone,
    retried_after_a_failover,
    translated,
)
from gateway.stores.redis.clock_steps import DueTimes
from gateway.stores.redis.config import RedisConfig
from gateway.stores.redis.durability import Durability
from gateway.stores.redis.entries import (
    EntryId,
    fields_for,
    id_at,
    id_in,
    id_text,
    parse_id,
    position_of,
    record_of,
    time_of,
)
from gateway.stores.redis.groups import GroupCreator
from gateway.stores.redis.losses import MissedEntries, RollbackWatch, mark_of
from gateway.stores.redis.maintenance import Maintenance
from gateway.stores.redis.measuring import most_unfinished
from gateway.stores.redis.membership import Membership, gaps_in
from gateway.stores.redis.parked import RedisParked
from gateway.stores.redis.queue import RedisQueue
from gateway.stores.redis.reader import Passed, RedisReader
from gateway.stores.redis.removals import RedisStranded, Removals
from gateway.stores.redis.session import DeadConsumers, Session
from gateway.stores.redis.survey import Survey, take_survey
from gateway.stores.redis.trimming import StreamTrimmer
from gateway.stores.registration import Registration
from gateway.stores.saved_queue import DelayedSave
from gateway.stores.start_notes import StartNotes
from gateway.stores.store import FIRST_POSITION, Entry, OnLoss, OnWaiting, Stored
from gateway.stores.usage import Usage

_COMMANDS_AT_ONCE = 512
_BYTES_AT_ONCE = 4 * 1024 * 1024
_PARKING_HEADROOM = 4
_FAILURES_REMEMBERED = 2000
_SAVE_SECONDS = 0.2
_MOST_UNSAVED_ENTRIES = 10_000


class RedisStore:
    """A save writes the triggers' rows, and only then acknowledges the entries in the reader's group."""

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
        self.membership = Membership(stream, config.group_prefix)
        self.reader = RedisReader(session, self.membership.reader, self._others_have_read)
        parked_key = config.parked_stream
        # In a Cluster, the two streams can have different primaries.
        of_parked = (
            Durability(session.client, config, parked_key, clock) if config.is_cluster else session.durability
        )
        self.parked = RedisParked(
            self.session.redis, parked_key, of_parked, mark_of(config, parked_key, notes.folder, on_loss)
        )
        mark = mark_of(config, stream.key, notes.folder, on_loss)
        self._rollbacks = RollbackWatch(stream, session.durability, mark, session.begin_an_epoch)
        self._due_times = DueTimes(stream, session.durability.server_clock)
        self._dead_consumers = DeadConsumers(session, on_loss)
        self._prefix = config.group_of("")
        self._removals = Removals(session, self.membership, self._prefix, clock)
        self._trimmer = StreamTrimmer(stream)
        self._maintenance = Maintenance(
            config.keep_entries,
            stream,
            self.membership.reader,
            self.parked,
            self._removals,
            self._trimmer,
            clock,
        )
        self.stranded = RedisStranded(stream, self._removals, self._trimmer, clock)
        self._setup = GroupCreator(self.session.redis, config.stream, notes, on_loss)
        self._missed = MissedEntries(stream, on_loss)
        self._groups = Registration(self._register)
        self._registered_epoch: int | None = None
        self._queues: dict[str, RedisQueue] = {}
        self._appends: Batcher[bytes] = Batcher(self._write)
        self._renewal_seconds = config.processing_timeout / 4
        self._renew_at = -math.inf
        self._delayed_save = DelayedSave(self._save, min(_SAVE_SECONDS, self._renewal_seconds))

    @property
    def end(self) -> int:
        return position_of(self.session.last_id + 1, 0)

    def configure(self, capacity: Capacity, triggers: Sequence[TriggerPlan]) -> None:
        self._maintenance.capacity = capacity
        self.parked.most_bytes = capacity.max_bytes * _PARKING_HEADROOM
        self.reader.watches_for_others = any(trigger.keeps_order for trigger in triggers)
        wanted = {trigger.group: trigger.start for trigger in triggers}
        for group in self._groups.wanted.keys() - wanted.keys():
            self._removals.begin(group, self.session.last_id)
        if wanted != self._groups.wanted:
            self._groups.wanted = wanted
        self._removals.restore(wanted)

    def queue(self, trigger: TriggerPlan, on_waiting: OnWaiting) -> RedisQueue:
        size = self._maintenance.meter.size_of(trigger.group)
        queue = self._queues.get(trigger.group) or RedisQueue(self, size, self._delayed_save.request)
        queue.trigger, queue.on_waiting, queue.size = trigger, on_waiting, size
        return self._queues.setdefault(trigger.group, queue)

    def append(self, records: Sequence[bytes], *, is_reply: bool = False) -> Awaitable[None]:
        return self._appends.submit(records)

    async def read(self, size: int) -> list[Entry]:
        await self.reader.wait()
        if sum(len(each.entries) for each in self.reader.unsaved) > _MOST_UNSAVED_ENTRIES:
            await self._save()
        async with self._registered() as epoch:
            await self.reader.fetch(size, epoch)
        await self._ready()
        self._delayed_save.request()
        return self.reader.unpassed(self._groups.wanted)

    def passed(self, entry: Entry) -> None:
        self.reader.passed(entry)
        if entry.group is not None and entry.position not in (queue := self._queues[entry.group]).in_flight:
            # It is pending in the trigger's own group, and is acknowledged there unless it gets a row.
            queue.changes.setdefault(entry.position, None)

    async def history(self, since: float, until: float, after: str | None) -> list[Stored]:
        first, last = parse_id(after) + 1 if after else id_at(since), id_at(until) - 1
        found = await self._stream.page(id_text(first), id_text(last)) if first <= last else []
        return [Stored(text.decode(), time_of(parse_id(text)), record_of(fields)) for text, fields in found]

    async def maintain(self) -> Usage:
        with translated():
            await self.session.client.primary.check()
        async with self._registered(checks_replicas=True) as epoch:
            async with self.session.writing:
                await self._save_all(epoch)
                added, found = self._rollbacks.added, await self._survey()
                await self._act_on(found, epoch)
            await self._save_the_mark(found, added)
            await self._dead_consumers.sweep(found, self.clock.steady())
            if await self._due_times.correct(found):
                self._wake_the_queues()
            # After the survey, so that a trigger restored meanwhile keeps every entry in it.
            wanted = self._groups.wanted
            memory_used = self.session.durability.memory_used
            usage = await self._maintenance.run(found, wanted, self.clock.steady(), memory_used)
        if wanted.keys() - self.membership.served_in(found).keys():
            self.register_again()
        warnings = self.session.durability.warnings
        return replace(usage, read_problems=dict(self._setup.problems), warnings=warnings)

    async def drop_backlog(self, group: str) -> bool:
        if group in self._groups.wanted:
            return False
        is_dropped = await self._removals.drop(group)
        if is_dropped:
            self._trimmer.start_over()
            self.register_again()
        return is_dropped

    async def close(self) -> None:
        await self._appends.finish()
        await self._delayed_save.close()
        await self._groups.close()
        if self._registered_epoch is not None:
            # This leaves the groups where another replica, or TriggerMesh, can go on at once.
            with suppress(StoreError):
                async with self.session.one_server() as epoch, self.session.writing:
                    await self._save_all(epoch)
                    added, found = self._rollbacks.added, await self._survey()
                    await self._act_on(found, epoch, is_final=True)
                    await self._save_the_mark(found, added)
                    await self.parked.save_the_mark()
                    await self.reader.abandon()
        await self.session.client.close()

    @asynccontextmanager
    async def using(self, queue: RedisQueue) -> AsyncIterator[int]:
        async with self._registered() as epoch:
            if problem := self._setup.problems.get(queue.trigger.group):
                raise StoreUnavailable(problem)
            if queue.changes:
                async with self.session.writing:
                    await self._save_rows([queue], (), epoch)
            yield epoch

    def register_again(self) -> None:
        self._groups.done = None

    # Appending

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

    # Saving

    async def _save(self) -> None:
        try:
            async with self._registered() as epoch, self.session.writing:
                await self._save_all(epoch)
        finally:
            if any(queue.in_flight for queue in self._queues.values()):
                # Their claims have to be renewed, and their ends saved.
                self._delayed_save.request()

    async def _save_all(self, epoch: int) -> None:
        unsaved = self.reader.unsaved
        passed = [Passed(each.served, list(each.entries)) for each in unsaved]
        await self._save_rows(list(self._queues.values()), passed, epoch)
        if ids := [id_text(id_in(at)) for each in passed for at, _ in each.entries]:
            await self.session.redis.xack(self._stream.key, self.membership.reader, *ids)
        for each, saved in zip(unsaved, passed, strict=False):
            del each.entries[: len(saved.entries)]
        while len(unsaved) > 1 and not unsaved[0].entries:
            unsaved.popleft()

    async def _save_rows(self, queues: Iterable[RedisQueue], passed: Sequence[Passed], epoch: int) -> None:
        """Write these queues' changes, and leave the passed entries for the members that did not get them."""
        if epoch != self.session.epoch:
            raise StoreUnavailable("Redis: the primary changed during a save")
        pipeline = self.session.redis.pipeline(transaction=False)
        if renews := bool(passed) and time.monotonic() >= self._renew_at:
            self._renew_at = time.monotonic() + self._renewal_seconds
        changes = {queue: queue.changes_to_save() for queue in queues}
        expected = [
            (queue.trigger.group, count)
            for queue, rows in changes.items()
            if (rows or (renews and queue.in_flight)) and queue.trigger.group in self._setup.created
            for count in queue.add_writes(pipeline, rows, epoch, renews=renews)
        ]
        if any(each.entries for each in passed):
            await self._leave_for_others(pipeline, passed)
        for (group, count), reply in zip(expected, await pipeline.execute(), strict=False):
            # XCLAIM makes no row for an entry that is gone, and only leaves it out of its reply.
            self.session.report_trimmed(group, count - len(reply) if count else 0)
        for queue, rows in changes.items():
            if rows:
                queue.saved(rows)
                self._trimmer.acknowledged(id_in(at) for at, row in rows.items() if row is None)

    async def _leave_for_others(self, pipeline: Any, passed: Sequence[Passed]) -> None:
        """Make the entries wait, unfiltered, for each trigger that only another replica knows."""
        members = await self.membership.members()
        for served, entries in passed:
            for group in members.keys() - served.keys():
                member, alike = members[group], defaultdict(list)
                for position, size in entries if member.requests else ():
                    if id_in(position) > min(member.joined_at, default=0):
                        alike[pending.count_for(None, size)].append(id_text(id_in(position)))
                for count, ids in alike.items():
                    pipeline.xclaim(
                        *(self._stream.key, group.encode(errors="surrogateescape"), pending.WAITING, 0, ids),
                        idle=pending.DUE_IDLE_MILLISECONDS,
                        retrycount=count,
                        force=True,
                        justid=True,
                    )

    # Keeping the groups in step with the triggers

    async def _ready(self) -> None:
        await self._groups.ensure()
        while self._registered_epoch != self.session.epoch:
            self.register_again()
            await self._groups.ensure()

    @asynccontextmanager
    async def _registered(self, *, checks_replicas: bool = False) -> AsyncIterator[int]:
        """Give the epoch of a server on which the groups are set up, and run the block on that server."""
        try:
            while True:
                await self._ready()
                async with self.session.one_server(checks_replicas=checks_replicas) as epoch:
                    if epoch == self._registered_epoch:
                        yield epoch
                        return
        except StreamOrGroupGone:
            self.register_again()
            raise

    async def _register(self, wanted: Mapping[str, Start]) -> None:
        membership = self.membership
        async with self.session.one_server(checks_replicas=True):
            await self._rollbacks.check()
        async with self.session.one_server(checks_replicas=True) as epoch, self.session.writing:
            # The labels of a group that is gone must not count for one that is made in its place.
            members = await membership.members()
            existing = await self._setup.existing_groups()
            await membership.leave(members[name] for name in members.keys() - existing)
            await self._setup.run(wanted, existing)
            if self._registered_epoch not in (None, epoch) or (
                self._registered_epoch is None
                and self._missed.has_fallen_behind(await self._survey(), membership.reader)
            ):
                await self._missed.reset_counts([membership.reader, *wanted])
            await self._save_all(epoch)
            self._queues = {
                name: queue
                for name, queue in self._queues.items()
                if name in {*existing, *self._groups.wanted}
            }

            found = await self._survey()
            members = membership.members_in(found)
            # At the start, any other member was most likely removed while no gateway ran.
            ran = members if self._registered_epoch is None else self.reader.served
            if removed := (members.keys() & ran.keys()) - wanted.keys():
                for name in removed:
                    self._removals.begin(name, found.last_id)
                await membership.move_along(found, is_final=True)
                await membership.leave(members[name] for name in removed)
            if wanted:
                await membership.create_reader(found)
                found = await self._survey()
            if membership.reader in found.groups:
                unjoined = (wanted.keys() & self._setup.created) - self.membership.served_in(found).keys()
                await membership.join(found.groups[name] for name in unjoined & found.groups.keys())
                found = await self._survey() if unjoined else found
            self.reader.serve(
                {name: after for name, after in self.membership.served_in(found).items() if name in wanted}
            )
            # Before any read, which would hide that entries were trimmed unread.
            await self._act_on(found, epoch)
            self._registered_epoch = epoch

    async def _survey(self) -> Survey:
        before = self._rollbacks.moment()
        found = await take_survey(
            self.session.redis, self._stream.key, self.membership.reader, dict(self._setup.starts)
        )
        if self._rollbacks.compare(found.end, before):
            raise StoreUnavailable("Redis: the stream has gone back to an earlier state")
        self.session.note_id(found.last_id)
        return found

    async def _save_the_mark(self, found: Survey, added_before: int) -> None:
        # With no trigger, nobody waits for what the reader has yet to read.
        reader = self.membership.reader if self._groups.wanted else ""
        await self._rollbacks.save_mark(most_unfinished(found, reader, self._prefix), added_before)

    async def _act_on(self, found: Survey, epoch: int, *, is_final: bool = False) -> None:
        """Stamp removed triggers, tell of work that others have left, and move the groups along."""
        await self._removals.stamp(found, self._groups.wanted)
        reader = self.membership.reader
        wanted = self._groups.wanted.keys() & self._setup.created & found.groups.keys()
        found.gaps = gaps_in(found, self.membership.members_in(found), self._groups.wanted)
        # If a connection was lost meanwhile, the next survey first finds out whether the server is new.
        if self.session.durability.is_current:
            self._missed.report(found, {reader, *found.gaps} if wanted else ())
        gaps = {name: gap for name, gap in found.gaps.items() if name in wanted}
        for name in self.reader.surveyed(found.groups.get(reader), gaps) & self._queues.keys():
            self._queues[name].on_waiting(position_of(gaps[name].start, 0))
        for name in wanted & self._queues.keys():
            await self._queues[name].surveyed(found.groups[name], epoch)
        await self.membership.move_along(found, is_final=is_final)

    def _others_have_read(self, position: int) -> None:
        for queue in self._queues.values():
            if queue.trigger.keeps_order:
                queue.on_waiting(position)

    def _forget_the_server(self) -> None:
        self._setup.forget_the_server()
        self.reader.forget_the_server()
        self.membership.forget_the_server()
        self._trimmer.forget_the_server()
        self._wake_the_queues()

    def _wake_the_queues(self) -> None:
        for queue in self._queues.values():
            queue.on_waiting(FIRST_POSITION)
