"""The Embedded and Memory stores: one SQLite database, behind a thread of its own."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from gateway.broker.stores.batcher import Batcher
from gateway.broker.stores.clock import SYSTEM_CLOCK, Clock
from gateway.broker.stores.errors import StoreFull
from gateway.broker.stores.saved_queue import DelayedSave
from gateway.broker.stores.sqlite.database import Database, Places, Unsaved
from gateway.broker.stores.sqlite.parked import SqliteParked
from gateway.broker.stores.sqlite.queue import SqliteQueue
from gateway.broker.stores.sqlite.reader import SqliteReader
from gateway.broker.stores.sqlite.thread import DatabaseThread
from gateway.broker.stores.store import FIRST_POSITION, OnLoss, OnWaiting, Stored
from gateway.broker.stores.usage import Usage
from gateway.plan.model import Capacity, Start, TriggerPlan

T = TypeVar("T")

# After a requeue. Finished events wait for the save in each `maintain`.
_SAVE_SECONDS = 0.05
_MOST_UNSAVED_ROWS = 20_000
_READS_BETWEEN_COUNTS = 8
_SECONDS_BETWEEN_FOLDER_CHECKS = 5


class SqliteStore:
    """The store as the event loop sees it.

    `save` writes the reader's cursor and every queue's changes in one transaction. A change of the triggers
    is saved before anything else is read or written, so it falls at one exact position of the log.
    """

    def __init__(
        self, folder: Callable[[], Path] | None, on_loss: OnLoss, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        """Without a folder, the store lives in memory."""
        self.on_loss = on_loss
        self.clock = clock
        self._thread = DatabaseThread(folder, on_loss, clock)
        self.reader = SqliteReader(self._thread, self._save_before_reading, on_loss)
        self.read, self.passed = self.reader.read, self.reader.passed
        self.parked = SqliteParked(self, is_of_removed_triggers=False)
        self.stranded = SqliteParked(self, is_of_removed_triggers=True)
        self._capacity = Capacity()
        self._wanted: Mapping[str, Start] = {}
        self._registered: Mapping[str, Start] | None = None
        self._queues: dict[str, SqliteQueue] = {}
        self._appends: Batcher[bytes] = Batcher(self._write)
        self._saving = asyncio.Lock()
        self._delayed_save = DelayedSave(self.save, _SAVE_SECONDS)
        self._reads = 0
        self._openings_seen = 0
        self._folder_checked_at = -math.inf

    def configure(self, capacity: Capacity, triggers: Sequence[TriggerPlan]) -> None:
        self._capacity = capacity
        wanted = {trigger.group: trigger.start for trigger in triggers}
        if wanted != self._wanted:
            self._thread.trigger_names = self._wanted = wanted

    def append(self, records: Sequence[bytes], *, is_reply: bool = False) -> Awaitable[None]:
        if self._thread.disk_is_full and not is_reply:
            raise StoreFull("the disk is full")
        return self._appends.submit(records)

    def queue(self, trigger: TriggerPlan, on_waiting: OnWaiting) -> SqliteQueue:
        queue = self._queues.get(trigger.group) or SqliteQueue(self, self._delayed_save.request)
        queue.trigger, queue.on_waiting = trigger, on_waiting
        return self._queues.setdefault(trigger.group, queue)

    @property
    def end(self) -> int:
        return self._thread.end or FIRST_POSITION

    async def history(self, since: float, until: float, after: str | None) -> list[Stored]:
        position = int(after) if after else None
        step = self.clock.wall_ahead()
        found = await self.call(lambda database: database.history(since - step, until - step, position))
        return [each._replace(stored_at=each.stored_at + step) for each in found]

    async def maintain(self) -> Usage:
        capacity, triggers, thread = self._capacity, self._wanted, self._thread
        # A full disk is reported by the appends that fail. Trimming may still free some of it.
        with contextlib.suppress(StoreFull):
            await self.save()
        now = self.clock.steady()
        if abs(now - self._folder_checked_at) >= _SECONDS_BETWEEN_FOLDER_CHECKS:
            self._folder_checked_at = now
            await thread.call(lambda _: thread.check_folder())

        def tidy(database: Database) -> list[str]:
            displaced = database.trim(capacity, now, disk_is_full=thread.disk_is_full)
            database.return_room(disk_is_full=thread.disk_is_full)
            thread.reserve_room()
            return displaced

        displaced = await thread.call(tidy)
        if self._openings_seen != thread.openings:
            self._openings_seen = thread.openings
            for queue in self._queues.values():
                queue.on_waiting(FIRST_POSITION)
        return replace(await self.call(lambda database: database.measure(triggers)), displaced=displaced)

    async def drop_backlog(self, group: str) -> bool:
        await self.save()
        is_dropped = await self.call(lambda database: database.drop_backlog(group))
        if is_dropped and group not in self._wanted:
            self._queues.pop(group, None)
        return is_dropped

    async def close(self) -> None:
        await self._appends.finish()
        await self._delayed_save.close()
        try:
            if self._thread.end is not None:
                await self.save()
        finally:
            await self._thread.close()

    async def call(self, work: Callable[[Database], T]) -> T:
        """Run work on the database's thread, once the triggers are registered. Raises StoreError."""
        await self.register_triggers()
        return await self._thread.call(work)

    async def register_triggers(self) -> None:
        """Save a change of the triggers, if there is one. Raises StoreError."""
        while self._registered is not self._wanted:
            await self.save()

    async def save(self) -> None:
        async with self._saving:
            now = self.clock.steady()
            wanted = self._wanted
            rows = {group: each for group, queue in self._queues.items() if (each := queue.changes_to_save())}
            unsaved = Unsaved(
                cursor=self.reader.cursor,
                gaps=self.reader.gaps_to_save(),
                rows=rows,
                triggers=None if wanted is self._registered else self._start_times(),
            )

            def write(database: Database) -> Places:
                database.save(unsaved, now)
                return database.places()

            self.reader.saved(await self._thread.call(write), unsaved.gaps)
            self._registered = wanted
            for group in rows.keys() & self._queues.keys():
                self._queues[group].saved(rows[group])

    async def _save_before_reading(self) -> None:
        """Save a change of the triggers, or a great many rows, before the reader goes on."""
        self._reads += 1
        if self._reads % _READS_BETWEEN_COUNTS == 0 and self._unsaved_rows() > _MOST_UNSAVED_ROWS:
            # If this fails, the next read counts again.
            self._reads -= 1
            await self.save()
        await self.register_triggers()

    def _start_times(self) -> dict[str, float | None]:
        """Return the steady time at which each trigger begins if it is new, or None if it names no time."""
        wall, step = self.clock.wall(), self.clock.wall_ahead()

        def steady_time(start: Start) -> float | None:
            time = start.bounds[0] if start.after_id and start.bounds else start.time
            if time is None:
                return None
            # A time in the future was read before the clock stepped back, or from another machine's clock.
            return time - (step if time <= wall else max(step, 0))

        return {group: steady_time(start) for group, start in self._wanted.items()}

    def _unsaved_rows(self) -> int:
        return sum(len(queue.changes) for queue in self._queues.values())

    async def _write(self, records: list[bytes]) -> None:
        now = self.clock.steady()
        first = await self.call(lambda database: database.append(records, now))
        self.reader.appended(first, records, now)
