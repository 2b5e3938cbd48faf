"""The triggers' queues on Redis. Each is the pending entries of the trigger's consumer group."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from time import monotonic
from typing import Any, Protocol

from msgspec import structs

from gateway.bounds.bounded_dict import BoundedDict
from gateway.bounds.clock import Clock
from gateway.stores.errors import StoreUnavailable
from gateway.stores.records import Parked
from gateway.stores.redis import pending
from gateway.stores.redis.entries import EntryId, epoch_in, id_in, id_text, parse_id, position_of
from gateway.stores.redis.measuring import HeldSize
from gateway.stores.redis.membership import Membership
from gateway.stores.redis.parked import RedisParked
from gateway.stores.redis.reader import Passed, RedisReader
from gateway.stores.redis.session import Pending, Session
from gateway.stores.redis.stream import MOST_AT_ONCE, RawEntry
from gateway.stores.redis.survey import GroupState
from gateway.stores.redis.trimming import StreamTrimmer
from gateway.stores.saved_queue import Changes, Row, SavedQueue
from gateway.stores.store import FIRST_POSITION, Entry, Failure, Progress

# Redis cannot say which of many waiting entries is due next, so a long queue is polled.
_POLL_SECONDS = 0.1
_LONGEST_POLL_SECONDS = 5
_POLL_SLOWDOWN = 1.3
_LOOKED_AHEAD = 64
_TAKES_BEFORE_STARTING_OVER = 32
_ADOPTED_AT_ONCE = 1000
_ADOPTING_SECONDS = 0.25


class RedisQueueOwner(Protocol):
    """What a queue needs from the Redis store that made it."""

    session: Session
    reader: RedisReader
    membership: Membership
    parked: RedisParked
    clock: Clock
    last_failures: BoundedDict[tuple[str, int], Failure]
    """By group and position, the response for a dead letter. A pending entry holds only its status."""

    def using(self, queue: "RedisQueue") -> AbstractAsyncContextManager[int]:
        """Save the queue's changes, and give the epoch of the server that the block runs on."""

    def register_again(self) -> None:
        """Have the groups set up again before the next command."""


