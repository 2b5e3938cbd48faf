"""Reads the log by time. A page's `next` is the position that divides what is done from what is left.

At a low rate, each event has a row of its own, and Python reacquires the GIL for each column of each row. So
SQLite joins a slice of rows into one value. Python also searches that value faster than SQLite's `instr`.
"""

import json
import sqlite3
from collections.abc import Iterator
from time import monotonic, sleep

from gateway.stores.sqlite.chunks import FIRST_OF_ROW_WITH, Chunk, Chunks, records_in
from gateway.stores.sqlite.timeline import TimeShifts
from gateway.stores.store import (
    HISTORY_PAGE_BYTES,
    HISTORY_PAGE_EVENTS,
    HISTORY_STEP_SECONDS,
    HistoryPage,
    HistoryQuery,
    Stored,
)

_MILLION = 1_000_000
_ROUNDING_SECONDS = 0.00001
_SLICE_ROWS = 1024
# Searching this much holds the GIL for about a quarter of a millisecond.
_SLICE_BYTES = 1024 * 1024
_JOINED = "CAST(group_concat(records, '') AS BLOB)"
_IN_SLICE = "FROM chunks WHERE first >= :low AND first < :high"
_MICROSECONDS = f"CAST((stored_at - :shift) * {_MILLION} AS INTEGER)"


class History:
    """One step through the log. Its methods block."""

    def __init__(self, db: sqlite3.Connection, shifts: TimeShifts, wall_ahead: float) -> None:
        self._db = db
        self._chunks = Chunks(db, shifts)
        self._shift = shifts.moments
        self._wall_ahead = wall_ahead

    def page(self, query: HistoryQuery, after: int | None, most_read: int, now: float) -> HistoryPage:
        """Take a step that reads about `most_read` bytes at most. `now` is the wall time."""
        start = self._chunks.position_at(query.since - self._wall_ahead - _ROUNDING_SECONDS)
        end = self._chunks.position_at(query.until - self._wall_ahead + _ROUNDING_SECONDS)
        if after is not None:
            start, end = (start, min(end, after)) if query.newest_first else (max(start, after), end)
        events: list[Stored] = []
        size, give_up = 0, monotonic() + HISTORY_STEP_SECONDS
        for low, high, slice_size in self._slices(start, end, newest_first=query.newest_first):
            for chunk, found in self._rows(query, low, high):
                found = found[max(start - chunk.first, 0) : end - chunk.first]
                events += [
                    Stored(chunk.stored_at, record)
                    for record in (reversed(found) if query.newest_first else found)
                    if query.containing in record
                ]
                size += chunk.size
            most_read -= slice_size
            is_full = len(events) >= HISTORY_PAGE_EVENTS or size >= HISTORY_PAGE_BYTES
            if is_full or most_read <= 0 or monotonic() >= give_up:
                last = next(self._chunks.between(low if query.newest_first else high - 1, high))
                time = wall_time(last.stored_at, self._wall_ahead)
                return query.page(events, str(low if query.newest_first else high), time)
            # On one core, a request would otherwise wait for the end of this thread's time slice.
            sleep(1 / _MILLION)
        return query.last_page(events, now)

    def _slices(self, start: int, end: int, *, newest_first: bool) -> Iterator[tuple[int, int, int]]:
        """Divide the rows that hold these positions. Yield each part's start, end and size."""
        query = f"""SELECT min(first), max(first + count), total(size), count(*) FROM (
            SELECT first, count, size FROM chunks
            WHERE first >= {FIRST_OF_ROW_WITH} AND first < :end AND first + count > :start
            ORDER BY first {"DESC" if newest_first else ""} LIMIT :rows)"""
        rows = _SLICE_ROWS
        while start < end:
            values = {"start": start, "end": end, "rows": rows}
            low, high, size, count = self._db.execute(query, values).fetchone()
            if not count:
                return
            rows = max(1, min(int(count * _SLICE_BYTES / max(size, 1)), _SLICE_ROWS))
            if size <= 2 * _SLICE_BYTES or count == 1:
                yield low, high, size
                start, end = (start, low) if newest_first else (high, end)

    def _rows(self, query: HistoryQuery, low: int, high: int) -> list[tuple[Chunk, list[bytes]]]:
        """Return the rows of a slice that may have what the query asks for, with their wall times."""
        values = {"low": low, "high": high, "text": query.containing, "shift": self._shift}
        if query.containing:
            (joined,) = self._db.execute(f"SELECT {_JOINED} {_IN_SLICE}", values).fetchone()
            if query.containing not in (joined or b""):
                return []
        described, joined = self._db.execute(
            f"""SELECT json_group_array(json_array(first, count, size, {_MICROSECONDS},
                    coalesce(length(CAST(records AS BLOB)), 0), hex(checksums))), {_JOINED}
                {_IN_SLICE} {"AND instr(records, :text)" if query.containing else ""}""",
            values,
        ).fetchone()
        rows, at = [], 0
        for first, count, size, microseconds, length, checksums in json.loads(described):
            chunk = Chunk(first, count, size, _wall_time_of(microseconds or 0, self._wall_ahead))
            if query.covers(chunk.stored_at):
                blob = joined[at : at + length] if length else b""
                rows.append((chunk, records_in(chunk, blob, bytes.fromhex(checksums) or None)))
            at += length
        return rows[::-1] if query.newest_first else rows


def wall_time(steady_time: float, wall_ahead: float) -> float:
    """Return the time that the history reports for an event."""
    return _wall_time_of(int(steady_time * _MILLION), wall_ahead)


def _wall_time_of(microseconds: int, wall_ahead: float) -> float:
    # Rounded up, so that an event is never older than a moment before it was stored.
    return (microseconds + 1 + round(wall_ahead * _MILLION)) / _MILLION
