"""One trigger's queue on Redis, which is its consumer group."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Sequence
from time import monotonic
from typing import Protocol

from msgspec import structs

from gateway.bounded_dict import BoundedDict
from gateway.broker.stores.errors import StoreError
from gateway.broker.stores.progress import Failure, Progress
from gateway.broker.stores.records import Parked
from gateway.broker.stores.redis import pending
from gateway.broker.stores.redis.claims import Claims, Pending
from gateway.broker.stores.redis.client import translated
from gateway.broker.stores.redis.config import RedisConfig
from gateway.broker.stores.redis.connection import ReplyTooLarge
from gateway.broker.stores.redis.entries import EntryId, checksum_in, parse_id, record_of
from gateway.broker.stores.redis.groups import Group
from gateway.broker.stores.redis.measuring import HeldSize
from gateway.broker.stores.redis.parked import RedisParked
from gateway.broker.stores.redis.stream import MOST_AT_ONCE, Fields, RawEntry, Stream
from gateway.broker.stores.store import Entry, NextEntryTooLarge, OnLoss
from gateway.plan.model import TriggerPlan

_WRITE_SECONDS = 0.05
_PAUSE_AFTER_FAILURE_SECONDS = 0.5
# Redis cannot say which of many waiting entries is due next, so a long queue is polled.
_POLL_SECONDS = 0.1
_LONGEST_POLL_SECONDS = 5
_POLL_SLOWDOWN = 1.3
_LOOKED_AHEAD = 64
_TAKES_BEFORE_STARTING_OVER = 32
_COMPARED_BYTES = 512 * 1024


class QueueOwner(Protocol):
    """What a queue needs from the Redis store that made it."""

    config: RedisConfig
    stream: Stream
    parked: RedisParked
    consumer: str
    """This instance's name in every consumer group."""
    on_loss: OnLoss
    clock: Callable[[], float]
    last_failures: BoundedDict[tuple[str, bytes], Failure]
    """By group and id, the subscriber's response for a dead letter. A pending entry holds only its status."""

    async def ready(self, group: str) -> None:
        """Return once the stream and this group exist. Raises StoreError."""

    def one_server(self) -> contextlib.AbstractAsyncContextManager[str]:
        """Give the server's name, and make commands inside fail on any other. Raises StoreError."""

    def notice(self, error: StoreError) -> None:
        """Learn of a failed read, which may mean that the groups have to be created again."""

    def acknowledged(self, ids: Sequence[bytes]) -> None:
        """Learn of entries that may now be finished for every trigger."""


