"""The tables `triggers` and `gaps`: which part of the log each trigger has still to see.

A trigger has a gap where the reader passed events without it. That happens when the trigger begins in the
past, and while it is removed. That part is read again, for this trigger alone.
"""

import sqlite3
from collections.abc import Mapping

from gateway.stores.sqlite.chunks import Chunks
from gateway.stores.sqlite.timeline import NO_SHIFTS, TimeShifts
from gateway.stores.sqlite.waiting import Waiting


class Triggers:
    def __init__(self, db: sqlite3.Connection, shifts: TimeShifts = NO_SHIFTS) -> None:
        self._db = db
        self._chunks = Chunks(db, shifts)
        self._waiting = Waiting(db, shifts)
        self._shift = shifts.ages

    def register(self, wanted: Mapping[str, float | None], cursor: int, end: int, now: float) -> None:
        """Add, remove and restore triggers, with the reader at `cursor` and the log ending at `end`.

        `wanted` has the steady time at which each begins if it is new, or None for the end of the log.
        """
        known = dict(self._db.execute("SELECT name, removed_at FROM triggers").fetchall())
        for name, time in wanted.items():
            if name not in known:
                first = end if time is None else min(self._chunks.position_at(time), end)
                self.add(name, max(first, cursor))
                self.add_gap(name, first, cursor)
            elif known[name] is not None:
                self._restore(name, cursor)
        for name, removed_at in known.items():
            if name not in wanted and removed_at is None:
                self.remove(name, cursor, end, now)

    def add(self, name: str, first: int) -> None:
        self._db.execute("INSERT OR IGNORE INTO triggers VALUES (?, ?, NULL)", (name, first))

    def remove(self, name: str, cursor: int, end: int, now: float) -> None:
        """Mark a trigger as removed, and keep the log from `end` on in case it is restored.

        Each earlier event that it has not seen gets a row in `waiting`, so that an operator can list it.
        """
        (first,) = self._db.execute("SELECT first FROM triggers WHERE name = ?", (name,)).fetchone()
        for unseen in (self.gaps().get(name, range(0)), range(max(first, cursor), end)):
            for chunk in self._chunks.between(unseen.start, unseen.stop):
                entries = self._chunks.entries_of(chunk, unseen.start, unseen.stop)
                self._waiting.add_unfiltered(name, entries, now)
        self._db.execute("DELETE FROM gaps WHERE trigger = ?", (name,))
        self._db.execute("INSERT INTO gaps VALUES (?, ?, NULL)", (name, end))
        self._db.execute("UPDATE triggers SET removed_at = ? WHERE name = ?", (now + self._shift, name))

    def hand_over_unread(self, cursor: int, end: int) -> None:
        """Add the log from `cursor` to `end` to each trigger's gap, so that the reader can skip that part."""
        gaps = self.gaps()
        query = "SELECT name, max(first, ?) FROM triggers WHERE removed_at IS NULL"
        for name, start in self._db.execute(query, (cursor,)).fetchall():
            if start < end:
                self._db.execute("DELETE FROM gaps WHERE trigger = ?", (name,))
                self.add_gap(name, gaps[name].start if name in gaps else start, end)

    def forget(self, name: str) -> None:
        self._db.execute("DELETE FROM gaps WHERE trigger = ?", (name,))
        self._db.execute("DELETE FROM triggers WHERE name = ?", (name,))

    def starts_after(self, position: int) -> dict[str, int]:
        return dict(
            self._db.execute("SELECT name, first FROM triggers WHERE first > ?", (position,)).fetchall()
        )

    def removal_times(self) -> dict[str, float]:
        query = "SELECT name, removed_at - ? FROM triggers WHERE removed_at IS NOT NULL"
        return dict(self._db.execute(query, (self._shift,)).fetchall())

    def add_gap(self, name: str, start: int, end: int) -> None:
        if start < end:
            self._db.execute("INSERT INTO gaps VALUES (?, ?, ?)", (name, start, end))
            # Before `swept`, a record is deleted as soon as no row refers to it, so no gap may lie there.
            self._db.execute("UPDATE log_state SET swept = min(swept, ?)", (start,))

    def gaps(self) -> dict[str, range]:
        """Return the gaps of the triggers that are not removed. Each has one at most."""
        query = "SELECT trigger, start, end FROM gaps WHERE end IS NOT NULL"
        return {name: range(start, end) for name, start, end in self._db.execute(query).fetchall()}

    def narrow(self, name: str, gap: range, start: int) -> None:
        """Move the start of a gap, unless a rebuild has put another in its place."""
        query = "UPDATE gaps SET start = ? WHERE (trigger, start, end) = (?, ?, ?)"
        self._db.execute(query, (start, name, gap.start, gap.stop))
        self._db.execute("DELETE FROM gaps WHERE start >= end")

    def first_unseen(self, cursor: int) -> int:
        """Return the first position that some trigger, even a removed one, has not seen."""
        (start,) = self._db.execute("SELECT min(start) FROM gaps").fetchone()
        return cursor if start is None else min(int(start), cursor)

    def stop_retaining_for_removed(self, cursor: int) -> list[str]:
        """Stop keeping new events for removed triggers, and return their names. Their backlogs stay."""
        behind = "FROM gaps WHERE end IS NULL AND start < ?"
        names = [name for (name,) in self._db.execute(f"SELECT trigger {behind}", (cursor,)).fetchall()]
        self._db.execute(f"DELETE {behind}", (cursor,))
        return names

    def _restore(self, name: str, cursor: int) -> None:
        place = self._db.execute(
            "SELECT start FROM gaps WHERE trigger = ? AND end IS NULL", (name,)
        ).fetchone()
        start = place[0] if place else cursor
        self.forget(name)
        self.add(name, max(start, cursor))
        self.add_gap(name, start, cursor)
