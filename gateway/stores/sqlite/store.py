"""The Embedded and Memory stores as the event loop sees them: the store, its queues and its parked events."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from gateway.bounds.clock import SYSTEM_CLOCK, Clock
from gateway.plan.model import Capacity, Start, TriggerPlan
from gateway.stores import records
from gateway.stores.batcher import Batcher
from gateway.stores.disk import Disk
from gateway.stores.errors import StoreError, StoreFull, StoreUnavailable
from gateway.stores.records import Parked
from gateway.stores.saved_queue import DelayedSave, Row, SavedQueue
from gateway.stores.sqlite.database import Database, Places, Unsaved
from gateway.stores.sqlite.history import wall_time
from gateway.stores.sqlite.reader import SqliteReader
from gateway.stores.sqlite.thread import DatabaseThread, FilesGone
from gateway.stores.store import (
    FIRST_POSITION,
    UNTRIED,
    Entry,
    HistoryPage,
    HistoryQuery,
    OnLoss,
    OnWaiting,
    count_that_fits,
    number_in,
)
from gateway.stores.usage import Usage

T = TypeVar("T")

# After a requeue. Finished events wait for the save in each `maintain`.
_SAVE_SECONDS = 0.05
_MOST_UNSAVED_ROWS = 20_000
_READS_BETWEEN_COUNTS = 8
_SECONDS_BETWEEN_FOLDER_CHECKS = 5
# Times pass through JSON with 15 digits, which can move one that is due a little into the future.
_ROUNDING_SECONDS = 0.0001
_PAGE_EVENTS = 100
_PAGE_BYTES = 4 * 1024 * 1024


class SqliteStore:
    """One SQLite database, behind a thread of its own.

    `save` writes the reader's cursor and every queue's changes in one transaction. A change of the triggers
    is saved before anything else is read or written, so it falls at one exact position of the log.
    """

    def __init__(
        self,
        folder: Callable[[], Path] | None,
        on_loss: OnLoss,
        clock: Clock = SYSTEM_CLOCK,
        *,
        disk: Disk | None = None,
        mark: Path | None = None,
    ) -> None:
        """Without a folder, the store lives in memory. `mark` is the file of its `HighWaterMark`."""
        self.on_loss = on_loss
        self.clock = clock
        self.spare_size = 0
        self._disk = disk or Disk(None)
        self._disk.stores.add(self)
        self.thread = DatabaseThread(folder, lambda: self._wanted, on_loss, clock, self._disk, mark)
        self.reader = SqliteReader(self.thread, self._save_before_reading, on_loss)
        self.read, self.passed = self.reader.read, self.reader.passed
        self.parked = SqliteParked(self, is_of_removed_triggers=False)
        self.stranded = SqliteParked(self, is_of_removed_triggers=True)
        self._capacity = Capacity()
        self._wanted: Mapping[str, Start] = {}
        self._registered: Mapping[str, Start] | None = None
        self._queues: dict[str, SqliteQueue] = {}
        self._appends: Batcher[bytes] = Batcher(partial(self._write, is_history=True))
        self._copies: Batcher[bytes] = Batcher(partial(self._write, is_history=False))
        # Times must grow along the log, so the two kinds of write take turns.
        self._writing = asyncio.Lock()
        self._tidyings: Batcher[int] = Batcher(self._tidy)
        # As last measured, and what was admitted since.
        self._size = 0
        self._displaced: list[str] = []
        self._saving = asyncio.Lock()
        self._delayed_save = DelayedSave(self.save, _SAVE_SECONDS)
        self._reads = 0
        self._openings_saved = 0
        self._folder_checked_at = -math.inf

    def configure(self, capacity: Capacity, triggers: Sequence[TriggerPlan]) -> None:
        self._capacity = capacity
        wanted = {trigger.group: trigger.start for trigger in triggers}
        if wanted != self._wanted:
            self._wanted = wanted

    def append(
        self, records: Sequence[bytes], *, is_reply: bool = False, is_history: bool = True
    ) -> Awaitable[None]:
        size = sum(map(len, records))
        batcher = self._appends if is_history else self._copies
        if not (is_reply or self._disk.admits(size, self._size)):
            return self._append_after_tidying(batcher, records, size)
        self._size += size
        return batcher.submit(records)

    def queue(self, trigger: TriggerPlan, on_waiting: OnWaiting) -> "SqliteQueue":
        queue = self._queues.get(trigger.group) or SqliteQueue(self, self._delayed_save.request)
        queue.trigger, queue.on_waiting = trigger, on_waiting
        return self._queues.setdefault(trigger.group, queue)

    @property
    def end(self) -> int:
        return self.thread.end or FIRST_POSITION

    @property
    def lost(self) -> range:
        """The positions that went with a deleted or replaced file, and have been counted."""
        return self.thread.lost

    async def history(self, query: HistoryQuery, after: str | None) -> HistoryPage:
        position = None if after is None else number_in(after)
        await self.register_triggers()
        return await self.thread.history(query, position)

    async def history_begins(self) -> float | None:
        now = self.clock.steady()
        time = await self.call(lambda database: database.whole_since(now))
        return None if time is None else wall_time(time, self.clock.wall_ahead())

    async def maintain(self) -> Usage:
        await self.tidy(0)
        now, thread = self.clock.steady(), self.thread
        if abs(now - self._folder_checked_at) >= _SECONDS_BETWEEN_FOLDER_CHECKS:
            self._folder_checked_at = now
            await thread.call(lambda _: thread.check_folder())
        usage = await self.call(thread.measure)
        displaced, self._displaced = self._displaced, []
        return replace(usage, displaced=displaced)

    async def drop_backlog(self, group: str) -> bool:
        await self.save()
        is_dropped = await self.call(lambda database: database.drop_backlog(group))
        if is_dropped and group not in self._wanted:
            self._queues.pop(group, None)
        return is_dropped

    async def close(self) -> None:
        self._disk.stores.discard(self)
        await self._tidyings.finish()
        await self._appends.finish()
        await self._copies.finish()
        await self._delayed_save.close()
        try:
            if self.thread.end is not None:
                await self.save()
                await self.thread.call(self.thread.reopen_if_gone)
                await self.thread.call(self.thread.measure)
        finally:
            await self.thread.close()

    async def tidy(self, room_for: int) -> None:
        await self._tidyings.submit([room_for])

    async def call(self, work: Callable[[Database], T]) -> T:
        """Run work on the database's thread, once the triggers are registered. Raises StoreError."""
        await self.register_triggers()
        return await self.thread.call(work)

    async def register_triggers(self) -> None:
        """Save the triggers if they have changed, or if the database was opened anew. Raises StoreError."""
        while self._registered is not self._wanted or self._openings_saved != self.thread.openings:
            await self.save()

    async def save(self) -> None:
        async with self._saving:
            now = self.clock.steady()
            wanted, thread = self._wanted, self.thread
            rows = {group: each for group, queue in self._queues.items() if (each := queue.changes_to_save())}
            cursor, gaps = self.reader.cursor, self.reader.gaps_to_save()

            def write(database: Database) -> tuple[Places, int]:
                is_as_saved = wanted is self._registered and thread.openings == self._openings_saved
                triggers = None if is_as_saved else self._start_times(wanted)
                database.save(Unsaved(cursor, gaps, rows, triggers), now, thread.lost)
                return database.places(), thread.openings

            places, openings = await thread.call(write)
            self.reader.saved(places, gaps)
            self._registered = wanted
            for group in rows.keys() & self._queues.keys():
                self._queues[group].saved(rows[group])
            if self._openings_saved != openings:
                self._openings_saved = openings
                for queue in self._queues.values():
                    queue.on_waiting(FIRST_POSITION)

    async def _append_after_tidying(
        self, batcher: Batcher[bytes], records: Sequence[bytes], size: int
    ) -> None:
        """Append only if finished events, of any store on the disk, can make room. Raises StoreError."""
        if not await self._disk.make_room(self, size, lambda: self._disk.admits(size, self._size)):
            raise StoreFull("the disk is full, or nearly so and this broker has used its share")
        self._size += size
        await batcher.submit(records)

    async def _tidy(self, sizes_to_write: list[int]) -> None:
        """Save, remove finished events, and give back the room that they took."""
        capacity, disk, thread = self._capacity, self._disk, self.thread
        room_for, now = max(sizes_to_write, default=0), self.clock.steady()
        displaced: list[str] = []

        def tidy(database: Database) -> tuple[int, int]:
            database = thread.reopen_if_gone(database)
            if disk.lacks(room_for):
                # Between measurements, the disk counts each write twice.
                disk.refresh()
            lacking = disk.lacks(room_for)
            with thread.searching if lacking else contextlib.nullcontext():
                displaced.extend(database.trim(capacity, now, lacking if gives_way else 0))
                database.return_room(now, disk_is_short=bool(lacking))
            disk.refresh()
            return database.size(), database.spare_size()

        try:
            # A full disk is reported by the appends that fail. Trimming may still free some of it.
            with contextlib.suppress(StoreFull):
                await self.save()
            gives_way = bool(disk.lacks(room_for)) and disk.is_first_to_give_way(self)
            self._size, self.spare_size = await thread.call(tidy)
        except StoreError:
            self.spare_size = 0
            raise
        finally:
            self._displaced += displaced

    async def _save_before_reading(self) -> None:
        """Save a change of the triggers, or a great many rows, before the reader goes on."""
        self._reads += 1
        if self._reads % _READS_BETWEEN_COUNTS == 0 and self._unsaved_rows() > _MOST_UNSAVED_ROWS:
            # If this fails, the next read counts again.
            self._reads -= 1
            await self.save()
        await self.register_triggers()

    def _start_times(self, wanted: Mapping[str, Start]) -> dict[str, float | None]:
        """Return the steady time at which each trigger begins if it is new, or None if it names no time."""
        wall, step = self.clock.wall(), self.clock.wall_ahead()

        def steady_time(start: Start) -> float | None:
            time = start.bounds[0] if start.after_id and start.bounds else start.time
            if time is None:
                return None
            # A time in the future was read before the clock stepped back, or from another machine's clock.
            return time - (step if time <= wall else max(step, 0))

        return {group: steady_time(start.as_of(wall)) for group, start in wanted.items()}

    def _unsaved_rows(self) -> int:
        return sum(len(queue.changes) for queue in self._queues.values())

    async def _write(self, records: list[bytes], *, is_history: bool) -> None:
        async with self._writing:
            try:
                await self._write_where_a_restart_looks(records, is_history)
            except StoreFull:
                # The disk has filled since it was measured, or these are replies, which nothing held back.
                disk, size = self._disk, sum(map(len, records))
                await disk.make_room(self, size, lambda: disk.admits(size, 0))
                await self._write_where_a_restart_looks(records, is_history)

    async def _write_where_a_restart_looks(self, records: list[bytes], is_history: bool) -> None:
        now, thread = self.clock.steady(), self.thread
        for _ in range(2):
            try:
                first = await self.call(
                    lambda database: thread.append(database, records, now, is_history=is_history)
                )
            except FilesGone:
                # The old file can still be written, and then tells exactly how many events were unfinished.
                with contextlib.suppress(StoreError):
                    await self.save()
                await thread.call(thread.reopen_if_gone)
            else:
                self.reader.appended(first, records, now)
                return
        raise StoreUnavailable("its files are being deleted")


