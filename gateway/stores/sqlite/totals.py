"""Running totals of a database's events, which SQLite itself keeps in step with the tables.

They are in a temporary table, so a transaction that rolls back takes its counts with it, and each start
counts afresh.
"""

import sqlite3
from collections import defaultdict
from typing import NamedTuple

from gateway.stores.usage import Amount

# What a row of `waiting` takes with its indexes, beside three copies of the trigger's name.
_ROW_BYTES = 72


class Totals(NamedTuple):
    stored: Amount
    """The whole log, finished events included."""
    held: Amount
    """The events that are waiting or parked, each once, and the rows that say so."""
    waiting: dict[str, Amount]
    parked: dict[str, Amount]


def start_counting(db: sqlite3.Connection) -> None:
    is_only_row = (
        "NOT EXISTS (SELECT 1 FROM waiting WHERE position = {0}.position AND trigger != {0}.trigger)"
    )
    db.executescript(f"""
        CREATE TEMP TABLE totals (
            kind TEXT, name TEXT, events INTEGER, size INTEGER, PRIMARY KEY (kind, name)) WITHOUT ROWID;
        INSERT INTO totals SELECT 'stored', '', total(count), total(size) FROM chunks;
        INSERT INTO totals SELECT 'held', '', count(*), total(size)
            FROM (SELECT size FROM waiting GROUP BY position);
        INSERT INTO totals SELECT {_kind("waiting")}, trigger, count(*), total(size)
            FROM waiting GROUP BY 1, 2;

        CREATE TEMP TRIGGER chunk_added AFTER INSERT ON chunks BEGIN
            UPDATE totals SET events = events + new.count, size = size + new.size WHERE kind = 'stored';
        END;
        CREATE TEMP TRIGGER chunk_deleted AFTER DELETE ON chunks BEGIN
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


def _kind(row: str) -> str:
    return f"CASE WHEN {row}.due IS NULL THEN 'parked' ELSE 'waiting' END"


def _count(row: str, sign: str) -> str:
    return f"""INSERT INTO totals VALUES ({_kind(row)}, {row}.trigger, {sign}1, {sign}{row}.size)
        ON CONFLICT (kind, name) DO UPDATE
        SET events = events + excluded.events, size = size + excluded.size;"""
