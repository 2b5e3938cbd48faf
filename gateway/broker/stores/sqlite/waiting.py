"""The table of unfinished and parked events: a row for each trigger and position."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec

from gateway.broker.stores.progress import UNTRIED, Progress

_decode_progress = msgspec.json.Decoder(Progress).decode


class Row(NamedTuple):
    position: int
    size: int
    due: float | None
    """None for a parked event."""
    progress: Progress | None
    """None until the trigger's filter has matched the event."""
    parked_at: float | None = None
    reason: str | None = None


class Waiting:
    """Reads and writes the table. Rows travel as one JSON value, as each call has to reacquire the GIL."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def write(self, trigger: str, rows: Sequence[Row]) -> None:
        columns = ", ".join(f"json_extract(value, '$[{index}]')" for index in range(len(Row._fields)))
        self._db.execute(
            f"""INSERT INTO waiting (trigger, {", ".join(Row._fields)})
            SELECT ?, {columns} FROM json_each(?) WHERE true
            ON CONFLICT (position, trigger) DO UPDATE SET
            due = excluded.due, progress = excluded.progress,
            parked_at = excluded.parked_at, reason = excluded.reason""",
            (trigger, _json(rows)),
        )

    def add_unfiltered(self, trigger: str, found: Sequence[tuple[int, bytes]], due: float) -> set[int]:
        """Add a row for each record that has none, and return the positions that were added."""
        query = f"SELECT position FROM waiting WHERE trigger = ? AND position {_IN_JSON}"
        positions = {position for position, _ in found}
        positions -= {position for (position,) in self._db.execute(query, (trigger, _json(positions)))}
        self.write(trigger, [Row(at, len(record), due, None) for at, record in found if at in positions])
        return positions

    def delete(self, trigger: str, positions: Collection[int]) -> None:
        self._db.execute(
            f"DELETE FROM waiting WHERE trigger = ? AND position {_IN_JSON}", (trigger, _json(positions))
        )

    def first(self, trigger: str, count: int, *, in_order: bool, excluded: Collection[int] = ()) -> list[Row]:
        """Return a trigger's first unfinished rows, by position or else by due time."""
        index, order = ("waiting_in_order", "position") if in_order else ("waiting_by_due", "due, position")
        query = f"""SELECT json_group_array(json_array(position, size, due, progress)) FROM (
            SELECT position, size, due, progress FROM waiting INDEXED BY {index}
            WHERE trigger = ? AND due IS NOT NULL AND position NOT {_IN_JSON} ORDER BY {order} LIMIT ?)"""
        (text,) = self._db.execute(query, (trigger, _json(excluded), count)).fetchone()
        return [
            Row(at, size, due, _progress(progress)) for at, size, due, progress in msgspec.json.decode(text)
        ]

    def positions_between(self, start: int, end: int) -> dict[int, int]:
        """Return the size of each record in this range that some trigger still needs."""
        query = """SELECT json_group_array(json_array(position, size)) FROM (
            SELECT position, size FROM waiting WHERE position >= ? AND position < ? GROUP BY position)"""
        return dict(msgspec.json.decode(self._db.execute(query, (start, end)).fetchone()[0]))

    def restart_attempts(self, trigger: str, now: float) -> None:
        self._db.execute(
            """UPDATE waiting SET due = min(due, :now), progress = :untried
            WHERE trigger = :trigger AND due IS NOT NULL AND progress != :untried""",
            {"trigger": trigger, "now": now, "untried": _json(UNTRIED)},
        )

    def parked_after(self, key: tuple[float, int, str], count: int) -> list[tuple[str, Row]]:
        """Return parked rows with their triggers, after this time of parking, position and trigger."""
        query = """SELECT trigger, position, size, due, NULL, parked_at, reason FROM waiting
            WHERE due IS NULL AND (parked_at, position, trigger) > (?, ?, ?)
            ORDER BY parked_at, position, trigger LIMIT ?"""
        return _with_triggers(self._db.execute(query, (*key, count)))

    def stranded_after(self, key: tuple[str, int], count: int) -> list[tuple[str, Row]]:
        """Return unfinished rows of removed triggers, as if they had been parked at the removal."""
        removed = (
            "SELECT name, removed_at FROM triggers WHERE removed_at IS NOT NULL AND name >= ? ORDER BY name"
        )
        query = """SELECT trigger, position, size, due, NULL, ?, NULL FROM waiting INDEXED BY waiting_in_order
            WHERE trigger = ? AND due IS NOT NULL AND position > ? ORDER BY position LIMIT ?"""
        for name, removed_at in self._db.execute(removed, (key[0],)).fetchall():
            after = key[1] if name == key[0] else -(2**62)
            if found := _with_triggers(self._db.execute(query, (removed_at, name, after, count))):
                return found
        return []


_IN_JSON = "IN (SELECT value FROM json_each(?))"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _with_triggers(rows: Iterable[tuple[object, ...]]) -> list[tuple[str, Row]]:
    return [(str(row[0]), Row._make(row[1:])) for row in rows]


def _progress(text: str | None) -> Progress | None:
    try:
        return None if text is None else _decode_progress(text)
    except msgspec.DecodeError:
        # Damage here costs only the count of attempts.
        return UNTRIED
