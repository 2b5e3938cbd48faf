"""Brings a database of format 1 to format 2.

Format 1 had a cursor for each trigger, with a list of the positions still pending behind it, and a copy of
each parked event. The log itself stays as it is.
"""

import json
import sqlite3
import time

from gateway.stores import records
from gateway.stores.saved_queue import Row
from gateway.stores.sqlite.chunks import Chunks
from gateway.stores.sqlite.schema import DELIVERY_TABLES
from gateway.stores.sqlite.triggers import Triggers
from gateway.stores.sqlite.waiting import Waiting
from gateway.stores.store import UNTRIED


def migrate(db: sqlite3.Connection) -> None:
    """Convert the tables. Call this in one transaction, so that a kill leaves format 1 whole."""
    db.execute("ALTER TABLE chunks ADD COLUMN checksums BLOB")
    for statement in DELIVERY_TABLES:
        db.execute(statement)
    _move_cursors(db)
    _move_parked_events(db)
    db.execute("DROP TABLE cursors")
    db.execute("DROP TABLE parked")


def _move_cursors(db: sqlite3.Connection) -> None:
    """Turn what a trigger had not read into a gap, and what was pending into waiting rows."""
    chunks, triggers, waiting = Chunks(db), Triggers(db), Waiting(db)
    cursors = db.execute("SELECT name, next, pending, removed_at FROM cursors").fetchall()
    end = max([chunks.end(), *(cursor[1] for cursor in cursors)])
    db.execute("UPDATE log_state SET cursor = ?", (end,))
    for name, next_position, pending, removed_at in cursors:
        triggers.add(name, end)
        positions = json.loads(pending)
        sizes = [len(stored[0]) if stored else 0 for stored in chunks.fetch(positions)]
        waiting.write(name, [Row(at, size, 0, None) for at, size in zip(positions, sizes, strict=True)])
        if removed_at is None:
            triggers.add_gap(name, next_position, end)
        else:
            end_at_removal = max(chunks.position_at(removed_at), next_position)
            triggers.add_gap(name, next_position, end_at_removal)
            triggers.remove(name, end, end_at_removal, removed_at)


def _move_parked_events(db: sqlite3.Connection) -> None:
    """Put each parked record in the log at a position below zero, where no reader comes."""
    chunks, waiting = Chunks(db), Waiting(db)
    (last,) = db.execute("SELECT max(id) FROM parked").fetchone()
    while found := db.execute("SELECT id, trigger, entry FROM parked ORDER BY id LIMIT 1").fetchone():
        number, trigger, entry = found
        parked = records.unpack_parked(entry)
        position = number - last - 1
        # Delete first, so that the copy reuses the pages.
        db.execute("DELETE FROM parked WHERE id = ?", (number,))
        chunks.insert(position, [parked.record], parked.parked_at or time.time())
        row = Row(position, len(parked.record), None, UNTRIED, parked.parked_at, parked.reason)
        waiting.write(trigger.rpartition("/")[2], [row])
