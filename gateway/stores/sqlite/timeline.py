"""Keeps the times in a database meaningful across a restart, whatever the machine's clock did meanwhile.

Steady time begins anew from the wall clock in each process. So a time is stored with a shift added, and
each opening chooses the shifts such that two rules hold:

- Stored time never goes back. Waiting events keep their waits, and times grow along the log.
- A stop adds at most an hour to an age that ends in parking or dropping events, since a clock that is far
  ahead looks the same as a long stop.
"""

import sqlite3
from typing import NamedTuple

_LONGEST_COUNTED_STOP_SECONDS = 3600


class TimeShifts(NamedTuple):
    """The seconds that are added to a steady time to store it."""

    moments: float = 0
    """For the times at which events were stored and are due."""
    ages: float = 0
    """For the times of an event's first failure and of a trigger's removal."""


NO_SHIFTS = TimeShifts()


def resume(db: sqlite3.Connection, now: float) -> TimeShifts:
    """Choose and store the shifts for this opening. Call this in a transaction."""
    db.execute("CREATE TABLE IF NOT EXISTS timeline (seen_at REAL, moments REAL, ages REAL)")
    # A file of an earlier version has only its last event to go by.
    seen_at, moments, ages = (
        db.execute("SELECT * FROM timeline WHERE seen_at + moments + ages IS NOT NULL").fetchone()
        or db.execute("SELECT max(stored_at, ?), 0, 0 FROM chunks ORDER BY first DESC", (now,)).fetchone()
        or (now, 0, 0)
    )
    stop = now - (seen_at or now)
    shifts = TimeShifts(
        moments + max(-stop, 0), ages + min(max(stop, 0), _LONGEST_COUNTED_STOP_SECONDS) - stop
    )
    db.execute("DELETE FROM timeline")
    db.execute("INSERT INTO timeline VALUES (?, ?, ?)", (now, *shifts))
    return shifts


def note_time(db: sqlite3.Connection, now: float) -> None:
    """Note that the store still ran at this steady time."""
    db.execute("UPDATE timeline SET seen_at = ?", (now,))
