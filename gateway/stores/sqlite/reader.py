"""The one reader of an SQLite log."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence

from gateway.stores.sqlite.database import Database, Places
from gateway.stores.sqlite.thread import DatabaseThread
from gateway.stores.store import Entry, OnLoss

_FRESH_BYTES = 1024 * 1024
_READ_AT_ONCE = 256


class SqliteReader:
    """Reads the log once for all triggers, and each trigger's gap for that trigger alone.

    Recent appends come from memory, and older ones from SQLite.
    """

    def __init__(
        self, thread: DatabaseThread, save_before_reading: Callable[[], Awaitable[None]], on_loss: OnLoss
    ) -> None:
        self.cursor: int | None = None
        """The position after the last entry that was passed. None until the database has told it."""
        self.starts: Mapping[str, int] = {}
        """By group, the first position of each trigger that begins ahead of the cursor."""
        self.gaps: dict[str, range] = {}
        """By group, what a trigger has still to see of the log behind the cursor."""
        self._thread = thread
        self._save_before_reading = save_before_reading
        self._on_loss = on_loss
        self._saved_gaps: Mapping[str, range] = {}
        self._is_a_gaps_turn = False
        self._has_more = asyncio.Event()
        self._fresh: deque[tuple[int, Sequence[bytes], int, float]] = deque()
        self._end = 0
        self._fresh_bytes = 0

    def appended(self, first: int, records: Sequence[bytes], stored_at: float) -> None:
        size = sum(map(len, records))
        if self._fresh_bytes + size <= _FRESH_BYTES:
            self._fresh.append((first, records, size, stored_at))
            self._fresh_bytes += size
        self._end = max(self._end, first + len(records))
        self._has_more.set()

    def gaps_to_save(self) -> dict[str, tuple[range, int]]:
        """Return, by group, each gap as it was saved and the position that has been reached in it."""
        return {
            group: (gap, self.gaps[group].start if group in self.gaps else gap.stop)
            for group, gap in self._saved_gaps.items()
        }

    def saved(self, places: Places, written: Mapping[str, tuple[range, int]]) -> None:
        """Take in where the database says that the log and the triggers stand."""
        gaps = dict(places.gaps)
        for group, (gap, reached) in written.items():
            # The reader may have gone on during the save. Any other gap is a new one, as after a rebuild.
            if gaps.get(group) == range(reached, gap.stop):
                gaps[group] = self.gaps.get(group, range(0))
        self.gaps = {group: gap for group, gap in gaps.items() if gap}
        self._saved_gaps, self.starts = places.gaps, places.starts
        # A database that was rebuilt or replaced is ahead, and has given the triggers gaps instead.
        self.cursor = max(places.cursor, self.cursor or 0)
        # The log may reach further than any append has reported: at the start, or after a time-out.
        self._end = max(self._end, places.end)
        self._has_more.set()

    async def read(self, size: int) -> list[Entry]:
        while self.cursor is not None and self.cursor >= self._end and not self.gaps:
            self._has_more.clear()
            await self._has_more.wait()
        await self._save_before_reading()
        assert self.cursor is not None
        if self.gaps and (self._is_a_gaps_turn or self.cursor >= self._end):
            entries = await self._read_a_gap(next(iter(self.gaps)), size)
            self._is_a_gaps_turn = False
        else:
            entries = self._take_fresh(self.cursor) or await self._read_stored(self.cursor, size)
            self._is_a_gaps_turn = True
        return entries

    def passed(self, entry: Entry) -> None:
        if entry.group is None:
            self.cursor = max(entry.position + 1, self.cursor or 0)
        elif gap := self.gaps.get(entry.group):
            self._narrow(entry.group, range(entry.position + 1, gap.stop))

    def _take_fresh(self, start: int) -> list[Entry]:
        while self._fresh and self._fresh[0][0] <= start:
            first, records, size, stored_at = self._fresh.popleft()
            self._fresh_bytes -= size
            if start < first + len(records):
                return [Entry(*pair, stored_at, True) for pair in enumerate(records[start - first :], start)]
        return []

    async def _read_stored(self, start: int, size: int) -> list[Entry]:
        found, after = await self._thread.call(
            lambda database: database.chunks.read(start, database.end, _READ_AT_ONCE, size)
        )
        await self._save_before_reading()
        if self.cursor != start:
            return []
        first = found[0].position if found else after
        if first > start:
            self._on_loss(first - start, "a part of the store could not be read")
            self.cursor = first
        # Only up to the next hole, so that the next read counts it.
        return [entry for index, entry in enumerate(found) if entry.position == first + index]

    async def _read_a_gap(self, group: str, size: int) -> list[Entry]:
        gap = self.gaps[group]

        def read(database: Database) -> tuple[list[Entry], int]:
            found, after = database.chunks.read(gap.start, gap.stop, _READ_AT_ONCE, size)
            return database.waiting.without_a_row(group, found), after

        found, after = await self._thread.call(read)
        await self._save_before_reading()
        if self.gaps.get(group) != gap:
            return []
        # Taken out first, so that the next turn is another gap's.
        del self.gaps[group]
        self._narrow(group, range(found[0].position if found else after, gap.stop))
        for entry in found:
            entry.group = group
        return found

    def _narrow(self, group: str, gap: range) -> None:
        if gap:
            self.gaps[group] = gap
        else:
            self.gaps.pop(group, None)
