"""One trigger's queue in an SQLite store."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Collection
from operator import attrgetter
from typing import Protocol, TypeVar

from gateway.broker.stores.errors import StoreError
from gateway.broker.stores.progress import UNTRIED, Progress
from gateway.broker.stores.sqlite.database import Database
from gateway.broker.stores.sqlite.waiting import Row
from gateway.broker.stores.store import Entry, NextEntryTooLarge, OnLoss

T = TypeVar("T")

_SAVE_SECONDS = 0.05
_GAP_POLL_SECONDS = 0.02
# Times pass through JSON with 15 digits, which can move one that is due a little into the future.
_ROUNDING_SECONDS = 0.0001


class QueueOwner(Protocol):
    """What a queue needs from the store that made it."""

    on_loss: OnLoss
    clock: Callable[[], float]

    def call(self, work: Callable[[Database], T]) -> Awaitable[T]: ...

    async def save(self) -> None: ...

    async def register_triggers(self) -> None: ...


class SqliteQueue:
    """Collects the trigger's changes in memory, until the store saves those of all triggers at once.

    An event that is finished between two saves never gets a row. `take` also sees the unsaved changes, so
    delivery goes on while the disk is full.
    """

    def __init__(self, store: QueueOwner, group: str) -> None:
        self.is_ordered = False
        self.bounds: tuple[float, float] | None = None
        """If set, `take` finishes the events that were not stored between these two times."""
        self.on_waiting: Callable[[], None] = lambda: None
        self.changes: dict[int, Row | None] = {}
        """By position, the rows to write. None deletes one."""
        self._store = store
        self._group = group
        # The events in the trigger's hands, by position. One with no row in `waiting` yet has its size here,
        # so that the next save can write its row.
        self._without_row: dict[int, int] = {}
        self._with_row: set[int] = set()
        self._may_have_gap = asyncio.Event()
        self._has_urgent_changes = asyncio.Event()

    def look_again(self) -> None:
        """Check the database for gaps and waiting events."""
        self._may_have_gap.set()
        self.on_waiting()

    def changes_to_save(self, now: float) -> dict[int, Row | None]:
        """Return the changes, with a row for each event in hand, so that the cursor may pass those."""
        for position, size in self._without_row.items():
            self.changes[position] = Row(position, size, now, UNTRIED)
        self._with_row.update(self._without_row)
        self._without_row.clear()
        self._has_urgent_changes.clear()
        return dict(self.changes)

    def saved(self, changes: dict[int, Row | None]) -> None:
        """Forget the changes that a save has written, but keep any that were replaced during the save."""
        self.changes = {
            position: row
            for position, row in self.changes.items()
            if position not in changes or changes[position] is not row
        }

    async def wait(self) -> None:
        await self._may_have_gap.wait()

    async def read(self, size: int) -> list[Entry]:
        """Return the next events of the trigger's first gap: a part of the log that the reader passed."""
        now = self._store.clock()
        try:
            found = await self._store.call(lambda database: database.read_gap(self._group, size, now))
        except StoreError:
            # A call that timed out may still have made rows for those events.
            self.on_waiting()
            raise
        if found is None:
            self._may_have_gap.clear()
            return []
        self._with_row.update(position for position, _ in found)
        return [Entry(position, record) for position, record in found]

    async def take(self, count: int, size: int) -> tuple[list[Entry], float]:
        # A save gives the events in hand a row, so it must not come between the lists below and the query.
        await self._store.register_triggers()
        unsaved = [
            row
            for at, row in self.changes.items()
            if row and row.due is not None and at not in self._with_row
        ]
        excluded = [*self._with_row, *self.changes]
        now = self._store.clock() + _ROUNDING_SECONDS
        found, seconds = await self._store.call(
            lambda database: self._take_on_thread(database, unsaved, excluded, count, size, now)
        )
        if self.bounds:
            found = await self._within(*self.bounds, found)
        entries = []
        for row, record in found:
            if record is None:
                self.changes[row.position] = None
            else:
                self._with_row.add(row.position)
                entries.append(Entry(row.position, record, row.progress))
        if len(entries) < len(found):
            self._store.on_loss(
                len(found) - len(entries), f"waiting events of {self._group} could not be read"
            )
        return entries, seconds

    def keep(self, entry: Entry) -> None:
        if entry.position not in self._with_row:
            self._without_row[entry.position] = len(entry.record)

    def finish(self, entry: Entry) -> None:
        if self._without_row.pop(entry.position, None) is None:
            self._with_row.discard(entry.position)
            self.changes[entry.position] = None

    def put_back(self, entry: Entry, progress: Progress | None, seconds: float) -> None:
        self._change(Row(entry.position, len(entry.record), self._store.clock() + seconds, progress))

    async def park(self, entry: Entry, reason: str) -> None:
        self._change(Row(entry.position, len(entry.record), None, UNTRIED, self._store.clock(), reason))

    def is_ours(self, _entry: Entry) -> bool:
        return True

    async def restart_attempts(self) -> None:
        await self._store.save()
        now = self._store.clock()
        await self._store.call(lambda database: database.waiting.restart_attempts(self._group, now))

    async def keep_up(self) -> None:
        """Save soon after an event is put back or parked. Finished events wait for the save each second."""
        while await self._has_urgent_changes.wait():
            await asyncio.sleep(_SAVE_SECONDS)
            if self._has_urgent_changes.is_set():
                with contextlib.suppress(StoreError):
                    await self._store.save()

    async def close(self) -> None:
        """Let every event that is still in hand wait."""
        self.changes_to_save(self._store.clock())
        self._with_row.clear()

    async def _within(
        self, after: float, before: float, found: list[tuple[Row, bytes | None]]
    ) -> list[tuple[Row, bytes | None]]:
        """Return the events that were stored between these times, and finish the others."""
        chunks = await self._store.call(
            lambda database: [database.chunks.holding(row.position) for row, _ in found]
        )
        kept = []
        for (row, record), chunk in zip(found, chunks, strict=True):
            if chunk is None or after <= chunk.stored_at < before:
                kept.append((row, record))
            else:
                self.changes[row.position] = None
        return kept

    def _change(self, row: Row) -> None:
        self._without_row.pop(row.position, None)
        self._with_row.discard(row.position)
        self.changes[row.position] = row
        self._has_urgent_changes.set()

    def _take_on_thread(
        self,
        database: Database,
        unsaved: list[Row],
        excluded: Collection[int],
        count: int,
        size: int,
        now: float,
    ) -> tuple[list[tuple[Row, bytes | None]], float]:
        """Return the due rows with their records, and the seconds until it is worth asking again.

        The rows come from `unsaved` and from the table. A record is None if it is gone from the log.
        """
        rows = unsaved + database.waiting.first(
            self._group, count + 1, in_order=self.is_ordered, excluded=excluded
        )
        rows.sort(key=attrgetter("position") if self.is_ordered else attrgetter("due", "position"))
        gaps = [gap.start for gap in database.triggers.gaps() if gap.trigger == self._group]
        # An ordered trigger must not pass the events in its gap.
        end = gaps[0] if gaps and self.is_ordered else math.inf
        seconds = _GAP_POLL_SECONDS if end < math.inf else math.inf
        due: list[Row] = []
        for row in rows:
            assert row.due is not None
            if row.position >= end:
                break
            if row.due <= now and row.size > size and not due:
                raise NextEntryTooLarge(row.size)
            if row.due > now or row.size > size or len(due) == count:
                seconds = row.due - now + _ROUNDING_SECONDS if row.due > now else 0
                break
            size -= row.size
            due.append(row)
        due.sort(key=attrgetter("position"))
        return list(zip(due, database.chunks.fetch(row.position for row in due), strict=True)), seconds