class RedisQueue(SavedQueue):
    """One trigger's queue. A row is a pending entry: under this instance's name in flight, and else WAITING.

    `take` claims what it returns. `scan` does not, since most of what it finds goes on waiting.
    """

    size: HeldSize

    def __init__(self, store: RedisQueueOwner, save_soon: Callable[[], None]) -> None:
        super().__init__(store.clock, save_soon)
        self._store = store
        self._session = store.session
        self._redis = store.session.redis
        # The sizes of the rows that `size` counts, as far as they may be about to change.
        self._counted: dict[int, int] = {}
        self._last_taken: bytes | None = None
        self._takes = 0
        self._poll_seconds = _POLL_SECONDS
        self._waiting_at_survey = 0
        self._seemed_empty = False

    @property
    def _key(self) -> tuple[str, str]:
        return self._session.stream.key, self.trigger.group

    def covers(self, entry: Entry) -> bool:
        entry_id, end = id_in(entry.position), self.trigger.start.before_id
        if entry.group is None and entry.due_in is None:
            after = self._store.reader.served.get(self.trigger.group)
            if after is None or entry_id <= after:
                return False
        elif entry.due_in is None and (
            entry.position in self.in_flight or entry.position in self._without_row
        ):
            # A group that has joined again has a gap with entries that the reader has just served.
            return False
        return end is None or entry_id < parse_id(end)

    def is_ours(self, entry: Entry) -> bool:
        return epoch_in(entry.position) == self._session.epoch

    def mark_in_flight(self, entry: Entry) -> None:
        is_from_a_scan = entry.due_in is not None and entry.position not in self.in_flight
        if is_from_a_scan and not self.trigger.keeps_order:
            # Have the next save claim it, or `take` would return it too.
            self._change(Row(entry.position, len(entry.record), self._clock.steady(), entry.progress))
        super().mark_in_flight(entry)

    def requeue(self, entry: Entry, progress: Progress | None, seconds: float) -> None:
        self._poll_seconds = _POLL_SECONDS
        if progress and progress.last_failure:
            self._store.last_failures.put((self.trigger.group, entry.position), progress.last_failure)
        super().requeue(entry, progress, seconds)

    def passed_in_the_gap(self, position: int) -> None:
        """Have an entry that was read through this group acknowledged there, unless it gets a row."""
        if position not in self.in_flight:
            self.changes.setdefault(position, None)

    async def park(self, entry: Entry, reason: str) -> None:
        await self._store.parked.add(
            Parked(self.trigger.stored_name, reason, self._clock.wall(), entry.record)
        )
        self.finish(entry)

    async def take(self, count: int, size: int) -> tuple[list[Entry], float]:
        async with self._store.using(self) as epoch:
            due, seconds = await self._due(count)
            async with self._session.writing:
                found, tried = await self._session.claim(
                    self.trigger.group, due, pending.DUE_IDLE_MILLISECONDS, size
                )
                entries = self._entries(found, due, epoch)
                self.in_flight.update(entry.position for entry in entries)
        self._save_soon()
        self._last_taken = due[tried - 1]["message_id"] if tried else self._last_taken
        self._seemed_empty = seconds == math.inf
        # Another replica may requeue an entry that is due sooner.
        return entries, seconds if self._seemed_empty else min(seconds, _LONGEST_POLL_SECONDS)

    async def scan(self, start: int, count: int, size: int) -> tuple[list[Entry], bool]:
        # Before the save, so that all that comes before it has a row.
        gap = self._store.reader.first_of_gap(self.trigger.group)
        held = self.in_flight | self._without_row.keys()
        async with self._store.using(self) as epoch:
            last, is_all = (
                await self._safe_end_of_a_scan(epoch) if self.trigger.keeps_order else (math.inf, True)
            )
            last = min(last, gap - 1) if gap else last
            first = id_in(start) + (position_of(id_in(start), epoch) < start)
            listed = await self._waiting(first, count + len(held) + 1)
            ours = {id_text(id_in(position)) for position in held if epoch_in(position) == epoch}
            listed = [each for each in listed if each["message_id"] not in ours]
            in_order = [each for each in listed[:count] if parse_id(each["message_id"]) <= last]
            found, tried = await self._session.fetch(self.trigger.group, in_order, size)
        self._save_soon()
        return self._entries(found, listed, epoch), is_all and not gap and tried == len(listed)

    async def restart_attempts(self) -> None:
        async with self._store.using(self):
            start = 0
            while page := await self._waiting(start, MOST_AT_ONCE):
                start = parse_id(page[-1]["message_id"]) + 1
                pipeline = self._redis.pipeline(transaction=False)
                for each in page:
                    if (untried := pending.without_attempts(count := each["times_delivered"])) != count:
                        # With its idle time, so that one which a replica has taken meanwhile is left alone.
                        self._make_due(pipeline, [each["message_id"]], each["time_since_delivered"], untried)
                await pipeline.execute()

    async def surveyed(self, group: GroupState, epoch: int) -> None:
        """Learn of work that others have left, and make abandoned entries wait. Call it while `writing`."""
        waiting = group.pending.get(pending.WAITING, 0)
        if (
            not self.trigger.keeps_order
            and waiting
            and (waiting != self._waiting_at_survey or self._seemed_empty)
        ):
            self.on_waiting(FIRST_POSITION)
        self._waiting_at_survey = waiting
        ours = {*self.in_flight, *self.changes, *self._store.reader.positions(group.name)}
        give_up = monotonic() + _ADOPTING_SECONDS
        while sum(group.pending.values()) > waiting and monotonic() < give_up:
            listed, idle = await self._session.abandoned(
                group.name, ours, epoch, _ADOPTED_AT_ONCE, self._session.timeout
            )
            if not listed:
                return
            self.on_waiting(FIRST_POSITION)
            ids = [each["message_id"] for each in listed]
            # XCLAIM drops an entry whose record is gone, and only leaves it out of its reply.
            for left_out in set(ids).difference(await self._make_due(self._redis, ids, idle)):
                is_gone = not await self._session.stream.page(left_out, left_out)
                self._session.report_trimmed(group.name, int(is_gone))
            self.on_waiting(FIRST_POSITION)

    def add_writes(self, pipeline: Any, changes: Changes, epoch: int, *, renews: bool) -> list[int | None]:
        """Add the commands that save these changes. Return, for each, how many requeued ids it must give."""
        now, finished = self._clock.steady(), []
        alike: dict[tuple[int | None, int | None], list[bytes]] = defaultdict(list)
        for position, row in changes.items():
            if epoch_in(position) != epoch:
                continue
            if row is None:
                finished.append(id_text(id_in(position)))
            else:
                idle = None if position in self.in_flight else pending.idle_for((row.due or now) - now)
                alike[pending.count_for(row.progress, row.size), idle].append(id_text(id_in(position)))
        if renews:
            claimed = [at for at in self.in_flight - changes.keys() if epoch_in(at) == epoch]
            alike |= {(None, None): [id_text(id_in(at)) for at in claimed]} if claimed else {}
        for (count, idle), ids in alike.items():
            consumer = self._session.consumer if idle is None else pending.WAITING
            pipeline.xclaim(
                *self._key, consumer, 0, ids, idle=idle, retrycount=count, force=bool(count), justid=True
            )
        if finished:
            pipeline.xack(*self._key, *finished)
        expected = [None if idle is None else len(ids) for (_, idle), ids in alike.items()]
        return expected + [None] * bool(finished)

    def saved(self, changes: Changes) -> None:
        super().saved(changes)
        for position, row in changes.items():
            if (size := self._counted.pop(position, None)) is not None:
                self.size.add(-1, -size)
            if row and epoch_in(position) == self._session.epoch:
                self.size.add(1, row.size)
                if self.holds(position):
                    self._counted[position] = row.size

    def _make_due(self, redis: Any, ids: Sequence[bytes], least_idle: int, count: int | None = None) -> Any:
        due = pending.DUE_IDLE_MILLISECONDS
        return redis.xclaim(
            *self._key, pending.WAITING, least_idle, ids, idle=due, retrycount=count, justid=True
        )

    async def _safe_end_of_a_scan(self, epoch: int) -> tuple[EntryId, bool]:
        """Return the id up to which no entry can still join the waiting ones, and whether none will.

        Up to the last waiting id, the reader has read everything. So an entry that is not pending there by
        the second command has been left in this group, if the group is still a member at the third.
        """
        session, reader, group = self._session, self._store.reader, self.trigger.group
        summary = await self._redis.xpending(*self._key)
        last = parse_id(summary["max"]) if summary["pending"] else 0
        if summary["pending"] and await self._has_unadopted_entries(summary, epoch):
            return 0, False
        if group not in reader.served:
            return last, True
        elsewhere = await session.first_elsewhere(self._store.membership.reader, reader.positions, epoch)
        member = (await self._store.membership.members()).get(group)
        if not (member and member.joined_at and min(member.joined_at) <= reader.served.get(group, -1)):
            self._store.register_again()
            return 0, False
        return (last, True) if elsewhere is None else (min(last, elsewhere - 1), False)

    async def _has_unadopted_entries(self, summary: dict[str, Any], epoch: int) -> bool:
        """Whether an earlier instance had entries in flight, which do not wait yet."""
        if all(each["name"] == pending.WAITING for each in summary["consumers"]):
            return False
        group, reader = self.trigger.group, self._store.reader
        first = await self._session.first_elsewhere(
            group, lambda: {*self.in_flight, *self.changes, *reader.positions(group)}, epoch
        )
        return first is not None

    async def _due(self, count: int) -> tuple[list[Pending], float]:
        """Return due entries, going round the queue so that those at its front cannot starve the others."""
        self._takes += count > 1
        if self._takes >= _TAKES_BEFORE_STARTING_OVER:
            self._takes = 0
            self._last_taken = None
        start = parse_id(self._last_taken) + 1 if self._last_taken else 0
        due = await self._waiting(start, count, only_due=True)
        if not due and start:
            self._last_taken = None
            due = await self._waiting(0, count, only_due=True)
        if due:
            self._poll_seconds = _POLL_SECONDS
            return due, 0
        self._poll_seconds = min(self._poll_seconds * _POLL_SLOWDOWN, _LONGEST_POLL_SECONDS)
        ahead = await self._waiting(0, _LOOKED_AHEAD)
        seconds = min(
            (pending.seconds_until_due(each["time_since_delivered"]) for each in ahead), default=math.inf
        )
        return [], min(seconds, self._poll_seconds) if len(ahead) == _LOOKED_AHEAD else seconds

    async def _waiting(self, first: EntryId, count: int, *, only_due: bool = False) -> list[Pending]:
        listed: list[Pending] = await self._redis.xpending_range(
            *self._key,
            id_text(first),
            "+",
            count,
            consumername=pending.WAITING,
            idle=pending.DUE_IDLE_MILLISECONDS if only_due else None,
        )
        return listed

    def _entries(self, found: Sequence[RawEntry], listed: Sequence[Pending], epoch: int) -> list[Entry]:
        self._counted = {at: size for at, size in self._counted.items() if self.holds(at)}
        rows, entries = {each["message_id"]: each for each in listed}, []
        for raw in found:
            row, entry = rows[raw[0]], self._session.entry_of(raw, epoch)
            entry.due_in = pending.seconds_until_due(row["time_since_delivered"])
            entry.progress = progress = pending.progress_in(row["times_delivered"], self._clock.steady())
            if progress and progress.last_failure:
                remembered = self._store.last_failures.get((self.trigger.group, entry.position))
                entry.progress = structs.replace(progress, last_failure=remembered or progress.last_failure)
            self._counted[entry.position] = len(entry.record)
            entries.append(entry)
        return entries


