"""One trigger's queue in an SQLite store."""

import math
from collections.abc import Awaitable, Callable
from itertools import takewhile
from operator import attrgetter
from typing import Protocol, TypeVar

from gateway.bounds.clock import Clock
from gateway.stores.progress import UNTRIED
from gateway.stores.saved_queue import Row, SavedQueue
from gateway.stores.sqlite.database import Database
from gateway.stores.sqlite.reader import SqliteReader
from gateway.stores.store import Entry, OnLoss, count_that_fits

T = TypeVar("T")

# Times pass through JSON with 15 digits, which can move one that is due a little into the future.
_ROUNDING_SECONDS = 0.0001


class QueueOwner(Protocol):
    """What a queue needs from the store that made it."""

    reader: SqliteReader
    on_loss: OnLoss
    clock: Clock

    @property
    def lost(self) -> range: ...

    def call(self, work: Callable[[Database], T]) -> Awaitable[T]: ...

    async def save(self) -> None: ...

    async def register_triggers(self) -> None: ...


class SqliteQueue(SavedQueue):
    """`take` and `scan` also see the unsaved changes, so delivery goes on while the disk is full."""

    def __init__(self, store: QueueOwner, save_soon: Callable[[], None]) -> None:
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
