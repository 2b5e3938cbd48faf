"""The Embedded and Memory stores: one SQLite database, behind a thread of its own."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from gateway.broker.stores.batcher import Batcher
from gateway.broker.stores.errors import StoreFull
from gateway.broker.stores.sqlite.database import Changes, Database
from gateway.broker.stores.sqlite.queue import SqliteQueue
from gateway.broker.stores.sqlite.reader import SqliteReader
from gateway.broker.stores.sqlite.shelves import SqliteShelf
from gateway.broker.stores.sqlite.thread import DatabaseThread
from gateway.broker.stores.store import Entry, OnLoss
from gateway.broker.stores.usage import Usage
from gateway.plan.model import Capacity, Start, TriggerPlan

T = TypeVar("T")

_MOST_UNSAVED_ROWS = 20_000
_READS_BETWEEN_COUNTS = 8
_SECONDS_BETWEEN_FOLDER_CHECKS = 5


class SqliteStore:
    """The store as the event loop sees it.

    `save` writes the reader's cursor and every queue's changes in one transaction. A change of the triggers
    is saved before anything else is read or written, so it falls at one exact position of the log.
    """

    def __init__(
        self, folder: Callable[[], Path] | None, on_loss: OnLoss, clock: Callable[[], float] = time.time
    ) -> None:
        """Without a folder, the store lives in memory."""
        self.on_loss = on_loss
        self.clock = clock
        self._thread = DatabaseThread(folder, on_loss)
        self.shared_log = SqliteReader(self._thread, self._save_before_reading, on_loss)
        self.parked = SqliteShelf(self, is_of_removed_triggers=False)
        self.stranded = SqliteShelf(self, is_of_removed_triggers=True)
        self._capacity = Capacity()
        self._wanted: Mapping[str, Start] = {}
        self._registered: Mapping[str, Start] | None = None
        self._queues: dict[str, SqliteQueue] = {}
        self._appends: Batcher[bytes] = Batcher(self._write)
        self._saving = asyncio.Lock()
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

    def queue(self, trigger: TriggerPlan, on_waiting: Callable[[], None]) -> SqliteQueue:
        # One object serves a trigger through its edits, so that unsaved changes carry over.
        queue = self._queues.setdefault(trigger.group, SqliteQueue(self, trigger.group))
        queue.is_ordered = trigger.ordered
        queue.bounds = trigger.start.bounds
        queue.on_waiting = on_waiting
        queue.look_again()
        return queue

    def stored_by_now(self) -> Callable[[Entry], bool]:
        end = self._thread.end or 0
        return lambda entry: bool(entry.position < end)

    async def maintain(self) -> Usage:
        capacity, triggers, thread = self._capacity, self._wanted, self._thread
        # A full disk is reported by the appends that fail. Trimming may still free some of it.
        with contextlib.suppress(StoreFull):
            await self.save()
        now = self.clock()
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
                queue.look_again()
        return replace(await self.call(lambda database: database.measure(triggers)), displaced=displaced)

    async def drop_backlog(self, group: str) -> bool:
        await self.save()
        is_dropped = await self.call(lambda database: database.drop_backlog(group))
        if is_dropped and group not in self._wanted:
            self._queues.pop(group, None)
        return is_dropped

    async def close(self) -> None:
        await self._appends.finish()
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
            now = self.clock()
            wanted = self._wanted
            queues = {queue: (group, queue.changes_to_save(now)) for group, queue in self._queues.items()}
            changes = Changes(
                cursor=self.shared_log.cursor,
                rows={group: rows for group, rows in queues.values() if rows},
                triggers=None if wanted is self._registered else wanted,
            )

            def write(database: Database) -> tuple[int, int, dict[str, int]]:
                database.save(changes, now)
                return database.cursor, database.end, database.triggers.starts_after(database.cursor)

            cursor, end, self.shared_log.starts = await self._thread.call(write)
            # The log may reach further than any append has reported: at the start, or after a time-out.
            self.shared_log.log_reaches(end)
            if self.shared_log.cursor is None:
                self.shared_log.cursor = cursor
            self._registered = wanted
            for queue, (_, rows) in queues.items():
                if rows:
                    queue.saved(rows)

    async def _save_before_reading(self) -> None:
        """Save a change of the triggers, or a great many rows, before the reader goes on."""
        self._reads += 1
        if self._reads % _READS_BETWEEN_COUNTS == 0 and self._unsaved_rows() > _MOST_UNSAVED_ROWS:
            # If this fails, the next read counts again.
            self._reads -= 1
            await self.save()
        await self.register_triggers()

    def _unsaved_rows(self) -> int:
        return sum(len(queue.changes) for queue in self._queues.values())

    async def _write(self, records: list[bytes]) -> None:
        now = self.clock()
        first = await self.call(lambda database: database.append(records, now))
        self.shared_log.appended(first, records)
