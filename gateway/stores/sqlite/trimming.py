"""Removes finished events from the log, also from between unfinished ones."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterable
from itertools import islice

from gateway.stores.sqlite.chunks import Chunk, Chunks
from gateway.stores.sqlite.waiting import Waiting
from gateway.stores.usage import Amount

_ROWS_AT_ONCE = 16_384
_WRITES_OF_COPIES_AT_ONCE = 256
_BYTES_AT_ONCE = 128 * 1024 * 1024
# A row is rewritten only for a real gain, or a backlog that drains would be copied again and again.
_KEPT_WHOLE_SHARE = 0.75


class Trimmer:
    """Sweeps the log once, from old to new. After that, a row is looked at only when an event in it ends."""

    def __init__(self, db: sqlite3.Connection, chunks: Chunks, waiting: Waiting) -> None:
        self._db = db
        self._chunks = chunks
        self._waiting = waiting
        self.whole_from = self._swept()
        """The furthest that a sweep has come. A trigger that begins in the past sets the sweep back."""

    def sweep(self, end: int, stored_before: float, excess: Amount) -> bool:
        """Remove the finished events before `end` that were stored before `stored_before`.

        Younger ones go too, until the sweep has covered `excess`. Return whether the sweep moved on.
        """
        swept = start = self._swept()
        events = size = 0
        due: list[Chunk] = []
        for chunk in islice(self._chunks.between(start, end), _ROWS_AT_ONCE):
            is_in_the_way = events < excess.events or size < excess.size
            if chunk.end > end or (chunk.stored_at >= stored_before and not is_in_the_way):
                break
            if size > _BYTES_AT_ONCE:
                break
            due.append(chunk)
            events += chunk.length
            size += chunk.size
            swept = chunk.end
        if due:
            self._compact(due, self._waiting.positions_between(due[0].first, swept))
            self._db.execute("UPDATE log_state SET swept = ?", (swept,))
            self.whole_from = max(self.whole_from, swept)
        return bool(due)

    def note_copies(self, start: int, end: int) -> None:
        """Mark positions as a replay's copies, before they are written. A restart forgets that."""
        self._db.execute("INSERT INTO copies VALUES (?, ?, FALSE)", (start, end))

    def sweep_copies(self, end: int) -> None:
        """Remove the finished copies before `end`, whatever their age."""
        query = (
            f"SELECT start, end FROM copies WHERE NOT is_swept AND end <= ? LIMIT {_WRITES_OF_COPIES_AT_ONCE}"
        )
        for start, stop in self._db.execute(query, (end,)).fetchall():
            self._compact(
                list(self._chunks.between(start, stop)), self._waiting.positions_between(start, stop)
            )
            self._db.execute("UPDATE copies SET is_swept = TRUE WHERE start = ?", (start,))
        self._db.execute(
            "DELETE FROM copies WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE first >= start AND first < end)"
        )

    def unswept_size(self, end: int) -> int:
        """Estimate the bytes of the rows that a sweep could still cover before `end`."""
        last = self._chunks.holding(end)
        return self._chunks.amount(self._swept(), last.first if last else end).size

    def release(self, positions: Iterable[int]) -> None:
        """Remove these records, whose rows in `waiting` were deleted, if a sweep has passed them."""
        ordered, swept = sorted(positions), self._swept()
        if not ordered:
            return
        query = "SELECT start, end FROM copies WHERE is_swept AND start <= ? AND end > ?"
        for start, end in [(0, swept), *self._db.execute(query, (ordered[-1], max(ordered[0], swept)))]:
            chunk = None
            for position in ordered[bisect_left(ordered, start) : bisect_left(ordered, end)]:
                if chunk is None or position >= chunk.end:
                    chunk = self._chunks.holding(position)
                    if chunk and chunk.end <= end:
                        self._compact([chunk], self._waiting.positions_between(chunk.first, chunk.end))

    def _compact(self, chunks: Iterable[Chunk], needed: dict[int, int]) -> None:
        """Delete or shrink rows, keeping the records in `needed`, which has their sizes by position."""
        for chunk in chunks:
            kept = {at: needed[at] for at in range(chunk.first, chunk.end) if at in needed} if needed else {}
            if not kept:
                self._chunks.delete(chunk)
            elif len(kept) < chunk.length and sum(kept.values()) < chunk.size * _KEPT_WHOLE_SHARE:
                self._chunks.keep_only(chunk, kept)

    def _swept(self) -> int:
        return int(self._db.execute("SELECT swept FROM log_state").fetchone()[0])
