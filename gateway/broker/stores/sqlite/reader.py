"""The one reader of an SQLite log."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence

from gateway.broker.stores.sqlite.database import READ_AT_ONCE
from gateway.broker.stores.sqlite.thread import DatabaseThread
from gateway.broker.stores.store import Entry, OnLoss

_FRESH_BYTES = 1024 * 1024


class SqliteReader:
    """Reads the log once for all triggers. Recent appends come from memory, and older ones from SQLite."""

    def __init__(
        self, thread: DatabaseThread, save_before_reading: Callable[[], Awaitable[None]], on_loss: OnLoss
    ) -> None:
        self.starts: Mapping[str, int] = {}
        self.cursor: int | None = None
        """The position after the last entry that was passed. None until the database has told it."""
        self._thread = thread
        self._save_before_reading = save_before_reading
        self._on_loss = on_loss
        self._appended = asyncio.Event()
        self._fresh: deque[tuple[int, Sequence[bytes], int]] = deque()
        self._end = 0
        self._fresh_bytes = 0

    def appended(self, first: int, records: Sequence[bytes]) -> None:
        size = sum(map(len, records))
        if self._fresh_bytes + size <= _FRESH_BYTES:
            self._fresh.append((first, records, size))
            self._fresh_bytes += size
        self.log_reaches(first + len(records))

    def log_reaches(self, end: int) -> None:
        self._end = max(self._end, end)
        self._appended.set()

    async def wait(self) -> None:
        while self.cursor is not None and self.cursor >= self._end:
            self._appended.clear()
            await self._appended.wait()

    async def read(self, size: int) -> list[Entry]:
        await self._save_before_reading()
        assert self.cursor is not None
        start = self.cursor
        if fresh := self._take_fresh(start):
            return fresh
        found, after = await self._thread.call(
            lambda database: database.chunks.read(start, database.end, READ_AT_ONCE, size)
        )
        await self._save_before_reading()
        first = found[0][0] if found else after
        if first > start:
            self._on_loss(first - start, "a part of the store could not be read")
            self.cursor = first
        # Only up to the next hole, so that the next read counts it.
        return [Entry(at, record) for index, (at, record) in enumerate(found) if at == first + index]

    def passed(self, entry: Entry) -> None:
        self.cursor = entry.position + 1

    def _take_fresh(self, start: int) -> list[Entry]:
        while self._fresh and self._fresh[0][0] <= start:
            first, records, size = self._fresh.popleft()
            self._fresh_bytes -= size
            if start < first + len(records):
                return [Entry(*pair) for pair in enumerate(records[start - first :], start)]
        return []