class SqliteQueue(SavedQueue):
    """One trigger's queue. `take` and `scan` also see unsaved changes, so delivery works on a full disk."""

    def __init__(self, store: SqliteStore, save_soon: Callable[[], None]) -> None:
        super().__init__(store.clock, save_soon)
        self._store = store

    def covers(self, entry: Entry) -> bool:
        start, starts = self.trigger.start, self._store.reader.starts
        is_from_the_reader = entry.group is None and entry.due_in is None
        if starts and is_from_the_reader and entry.position < starts.get(self.trigger.group, 0):
            return False
        bounds = start.bounds if start.after_id or start.before_id else None
        return bounds is None or bounds[0] <= entry.stored_at + self._clock.wall_ahead() < bounds[1]

    async def take(self, count: int, size: int) -> tuple[list[Entry], float]:
        now = self._clock.steady() + _ROUNDING_SECONDS
        entries, following = await self._fetch(None, count, size, lambda row: (row.due or 0) <= now, now)
        if following is None:
            return entries, math.inf
        return entries, max((following.due or 0) - now + _ROUNDING_SECONDS, 0)

    async def scan(self, start: int, count: int, size: int) -> tuple[list[Entry], bool]:
        await self._store.register_triggers()
        gap = self._store.reader.gaps.get(self.trigger.group)
        end = gap.start if gap else math.inf
        now = self._clock.steady() + _ROUNDING_SECONDS
        entries, following = await self._fetch(start, count, size, lambda row: row.position < end, now)
        return entries, not (following or gap)

    async def park(self, entry: Entry, reason: str) -> None:
        self._change(Row(entry.position, len(entry.record), None, UNTRIED, self._clock.wall(), reason))

    def is_ours(self, _entry: Entry) -> bool:
        return True

    async def restart_attempts(self) -> None:
        await self._store.save()
        group, now = self.trigger.group, self._clock.steady()
        await self._store.call(lambda database: database.waiting.restart_attempts(group, now))

    async def _fetch(
        self, start: int | None, count: int, size: int, is_wanted: Callable[[Row], bool], now: float
    ) -> tuple[list[Entry], Row | None]:
        """Return the first waiting entries for as long as they are wanted and fit, and the row after them.

        They come in the order of the log from `start`, or with None by due time.
        """
        # A save gives the events in flight a row, so it must not come between the lists below and the query.
        await self._store.register_triggers()
        group, changes, excluded = self.trigger.group, dict(self.changes), set(self.in_flight)

        def fetch(database: Database) -> tuple[list[tuple[Row, tuple[bytes, float] | None]], Row | None]:
            rows = database.waiting.first(group, count + 1, start, excluded=[*excluded, *changes])
            rows += [
                row
                for at, row in changes.items()
                if row and row.due is not None and at not in excluded and at >= (start or 0)
            ]
            rows.sort(key=attrgetter("due", "position") if start is None else attrgetter("position"))
            fitting = count_that_fits((row.size for row in takewhile(is_wanted, rows[:count])), size)
            chosen = sorted(rows[:fitting], key=attrgetter("position"))
            found = list(zip(chosen, database.chunks.fetch(row.position for row in chosen), strict=True))
            return found, rows[fitting] if fitting < len(rows) else None

        found, following = await self._store.call(fetch)
        if gone := [row.position for row, stored in found if stored is None]:
            self.changes |= dict.fromkeys(gone)
            uncounted = sum(position not in self._store.lost for position in gone)
            self._store.on_loss(uncounted, f"waiting events of {group} could not be read")
        return [
            Entry(row.position, *stored, True, due_in=max((row.due or 0) - now, 0), progress=row.progress)
            for row, stored in found
            if stored
        ], following


