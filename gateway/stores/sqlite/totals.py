"""Running totals of a database's events, which SQLite itself keeps in step with the tables.

They are in a temporary table, so a transaction that rolls back takes its counts with it, and each start
counts afresh. Reading a day's history can take many seconds, so the log is counted in steps.
"""

import sqlite3
from collections import defaultdict
from time import monotonic
from typing import NamedTuple

from gateway.stores.usage import Amount

# What a row of `waiting` takes with its indexes, beside three copies of the trigger's name.
_ROW_BYTES = 72
_ROWS_COUNTED_AT_ONCE = 1024
_COUNTING_SECONDS = 0.02


class Totals(NamedTuple):
    stored: Amount
    """The log as far as it has been counted, with finished events but without the copies of replays."""
    held: Amount
    """The events that are waiting or parked, each once, and the rows that say so."""
    waiting: dict[str, Amount]
    parked: dict[str, Amount]


def start_counting(db: sqlite3.Connection) -> None:
    """Make the temporary tables. `copies` has the ranges of positions that replays have added since."""
    is_only_row = (
        "NOT EXISTS (SELECT 1 FROM waiting WHERE position = {0}.position AND trigger != {0}.trigger)"
    )
    db.executescript(f"""
        CREATE TEMP TABLE totals (
            kind TEXT, name TEXT, events INTEGER, size INTEGER, PRIMARY KEY (kind, name)) WITHOUT ROWID;
        CREATE TEMP TABLE counted AS SELECT coalesce(max(first), 0) + 1 AS start FROM chunks;
        CREATE TEMP TABLE copies (start INTEGER PRIMARY KEY, end INTEGER, is_swept INTEGER);
        INSERT INTO totals VALUES ('stored', '', 0, 0);
        INSERT INTO totals SELECT 'held', '', count(*), total(size)
            FROM (SELECT size FROM waiting GROUP BY position);
        INSERT INTO totals SELECT {_kind("waiting")}, trigger, count(*), total(size)
            FROM waiting GROUP BY 1, 2;

        CREATE TEMP TRIGGER chunk_added AFTER INSERT ON chunks WHEN {_is_counted("new")} BEGIN
            UPDATE totals SET events = events + new.count, size = size + new.size WHERE kind = 'stored';
        END;
        CREATE TEMP TRIGGER chunk_deleted AFTER DELETE ON chunks WHEN {_is_counted("old")} BEGIN
            UPDATE totals SET events = events - old.count, size = size - old.size WHERE kind = 'stored';
        END;
        CREATE TEMP TRIGGER row_added AFTER INSERT ON waiting BEGIN
            {_count("new", "+")}
            UPDATE totals SET events = events + 1, size = size + new.size
                WHERE kind = 'held' AND {is_only_row.format("new")};
        END;
        CREATE TEMP TRIGGER row_deleted AFTER DELETE ON waiting BEGIN
            {_count("old", "-")}
            UPDATE totals SET events = events - 1, size = size - old.size
                WHERE kind = 'held' AND {is_only_row.format("old")};
        END;
        CREATE TEMP TRIGGER row_parked AFTER UPDATE ON waiting
        WHEN (old.due IS NULL) != (new.due IS NULL) BEGIN
            {_count("old", "-")}
            {_count("new", "+")}
        END;
    """)


def count_more(db: sqlite3.Connection) -> None:
    """Count a part of the log that was there at the start. Call this in a transaction."""
    query = f"""SELECT min(first), total(count), total(size) FROM (SELECT first, count, size FROM chunks
        WHERE first < (SELECT start FROM counted) ORDER BY first DESC LIMIT {_ROWS_COUNTED_AT_ONCE})"""
    give_up = monotonic() + _COUNTING_SECONDS
    while (found := db.execute(query).fetchone())[0] is not None:
        db.execute("UPDATE counted SET start = ?", found[:1])
        db.execute("UPDATE totals SET events = events + ?, size = size + ? WHERE kind = 'stored'", found[1:])
        if monotonic() >= give_up:
            return


def read_totals(db: sqlite3.Connection) -> Totals:
    by_kind: dict[str, dict[str, Amount]] = defaultdict(dict)
    rows_size = 0
    for kind, name, events, size in db.execute("SELECT * FROM totals WHERE events > 0").fetchall():
        overhead = events * (_ROW_BYTES + 3 * len(name)) if kind in ("waiting", "parked") else 0
        by_kind[kind][name] = Amount(events, size + overhead)
        rows_size += overhead
    return Totals(
        stored=by_kind["stored"].get("", Amount()),
        held=by_kind["held"].get("", Amount()) + Amount(0, rows_size),
        waiting=by_kind["waiting"],
        parked=by_kind["parked"],
    )


def _is_counted(row: str) -> str:
    return f"""{row}.first >= (SELECT start FROM counted) AND {row}.first >= coalesce(
        (SELECT end FROM copies WHERE start <= {row}.first ORDER BY start DESC LIMIT 1), 0)"""


def _kind(row: str) -> str:
    return f"CASE WHEN {row}.due IS NULL THEN 'parked' ELSE 'waiting' END"


def _count(row: str, sign: str) -> str:
    return f"""INSERT INTO totals VALUES ({_kind(row)}, {row}.trigger, {sign}1, {sign}{row}.size)
        ON CONFLICT (kind, name) DO UPDATE
        SET events = events + excluded.events, size = size + excluded.size;"""