class RedisQueues:
    """All triggers' queues, whose changes are saved in one pipeline. Each outlasts its trigger's removal."""

    def __init__(
        self,
        session: Session,
        membership: Membership,
        trimmer: StreamTrimmer,
        group_exists: Callable[[str], bool],
        renewal_seconds: float,
    ) -> None:
        self.by_group: dict[str, RedisQueue] = {}
        self._session = session
        self._membership = membership
        self._trimmer = trimmer
        self._group_exists = group_exists
        self._renewal_seconds = renewal_seconds
        self._renew_at = -math.inf

    def keep_only(self, groups: Collection[str]) -> None:
        self.by_group = {group: queue for group, queue in self.by_group.items() if group in groups}

    def wake_all(self) -> None:
        for queue in self.by_group.values():
            queue.on_waiting(FIRST_POSITION)

    def wake_ordered(self, position: int) -> None:
        """Tell the triggers that keep order that entries from this position on may be waiting."""
        for queue in self.by_group.values():
            if queue.trigger.keeps_order:
                queue.on_waiting(position)

    async def save(self, queues: Iterable[RedisQueue], passed: Sequence[Passed], epoch: int) -> None:
        """Write these queues' changes, and leave the passed entries for the members that did not get them."""
        if epoch != self._session.epoch:
            raise StoreUnavailable("Redis: the primary changed during a save")
        pipeline = self._session.redis.pipeline(transaction=False)
        if renews := bool(passed) and monotonic() >= self._renew_at:
            self._renew_at = monotonic() + self._renewal_seconds
        changes = {queue: queue.changes_to_save() for queue in queues}
        expected = [
            (queue.trigger.group, count)
            for queue, rows in changes.items()
            if (rows or (renews and queue.in_flight)) and self._group_exists(queue.trigger.group)
            for count in queue.add_writes(pipeline, rows, epoch, renews=renews)
        ]
        if any(each.entries for each in passed):
            await self._leave_for_others(pipeline, passed)
        for (group, count), reply in zip(expected, await pipeline.execute(), strict=False):
            # XCLAIM makes no row for an entry that is gone, and only leaves it out of its reply.
            self._session.report_trimmed(group, count - len(reply) if count else 0)
        for queue, rows in changes.items():
            if rows:
                queue.saved(rows)
                self._trimmer.acknowledged(id_in(at) for at, row in rows.items() if row is None)

    async def _leave_for_others(self, pipeline: Any, passed: Sequence[Passed]) -> None:
        """Make the entries wait, unfiltered, for each trigger that only another replica knows."""
        members = await self._membership.members()
        for served, entries in passed:
            for group in members.keys() - served.keys():
                member, alike = members[group], defaultdict(list)
                for position, size in entries if member.requests else ():
                    if id_in(position) > min(member.joined_at, default=0):
                        alike[pending.count_for(None, size)].append(id_text(id_in(position)))
                for count, ids in alike.items():
                    pipeline.xclaim(
                        *(
                            self._session.stream.key,
                            group.encode(errors="surrogateescape"),
                            pending.WAITING,
                            0,
                            ids,
                        ),
                        idle=pending.DUE_IDLE_MILLISECONDS,
                        retrycount=count,
                        force=True,
                        justid=True,
                    )
