"""The log: rows of records at consecutive positions, with a checksum for each record."""

import sqlite3
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import NamedTuple

import msgspec

from gateway.stores import records
from gateway.stores.batcher import in_parts
from gateway.stores.sqlite.timeline import NO_SHIFTS, TimeShifts
from gateway.stores.store import Entry, NextEntryTooLarge
from gateway.stores.usage import Amount

_ROW_RECORDS = 128
_ROW_BYTES = 256 * 1024
_ROWS_COUNTED = 256
FIRST_OF_ROW_WITH = "coalesce((SELECT max(first) FROM chunks WHERE first <= :start), :start)"
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[bytes]).decode


class Chunk(NamedTuple):
    """One row of the log, without its records: `length` records of `size` bytes in all, from `first` on."""

    first: int
    length: int
    size: int
    stored_at: float

    @property
    def end(self) -> int:
        return self.first + self.length


class Chunks:
    def __init__(self, db: sqlite3.Connection, shifts: TimeShifts = NO_SHIFTS) -> None:
        self._db = db
        self._shift = shifts.moments

    def insert(self, first: int, row: Sequence[bytes], stored_at: float) -> None:
        stored_at += self._shift
        values = first, len(row), sum(map(len, row)), stored_at, _encode(row), _checksums(first, row)
        self._db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)", values)

    def end(self) -> int:
        last = self._db.execute("SELECT first + count FROM chunks ORDER BY first DESC LIMIT 1").fetchone()
        return int(last[0]) if last else 1

    def between(self, start: int, end: int) -> Iterator[Chunk]:
        """Yield the rows that hold a position from `start` up to `end`, without their records."""
        query = f"""SELECT first, count, size, stored_at - :shift FROM chunks
            WHERE first >= {FIRST_OF_ROW_WITH} AND first < :end AND first + count > :start ORDER BY first"""
        with closing(self._db.execute(query, {"start": start, "end": end, "shift": self._shift})) as rows:
            yield from map(Chunk._make, rows)

    def holding(self, position: int) -> Chunk | None:
        return next(self.between(position, position + 1), None)

    def records_of(self, chunk: Chunk) -> list[bytes]:
        query = "SELECT CAST(records AS BLOB), checksums FROM chunks WHERE first = ?"
        return records_in(chunk, *self._db.execute(query, (chunk.first,)).fetchone())

    def read(self, start: int, end: int, count: int, size: int) -> tuple[list[Entry], int]:
        """Return the first entries of a range, and the position after them. Raises NextEntryTooLarge.

        Rows are read whole, so the last row may take the result past `count`, but never past `size`.
        """
        found: list[Entry] = []
        for chunk in self.between(start, end):
            if chunk.size > size and not found:
                raise NextEntryTooLarge(chunk.size)
            if chunk.size > size or len(found) >= count:
                return found, chunk.first
            size -= chunk.size
            found += self.entries_of(chunk, start, end)
        return found, end

    def entries_of(self, chunk: Chunk, start: int, end: int) -> list[Entry]:
        row = enumerate(self.records_of(chunk), chunk.first)
        return [Entry(at, record, chunk.stored_at, True) for at, record in row if start <= at < end]

    def fetch(self, positions: Iterable[int]) -> Iterator[tuple[bytes, float] | None]:
        """Yield each position's record with its time, or None if it is gone. Neighbours share one read."""
        first, stored_at = 0, 0.0
        row: list[bytes] = []
        for position in positions:
            if not first <= position < first + len(row) and (chunk := self.holding(position)):
                first, stored_at, row = chunk.first, chunk.stored_at, self.records_of(chunk)
            yield (row[position - first], stored_at) if first <= position < first + len(row) else None

    def delete(self, chunk: Chunk) -> None:
        self._db.execute("DELETE FROM chunks WHERE first = ?", (chunk.first,))

    def keep_only(self, chunk: Chunk, positions: Collection[int]) -> None:
        """Replace a row with a smaller one for each run of these positions."""
        row = self.records_of(chunk)
        self.delete(chunk)
        for is_kept, pairs in groupby(enumerate(row, chunk.first), lambda pair: pair[0] in positions):
            if is_kept:
                run = dict(pairs)
                self.insert(min(run), list(run.values()), chunk.stored_at)

    def position_at(self, time: float) -> int:
        """Return the position after the last record that was stored before this time."""
        query = "SELECT first + count, stored_at FROM chunks WHERE first >= ? ORDER BY first LIMIT 1"
        # Times grow along the log, so halving finds the place. An index would cost each append a page.
        found, low, high = 1, 1, self.end()
        while low < high:
            row = self._db.execute(query, (middle := (low + high) // 2,)).fetchone()
            if row and row[1] < time + self._shift:
                found = low = row[0]
            else:
                high = middle
        return found

    def amount(self, start: int, end: int) -> Amount:
        """Measure a part of the log. The size of a long part is estimated from its beginning."""
        if start >= end:
            return Amount()
        query = f"""SELECT total(count), total(size), min(first) FROM (SELECT first, count, size FROM chunks
            WHERE first >= {FIRST_OF_ROW_WITH} AND first < :end AND first + count > :start
            ORDER BY first LIMIT {_ROWS_COUNTED})"""
        counted, size, first = self._db.execute(query, {"start": start, "end": end}).fetchone()
        if not counted:
            return Amount()
        events = end - max(start, first)
        return Amount(events, int(size * events / counted))


def records_in(chunk: Chunk, blob: bytes | None, stored: bytes | None) -> list[bytes]:
    """Decode a row's records. One that fails its checksum in `stored` is marked as damaged."""
    try:
        row = _decode(blob or b"")
    except msgspec.DecodeError:
        row = []
    if len(row) != chunk.length:
        # The boundaries between the records are lost, so the first takes all the bytes.
        return [records.damaged(blob or b"")] + [records.damaged(b"")] * (min(chunk.length, _ROW_RECORDS) - 1)
    # Rows that format 1 wrote have no checksums.
    if stored is None or stored == (found := _checksums(chunk.first, row)):
        return row
    return [
        record
        if stored[4 * index : 4 * index + 4] == found[4 * index : 4 * index + 4]
        else records.damaged(record)
        for index, record in enumerate(row)
    ]


def in_rows(batch: Sequence[bytes]) -> Iterator[list[bytes]]:
    """Divide the records of one write among rows."""
    return in_parts(batch, _ROW_RECORDS, _ROW_BYTES)


def _checksums(first: int, row: Sequence[bytes]) -> bytes:
    """Return four bytes for each record. The position is part of the sum, so a moved record fails too."""
    sums = [zlib.crc32(record, position & 0xFFFFFFFF) for position, record in enumerate(row, first)]
    return struct.pack(f"<{len(sums)}I", *sums)