class SqliteParked:
    """Lists and removes either parked events or stranded ones, which removed triggers had not finished.

    An id is `PARKED_AT:POSITION:TRIGGER`.
    """

    def __init__(self, store: SqliteStore, *, is_of_removed_triggers: bool) -> None:
        self._store = store
        self._is_of_removed_triggers = is_of_removed_triggers

    async def page(self, after: str | None) -> list[tuple[str, Parked]]:
        key = _parse_id(after) if after else (-math.inf, 0, "")
        await self._store.save()
        return await self._store.call(lambda database: self._page_on_thread(database, *key))

    async def remove(self, ids: Sequence[str]) -> None:
        rows = [(trigger, position) for _, position, trigger in map(_parse_id, ids)]
        await self._store.call(lambda database: database.delete(rows))

    def _page_on_thread(
        self, database: Database, parked_at: float, position: int, trigger: str
    ) -> list[tuple[str, Parked]]:
        if self._is_of_removed_triggers:
            step = self._store.clock.wall_ahead()
            rows = [
                (name, row._replace(parked_at=(row.parked_at or 0) + step))
                for name, row in database.waiting.stranded_after((trigger, position), _PAGE_EVENTS)
            ]
        else:
            rows = database.waiting.parked_after((parked_at, position, trigger), _PAGE_EVENTS)
        page = []
        room = _PAGE_BYTES
        for (name, row), stored in zip(
            rows, database.chunks.fetch(row.position for _, row in rows), strict=True
        ):
            page.append(_item(name, row, stored[0] if stored else records.damaged(b"")))
            if (room := room - row.size) <= 0:
                break
        return page


def _item(trigger: str, row: Row, record: bytes) -> tuple[str, Parked]:
    parked = Parked(trigger, row.reason or records.STRANDED_REASON, row.parked_at or 0, record)
    return f"{parked.parked_at!r}:{row.position}:{trigger}", parked


def _parse_id(text: str) -> tuple[float, int, str]:
    parked_at, position, trigger = text.split(":", 2)
    return float(parked_at), int(position), trigger