class RedisQueue:
    """Reads without blocking, when this instance has appended or the store's survey shows work."""

    def __init__(
        self, store: QueueOwner, trigger: TriggerPlan, size: HeldSize, on_waiting: Callable[[], None]
    ) -> None:
        self._store = store
        self._trigger = trigger
        self._size = size
        self._on_waiting = on_waiting
        self._stream = store.stream.for_another_reader()
        self._key = store.stream.key, trigger.group
        self._claims = Claims(store.stream.redis, *self._key, store.consumer, store.config.processing_timeout)
        self._end = parse_id(trigger.start.before_id) if trigger.start.before_id else None
        self._has_unread = asyncio.Event()
        self._has_unread.set()
        self._may_have_abandoned = True
        self._last_taken: bytes | None = None
        self._takes = 0
        self._poll_seconds = _POLL_SECONDS
        self._waiting_at_survey = 0
        self._seemed_empty = False
        self._not_pending: set[bytes] = set()
        self._read_from_former_server: set[bytes] = set()
        self._server: str | None = None
        self._to_compare: set[bytes] = set()
        self._server_changes = 0
        self._is_starting = True
        self._last_pending_at_start: EntryId | None = None

    def appended(self) -> None:
        self._has_unread.set()

    def use_server(self, server: str) -> None:
        if self._server not in (None, server):
            self.server_changed()
        self._server = server

    def server_changed(self) -> None:
        """The new server may not know of the latest reads, and then hands those entries out again.

        It may also lack the latest entries. If its clock is behind, it then gives their ids to new events.
        """
        self._read_from_former_server = set(self._not_pending)
        self._doubt_those_in_hand()
        self._server_changes += 1

    def report_missing(self) -> None:
        """Count entries that were gone when they were put back. Call `use_server` first."""
        self._report_trimmed(len(self._not_pending - self._read_from_former_server))
        self._not_pending.clear()

    def surveyed(self, group: Group) -> None:
        """Learn of work that other replicas or programs have left."""
        waiting = group.pending.get(pending.WAITING, 0)
        if waiting and (waiting != self._waiting_at_survey or self._seemed_empty):
            self._on_waiting()
        self._waiting_at_survey = waiting
        others = group.pending.keys() - {pending.WAITING, self._claims.consumer}
        if others or group.pending.get(self._claims.consumer, 0) > len(self._claims.ids):
            self._may_have_abandoned = True
        if group.unread or self._may_have_abandoned:
            self._has_unread.set()

    async def wait(self) -> None:
        await self._has_unread.wait()

    async def read(self, size: int) -> list[Entry]:
        self._has_unread.clear()
        try:
            await self._store.ready(self._trigger.group)
            async with self._on_one_server():
                return await self._take_over(size) if self._may_have_abandoned else await self._read_new(size)
        except StoreError as error:
            # The reply may be lost, and then its entries are pending under our name.
            self._may_have_abandoned = True
            self._store.notice(error)
            raise

    async def take(self, count: int, size: int) -> tuple[list[Entry], float]:
        await self._store.ready(self._trigger.group)
        await self._write()
        if self._trigger.ordered and await self._may_have_older_elsewhere():
            return [], _POLL_SECONDS
        due, seconds = await (self._due_in_order(count) if self._trigger.ordered else self._due(count))
        async with self._on_one_server():
            entries, handled = await self._claim(due, pending.DUE_IDLE_MILLISECONDS, size)
        self._size.add(-len(entries), -sum(len(entry.record) for entry in entries))
        if handled:
            self._last_taken = due[handled - 1]["message_id"]
        self._seemed_empty = seconds == math.inf
        if handled < len(due):
            return entries, 0
        # Another replica may put back an entry that is due sooner.
        return entries, seconds if self._seemed_empty else min(seconds, _LONGEST_POLL_SECONDS)

    def keep(self, entry: Entry) -> None:
        self._size.in_hand[entry.position] = len(entry.record)
        if entry.progress is None:
            # After a crash, this tells an edited filter that the earlier one had matched the event.
            self._claims.keep(entry.position, len(entry.record))

    def finish(self, entry: Entry) -> None:
        self._size.in_hand.pop(entry.position, None)
        self._claims.finish(entry.position)

    def put_back(self, entry: Entry, progress: Progress | None, seconds: float) -> None:
        self._size.in_hand[entry.position] = len(entry.record)
        self._poll_seconds = _POLL_SECONDS
        if progress and progress.last_failure:
            self._store.last_failures.put((self._trigger.group, entry.position), progress.last_failure)
        self._claims.put_back(entry.position, pending.count_for(progress, len(entry.record)), seconds)

    async def park(self, entry: Entry, reason: str) -> None:
        await self._store.parked.add(Parked(self._trigger.name, reason, self._store.clock(), entry.record))
        self.finish(entry)

    def is_ours(self, _entry: Entry) -> bool:
        return True

    async def restart_attempts(self) -> None:
        await self._store.ready(self._trigger.group)
        after = None
        while page := await self._waiting(after, MOST_AT_ONCE):
            after = page[-1]["message_id"]
            await self._claims.restart_attempts(page)

    async def keep_up(self) -> None:
        renewal_seconds = self._store.config.processing_timeout / 4
        renew_at = monotonic() + renewal_seconds
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(renew_at - monotonic()):
                    await self._claims.has_changes.wait()
            await asyncio.sleep(_WRITE_SECONDS)
            try:
                await self._write()
                if monotonic() >= renew_at:
                    await self._claims.renew()
                    renew_at = monotonic() + renewal_seconds
            except StoreError:
                await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)

    async def close(self) -> None:
        with contextlib.suppress(StoreError):
            await self._write()
            await self._claims.abandon()
        self._size.in_hand.clear()
        self.report_missing()

    @contextlib.asynccontextmanager
    async def _on_one_server(self) -> AsyncIterator[None]:
        """Notice a new server before any command reaches it, since an id is only true of its own server."""
        async with self._store.one_server() as server:
            self.use_server(server)
            changes = self._server_changes
            try:
                yield
            finally:
                if self._server_changes != changes:
                    self._doubt_those_in_hand()

    def _doubt_those_in_hand(self) -> None:
        self._read_from_former_server |= self._claims.ids
        self._claims.doubtful |= self._claims.ids
        self._to_compare |= self._claims.ids

    async def _clear_doubts(self) -> None:
        """Trust each doubtful id under which the server has the same event, so that it is not repeated."""
        while self._to_compare:
            ids = list(self._to_compare)
            try:
                found = await self._stream.fetch(ids, _COMPARED_BYTES)
            except NextEntryTooLarge:
                found = [(ids[0], {})]
            for entry_id, fields in found:
                self._to_compare.discard(entry_id)
                if (checksum := checksum_in(fields)) and checksum == self._claims.checksums.get(entry_id):
                    self._claims.doubtful.discard(entry_id)

    async def _write(self) -> None:
        async with self._on_one_server():
            await self._clear_doubts()
            written = await self._claims.write()
        for each in written.released:
            self._size.in_hand.pop(each, None)
            self._may_have_abandoned = True
            self._has_unread.set()
        self._store.acknowledged(written.finished)
        self._size.add(
            len(written.put_back), sum(self._size.in_hand.pop(each, 0) for each in written.put_back)
        )
        self._not_pending |= written.not_pending

    def _report_trimmed(self, events: int) -> None:
        if events:
            self._store.on_loss(events, f"pending entries of {self._key[1]} were trimmed by someone else")

    async def _read_new(self, size: int) -> list[Entry]:
        stream = self._stream
        if stream.seen.largest > size:
            self._has_unread.set()
            raise NextEntryTooLarge(stream.seen.largest + size)
        count = stream.count_for(size)

        async def read() -> list[RawEntry]:
            reply = await stream.redis.xreadgroup(
                self._key[1], self._claims.consumer, {stream.key: ">"}, count
            )
            return list(reply[0][1]) if reply else []

        try:
            found = await stream.limited(read, count, size)
        except (ReplyTooLarge, NextEntryTooLarge):
            self._may_have_abandoned = True
            self._has_unread.set()
            return []
        if len(found) == count:
            self._has_unread.set()
        self._claims.ids.update(entry_id for entry_id, _ in found)
        return [entry for entry_id, fields in found if (entry := self._entry(entry_id, fields, None))]

    async def _take_over(self, size: int) -> list[Entry]:
        """Claim the entries of a replica that died, of TriggerMesh, or of a read whose reply was lost."""
        abandoned, least_idle = await self._claims.abandoned(self._stream.count_for(size))
        self._may_have_abandoned = bool(abandoned)
        if self._trigger.ordered and not abandoned:
            self._on_waiting()
        self._has_unread.set()
        return (await self._claim(abandoned, least_idle, size))[0]

    async def _claim(self, wanted: list[Pending], least_idle: int, size: int) -> tuple[list[Entry], int]:
        """Read and claim as many as fit. Return those that we got, and how many were tried."""
        ids = [each["message_id"] for each in wanted]
        fitting = _count_that_fits(wanted, size)
        found = await self._stream.fetch(ids[:fitting] if fitting else ids, size, should_fit=bool(fitting))
        if gone := [entry_id for entry_id, fields in found if not fields]:
            # Only what is still pending counts. Another replica may have finished and trimmed the rest.
            with translated():
                self._report_trimmed(await self._stream.redis.xack(*self._key, *gone))
        # Last, since entries that were claimed and then not returned would stay in nobody's hands.
        present = [entry_id for entry_id, fields in found if fields]
        won = await self._claims.claim(present, least_idle) if present else set()
        entries = []
        for listed, (entry_id, fields) in zip(wanted, found, strict=False):
            if entry_id in won and (entry := self._entry(entry_id, fields, self._progress_of(listed))):
                entries.append(entry)
        return entries, len(found)

    async def _may_have_older_elsewhere(self) -> bool:
        """Whether an ordered trigger has to wait for entries that an earlier instance had in hand."""
        if self._is_starting:
            first, last = await self._claims.pending_elsewhere()
            self._last_pending_at_start = last = self._last_pending_at_start or last
            self._is_starting = bool(first and last and first <= last)
        return self._is_starting or self._may_have_abandoned

    async def _due(self, count: int) -> tuple[list[Pending], float]:
        """Return due entries, going round the queue so that those at its front cannot starve the others."""
        self._takes += count > 1
        if self._takes >= _TAKES_BEFORE_STARTING_OVER:
            self._takes = 0
            self._last_taken = None
        due = await self._waiting(self._last_taken, count, only_due=True)
        if not due and self._last_taken:
            self._last_taken = None
            due = await self._waiting(None, count, only_due=True)
        if due:
            self._poll_seconds = _POLL_SECONDS
            return due, 0
        self._poll_seconds = min(self._poll_seconds * _POLL_SLOWDOWN, _LONGEST_POLL_SECONDS)
        ahead = await self._waiting(None, _LOOKED_AHEAD)
        seconds = min(
            (pending.seconds_until_due(each["time_since_delivered"]) for each in ahead), default=math.inf
        )
        return [], min(seconds, self._poll_seconds) if len(ahead) == _LOOKED_AHEAD else seconds

    async def _due_in_order(self, count: int) -> tuple[list[Pending], float]:
        first = await self._waiting(None, count + 1)
        for index, each in enumerate(first):
            seconds = pending.seconds_until_due(each["time_since_delivered"])
            if seconds or index == count:
                return first[:index], seconds
        return first, math.inf

    async def _waiting(self, after: bytes | None, count: int, *, only_due: bool = False) -> list[Pending]:
        with translated():
            listed: list[Pending] = await self._stream.redis.xpending_range(
                *self._key,
                b"(" + after if after else b"-",
                "+",
                count,
                consumername=pending.WAITING,
                idle=pending.DUE_IDLE_MILLISECONDS if only_due else None,
            )
        return listed

    def _progress_of(self, listed: Pending) -> Progress | None:
        progress = pending.progress_in(listed["times_delivered"], self._store.clock())
        if progress and progress.last_failure:
            remembered = self._store.last_failures.pop((self._trigger.group, listed["message_id"]), None)
            return structs.replace(progress, last_failure=remembered or progress.last_failure)
        return progress

    def _entry(self, entry_id: bytes, fields: Fields, progress: Progress | None) -> Entry | None:
        """Return the entry, or finish it if it lies past the end of the trigger's bounds."""
        if entry_id in self._claims.doubtful:
            # It stays pending, and is taken over once the former server's entry has left our hands.
            return None
        self._claims.checksums[entry_id] = checksum_in(fields)
        if self._end and parse_id(entry_id) >= self._end:
            self._claims.finish(entry_id)
            return None
        tracking = {"triggermeshbackendid": entry_id.decode()} if self._store.config.tracking_id else None
        return Entry(entry_id, record_of(fields), progress, 0, tracking)


def _count_that_fits(listed: Sequence[Pending], size: int) -> int:
    """Count the leading entries whose sizes are known and fit. Raises NextEntryTooLarge."""
    for index, each in enumerate(listed):
        needed = pending.size_in(each["times_delivered"])
        if needed and needed > size and index == 0:
            raise NextEntryTooLarge(needed)
        if needed is None or needed > size:
            return index
        size -= needed
    return len(listed)
