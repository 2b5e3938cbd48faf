"""One broker's database, with an operation for each thing that the store does. All of them block."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from gateway.plan.model import Capacity
from gateway.stores.saved_queue import Changes
from gateway.stores.sqlite import salvage, schema, timeline
from gateway.stores.sqlite.chunks import Chunks, in_rows
from gateway.stores.sqlite.history import History
from gateway.stores.sqlite.migration import migrate
from gateway.stores.sqlite.totals import count_more, read_totals, start_counting
from gateway.stores.sqlite.triggers import Triggers
from gateway.stores.sqlite.trimming import Trimmer
from gateway.stores.sqlite.waiting import Waiting
from gateway.stores.store import FIRST_POSITION
from gateway.stores.usage import Amount, Backlog, RemovedTrigger, Usage

# Finished events are trimmed early once the whole log is over this fraction of the cap.
_TRIM_DOWN_TO = 0.9
_FREE_BYTES_KEPT = 8 * 1024 * 1024
_BYTES_RETURNED_AT_ONCE = 32 * 1024 * 1024
_PAGES_MOVED_AT_ONCE = 256
_IDLE_AFTER_SECONDS = 10
_ROWS_DROPPED_AT_ONCE = 1000
_SECONDS_BETWEEN_NOTES_OF_THE_TIME = 60


class Unsaved(NamedTuple):
    """What has happened in memory since the last save."""

    cursor: int | None
    """None if the reader has not begun."""
    gaps: Mapping[str, tuple[range, int]]
    """By trigger, its gap and the position that the reader has reached in it."""
    rows: Mapping[str, Changes]
    triggers: Mapping[str, float | None] | None
    """Each with the time at which it begins if it is new. None if they are as before."""


class Places(NamedTuple):
    """Positions in the log: its end, the reader's cursor, and each trigger's start and gap."""

    end: int
    cursor: int
    starts: dict[str, int]
    gaps: dict[str, range]


class Database:
    def __init__(self, path: Path | None, now: float) -> None:
        """Open, create or migrate the database."""
        self._db = db = schema.connect(path)
        try:
            if (version := schema.version_of(db)) == 0:
                with schema.transaction(db):
                    schema.create_tables(db)
            elif version == 1:
                with schema.transaction(db):
                    migrate(db)
            salvage.check_bookkeeping(db)
            with schema.transaction(db):
                self.shifts = shifts = timeline.resume(db, now)
            self._saved_at, self._appended_at = now, -math.inf
            self.chunks = Chunks(db, shifts)
            self.waiting = Waiting(db, shifts)
            self.triggers = Triggers(db, shifts)
            self._trimmer = Trimmer(db, self.chunks, self.waiting)
            start_counting(db)
            self.cursor: int = db.execute("SELECT cursor FROM log_state").fetchone()[0]
            """The reader's position, as last saved."""
            self.end = max(self.chunks.end(), self.cursor, *self.triggers.starts_after(0).values())
            """The position of the next record."""
        except BaseException:
            db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def append(self, records: Sequence[bytes], now: float, *, is_history: bool) -> int:
        """Store the records, and return the position of the first."""
        first = end = self.end
        rows = list(in_rows(records))
        # One statement is a transaction by itself, and each further one has to reacquire the GIL.
        with schema.transaction(self._db) if len(rows) > 1 or not is_history else nullcontext():
            if records and not is_history:
                self._trimmer.note_copies(first, first + len(records))
            for row in rows:
                self.chunks.insert(end, row, now)
                end += len(row)
        self.end, self._appended_at = end, now
        return first

    def take_back(self, first: int) -> None:
        """Undo the last append, which began at this position."""
        self._db.execute("DELETE FROM chunks WHERE first >= ?", (first,))
        self._db.execute("DELETE FROM copies WHERE start >= ?", (first,))
        self.end = first

    def take_over(self, end: int) -> None:
        """Go on in place of a database whose log reached `end`. Its positions are not given out again.

        What the reader had noted in that one is gone, so each trigger reads this one's unread part itself.
        """
        end = max(end, self.end)
        with schema.transaction(self._db):
            self.triggers.hand_over_unread(self.cursor, self.end)
            self._db.execute("UPDATE log_state SET cursor = ?", (end,))
        self.cursor = self.end = end

    def save(self, changes: Unsaved, now: float, lost: range) -> None:
        """Write the changes, but no row for a position that is `lost`."""
        # After a rebuild, the saved cursor can be ahead of the reader's.
        cursor = max(changes.cursor or 0, self.cursor)
        narrowed = {name: each for name, each in changes.gaps.items() if each[0].start != each[1]}
        has_changes = cursor != self.cursor or changes.rows or narrowed or changes.triggers is not None
        if not (has_changes or self._must_note_the_time(now)):
            return
        with schema.transaction(self._db):
            timeline.note_time(self._db, now)
            finished: set[int] = set()
            for trigger, rows in changes.rows.items():
                if written := [row for row in rows.values() if row and row.position not in lost]:
                    self.waiting.write(trigger, written)
                if deleted := [position for position, row in rows.items() if row is None]:
                    self.waiting.delete(trigger, deleted)
                    finished.update(deleted)
            self._trimmer.release(finished)
            if cursor != self.cursor:
                self._db.execute("UPDATE log_state SET cursor = ?", (cursor,))
            for name, (gap, reached) in narrowed.items():
                self.triggers.narrow(name, gap, reached)
            if changes.triggers is not None:
                self.triggers.register(changes.triggers, cursor, self.end, now)
        self.cursor, self._saved_at = cursor, now

    def places(self) -> Places:
        return Places(self.end, self.cursor, self.triggers.starts_after(self.cursor), self.triggers.gaps())

    def history(self, wall_ahead: float) -> History:
        return History(self._db, self.shifts, wall_ahead)

    def whole_since(self, now: float) -> float | None:
        """Return the steady time from which no record has been trimmed, or None if the log is empty."""
        if self._stored_at(FIRST_POSITION) == math.inf:
            return None
        time = self._stored_at(self._trimmer.whole_from)
        return time if time < math.inf else now

    def delete(self, rows: Collection[tuple[str, int]]) -> None:
        """Delete rows, given by trigger and position, that are parked or whose trigger is removed."""
        with schema.transaction(self._db):
            self._db.executemany(
                """DELETE FROM waiting WHERE trigger = ? AND position = ? AND (
                    due IS NULL OR trigger IN (SELECT name FROM triggers WHERE removed_at IS NOT NULL))""",
                rows,
            )
            self._trimmer.release(position for _, position in rows)

    def drop_backlog(self, trigger: str) -> bool:
        if trigger not in self.triggers.removal_times():
            return False
        # One transaction for all would need more room than a full disk has.
        while rows := self.waiting.first(trigger, _ROWS_DROPPED_AT_ONCE, FIRST_POSITION):
            self.delete([(trigger, row.position) for row in rows])
        with schema.transaction(self._db):
            self.triggers.forget(trigger)
        return True

    def trim(self, capacity: Capacity, now: float, disk_lacks: int) -> list[str]:
        """Remove finished events: the expired ones, and the oldest as far as the cap or the disk needs it.

        Return the removed triggers that had to give up their place in the log.
        """

        def sweep() -> bool:
            return self._trimmer.sweep(
                self.triggers.first_unseen(self.cursor), now - capacity.retention, excess
            )

        displaced = []
        with schema.transaction(self._db):
            count_more(self._db)
            self._trimmer.sweep_copies(self._first_unfiltered())
            stored = read_totals(self._db).stored
            excess = Amount(
                int(stored.events - capacity.max_events * _TRIM_DOWN_TO) if capacity.max_events else 0,
                max(
                    int(stored.size - capacity.max_bytes * _TRIM_DOWN_TO),
                    disk_lacks and disk_lacks - self._free_bytes(),
                ),
            )
            if not sweep() and max(excess.events, excess.size) > 0:
                displaced = self.triggers.stop_retaining_for_removed(self.cursor)
                sweep()
        return displaced

    def spare_size(self) -> int:
        """Estimate the bytes that trimming could still give back to the disk."""
        return self._trimmer.unswept_size(self._first_unfiltered()) + self._free_bytes()

    def return_room(self, now: float, *, disk_is_short: bool) -> None:
        """Give free pages back to the file system, a step at a time. A busy store keeps some."""
        page_size, pages, free = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_size", "page_count", "freelist_count")
        )
        is_busy = now - self._appended_at < _IDLE_AFTER_SECONDS and not disk_is_short
        kept = max(
            _FREE_BYTES_KEPT // page_size if is_busy else 0, 0 if disk_is_short else (pages - free) // 4
        )
        spare = min(free - kept, _BYTES_RETURNED_AT_ONCE // page_size)
        # Moving pages goes through the write-ahead log, which must stay small on a full disk.
        for done in range(0, spare, _PAGES_MOVED_AT_ONCE):
            step = min(spare - done, _PAGES_MOVED_AT_ONCE)
            self._db.executescript(f"PRAGMA incremental_vacuum({step}); PRAGMA wal_checkpoint(PASSIVE)")
        if not is_busy:
            # A large store keeps its write-ahead log's room, and so can drain on a disk that stays full.
            self.checkpoint(truncate=(pages - free) * page_size < _FREE_BYTES_KEPT)

    def checkpoint(self, *, truncate: bool) -> None:
        """Move the write-ahead log into the database, without waiting for another reader such as a backup."""
        mode = "TRUNCATE" if truncate else "PASSIVE"
        self._db.execute("PRAGMA busy_timeout = 0").fetchall()
        try:
            self._db.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {schema.BUSY_SECONDS * 1000}").fetchall()

    def size(self) -> int:
        """Return about how many bytes the events take, finished or not."""
        totals = read_totals(self._db)
        return max(totals.stored.size, totals.held.size)

    def most_unfinished(self) -> int:
        """Count the events that can still be delivered, or found to be missing when their turn comes."""
        query = """SELECT (SELECT total(min(count, :cursor - first)) FROM chunks WHERE first < :cursor) + (
            SELECT count(DISTINCT position) FROM waiting WHERE position < :cursor AND position >= coalesce(
                (SELECT first + count FROM chunks WHERE first <= position ORDER BY first DESC LIMIT 1),
                position))"""
        (behind,) = self._db.execute(query, {"cursor": self.cursor}).fetchone()
        return int(behind) + self.end - self.cursor

    def measure(self, triggers: Collection[str], wall_ahead: float) -> Usage:
        totals = read_totals(self._db)
        gaps = self.triggers.gaps()
        unread = self.chunks.amount(self.cursor, self.end)
        unread_since = self._stored_at(self.cursor)
        in_gaps = {name: self.chunks.amount(gap.start, gap.stop) for name, gap in gaps.items()}

        def backlog(name: str, *, is_removed: bool) -> Backlog:
            held = totals.waiting.get(name, Amount())
            events = held.events + in_gaps.get(name, Amount()).events
            starts = (
                [row.position for row in self.waiting.first(name, 1, FIRST_POSITION)] if held.events else []
            )
            starts += [gaps[name].start] if name in gaps else []
            oldest = min(map(self._stored_at, starts), default=math.inf)
            if not is_removed:
                events += unread.events
                oldest = min(oldest, unread_since)
            return Backlog(events, oldest + wall_ahead if oldest < math.inf else None, held)

        # Gaps mostly overlap, so the largest stands for all.
        unseen = unread + max(in_gaps.values(), key=lambda amount: amount.size, default=Amount())
        return Usage(
            total=totals.held + unseen,
            unread=unread,
            backlogs={name: backlog(name, is_removed=False) for name in triggers},
            removed={
                name: RemovedTrigger(name, removed_at, backlog(name, is_removed=True))
                for name, removed_at in self.triggers.removal_times().items()
            },
            parked=totals.parked,
        )

    def _first_unfiltered(self) -> int:
        """Return the first position that some trigger has not seen, not counting removed triggers."""
        return min([self.cursor, *(gap.start for gap in self.triggers.gaps().values())])

    def _free_bytes(self) -> int:
        query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        return int(self._db.execute(query).fetchone()[0])

    def _must_note_the_time(self, now: float) -> bool:
        """Whether something in the store is growing older, and the last save was long ago."""
        return now - self._saved_at >= _SECONDS_BETWEEN_NOTES_OF_THE_TIME and bool(
            read_totals(self._db).waiting or self.triggers.removal_times()
        )

    def _stored_at(self, position: int) -> float:
        """Return when the first record from this position on was stored."""
        chunk = next(self.chunks.between(position, self.end), None)
        return chunk.stored_at if chunk else math.inf
