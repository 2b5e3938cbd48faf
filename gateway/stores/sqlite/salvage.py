"""Rebuilds a damaged database from the rows that can still be read.

SQLite can neither read nor delete around a damaged page, so only a new file lets the store go on.
"""

import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from gateway.stores.sqlite.chunks import Chunks
from gateway.stores.sqlite.schema import FORMAT, connect, create_tables, transaction, version_of
from gateway.stores.sqlite.triggers import Triggers

_LOWEST_KEY = -(2**48)
_HIGHEST_KEY = 2**48


class BookkeepingDamaged(sqlite3.DatabaseError):
    """The table `waiting` or `triggers` disagrees with its indexes."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def check_bookkeeping(db: sqlite3.Connection) -> None:
    """Check the tables `waiting` and `triggers` against their indexes. Raises BookkeepingDamaged.

    Their rows have no checksum, but the indexes hold a second copy.
    """
    for table in ("waiting", "triggers"):
        if (result := db.execute(f"PRAGMA integrity_check({table})").fetchone()[0]) != "ok":
            raise BookkeepingDamaged(result.strip()[:200])


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def rebuild(path: Path, triggers: Collection[str]) -> bool:
    """Replace the file, and keep the old one beside it. Return whether events may be gone uncounted.

    Most missing events are counted later, when a reader or a trigger comes to their positions.
    """
    draft = path.with_suffix(".draft")
    try:
        _delete(draft)
        with closing(connect(draft)) as new, transaction(new):
            try:
                with closing(connect(path)) as old:
                    version = version_of(old)
                    schema = old.execute(
                        "SELECT type, name, sql FROM sqlite_master ORDER BY rowid"
                    ).fetchall()
                    damaged = _copy(old, new, schema)
                    if version == FORMAT and not _has_sound_bookkeeping(old):
                        damaged.setdefault("waiting", False)
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                # Without its first page, nothing says where the tables are.
                create_tables(new)
                for name in triggers:
                    Triggers(new).add(name, 1)
                is_uncounted = True
            else:
                new.execute(f"PRAGMA user_version = {version}")
                is_uncounted = _repair(new, damaged, triggers) if version == FORMAT else bool(damaged)
        draft.rename(path.with_suffix(".rebuilt"))
    finally:
        _delete(draft)
    finish_rebuild(path)
    return is_uncounted


def finish_rebuild(path: Path) -> None:
    """Put a rebuilt file in place, if there is one. A crash may have come between the two renames."""
    rebuilt = path.with_suffix(".rebuilt")
    if rebuilt.exists():
        for suffix in ("", "-wal", "-shm"):
            if (old := Path(f"{path}{suffix}")).exists():
                old.replace(f"{path}.damaged{suffix}")
        rebuilt.rename(path)


def _has_sound_bookkeeping(db: sqlite3.Connection) -> bool:
    try:
        check_bookkeeping(db)
    except sqlite3.DatabaseError:
        return False
    return True


def _copy(
    old: sqlite3.Connection, new: sqlite3.Connection, schema: list[tuple[str, str, str]]
) -> dict[str, bool]:
    """Copy the tables. For each that has an unreadable part, return whether its end is such a part."""
    damaged = {}
    for kind, name, sql in schema:
        if not sql or name.startswith("sqlite_"):
            continue
        new.execute(sql)
        for rows in _rows_by_key(old, name) if kind == "table" else ():
            if rows:
                new.executemany(f"INSERT OR IGNORE INTO {name} VALUES ({','.join('?' * len(rows[0]))})", rows)
            if not rows or name in damaged:
                damaged[name] = not rows
    return damaged


def _rows_by_key(db: sqlite3.Connection, table: str) -> Iterator[list[Any] | None]:
    """Yield the rows of each key in turn, and None for each part that cannot be read."""
    key = "position" if table == "waiting" else "rowid"

    def query(sql: str, value: int) -> list[Any] | None:
        try:
            return db.execute(sql, (value,)).fetchall()
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            return None

    def first_key_from(start: int) -> list[Any] | None:
        return query(f"SELECT {key} FROM {table} NOT INDEXED WHERE {key} >= ? ORDER BY {key} LIMIT 1", start)

    start = _LOWEST_KEY
    while start < _HIGHEST_KEY and (found := first_key_from(start)) != []:
        if found and found[0][0] >= start:
            yield query(f"SELECT * FROM {table} NOT INDEXED WHERE {key} = ?", found[0][0])
            start = found[0][0] + 1
            continue
        yield None
        # Double the step until a key can be read again, and then halve it to find the first such key.
        step = 1
        while start + step < _HIGHEST_KEY and first_key_from(start + step) is None:
            step *= 2
        start += step
        while (step := step // 2) > 0:
            if first_key_from(start - step) is not None:
                start -= step


def _repair(db: sqlite3.Connection, damaged: dict[str, bool], names: Collection[str]) -> bool:
    """Make the copied tables agree again. Return whether events may be gone uncounted."""
    triggers = Triggers(db)
    had_gaps = bool(triggers.gaps())
    if damaged.keys() - {"chunks"}:
        # It is not known who finished what, so every trigger gets all that is stored once more.
        (cursor,) = db.execute("SELECT max(cursor) FROM log_state").fetchone()
        (first,) = db.execute("SELECT min(first) FROM chunks").fetchone()
        end = max(Chunks(db).end(), cursor or 1)
        db.execute("UPDATE waiting SET due = 0 WHERE due IS NOT NULL")
        db.execute("DELETE FROM log_state")
        db.execute("INSERT INTO log_state VALUES (?, ?)", (end, first or end))
        for name in names:
            triggers.forget(name)
            triggers.add(name, end)
            triggers.add_gap(name, first or end, end)
        db.execute(
            "INSERT OR IGNORE INTO triggers SELECT DISTINCT trigger, ?, ? FROM waiting WHERE due IS NOT NULL",
            (end, time.time()),
        )
    return "chunks" in damaged and (damaged["chunks"] or had_gaps or len(damaged) > 1)


def _delete(database: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)
