"""The table of unfinished and parked events: a row for each trigger and position."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence

import msgspec

from gateway.stores.saved_queue import Row
from gateway.stores.sqlite.timeline import NO_SHIFTS, TimeShifts
from gateway.stores.store import UNTRIED, Entry, Progress

_decode_progress = msgspec.json.Decoder(Progress).decode


class Waiting:
    """Reads and writes the table. Rows travel as one JSON value, as each call has to reacquire the GIL."""

    def __init__(self, db: sqlite3.Connection, shifts: TimeShifts = NO_SHIFTS) -> None:
        self._db = db
        self._shifts = shifts

    def write(self, trigger: str, rows: list[Row]) -> None:
        columns = ", ".join(f"json_extract(value, '$[{index}]')" for index in range(len(Row._fields)))
        self._db.execute(
            f"""INSERT INTO waiting (trigger, {", ".join(Row._fields)})
            SELECT ?, {columns} FROM json_each(?) WHERE true
            ON CONFLICT (position, trigger) DO UPDATE SET
            due = excluded.due, progress = excluded.progress,
            parked_at = excluded.parked_at, reason = excluded.reason""",
            (trigger, _json(self._shifted(rows, 1))),
        )

    def without_a_row(self, trigger: str, entries: Sequence[Entry]) -> list[Entry]:
        query = f"SELECT position FROM waiting WHERE trigger = ? AND position {_IN_JSON}"
        positions = _json([entry.position for entry in entries])
        known = {position for (position,) in self._db.execute(query, (trigger, positions))}
        return [entry for entry in entries if entry.position not in known]

    def add_unfiltered(self, trigger: str, entries: Sequence[Entry], due: float) -> None:
        """Add a row for each entry that has none."""
        new = self.without_a_row(trigger, entries)
        self.write(trigger, [Row(entry.position, len(entry.record), due, None) for entry in new])

    def delete(self, trigger: str, positions: Collection[int]) -> None:
        self._db.execute(
            f"DELETE FROM waiting WHERE trigger = ? AND position {_IN_JSON}", (trigger, _json(positions))
        )

    def first(self, trigger: str, count: int, start: int | None, excluded: Collection[int] = ()) -> list[Row]:
        """Return a trigger's first unfinished rows: by position from `start`, or with None by due time."""
        index, order, where = ("waiting_by_due", "due, position", "")
        if start is not None:
            index, order, where = "waiting_in_order", "position", f"AND position >= {start:d}"
        query = f"""SELECT json_group_array(json_array(position, size, due, progress)) FROM (
            SELECT position, size, due, progress FROM waiting INDEXED BY {index}
            WHERE trigger = ? AND due IS NOT NULL {where} AND position NOT {_IN_JSON}
            ORDER BY {order} LIMIT ?)"""
        (text,) = self._db.execute(query, (trigger, _json(excluded), count)).fetchone()
        found = msgspec.json.decode(text)
        return self._shifted([Row(at, size, due, _progress(each)) for at, size, due, each in found], -1)

    def positions_between(self, start: int, end: int) -> dict[int, int]:
        """Return the size of each record in this range that some trigger still needs."""
        query = """SELECT json_group_array(json_array(position, size)) FROM (
            SELECT position, size FROM waiting WHERE position >= ? AND position < ? GROUP BY position)"""
        return dict(msgspec.json.decode(self._db.execute(query, (start, end)).fetchone()[0]))

    def restart_attempts(self, trigger: str, now: float) -> None:
        self._db.execute(
            """UPDATE waiting SET due = min(due, :now), progress = :untried
            WHERE trigger = :trigger AND due IS NOT NULL AND progress != :untried""",
            {"trigger": trigger, "now": now + self._shifts.moments, "untried": _json(UNTRIED)},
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
            values = removed_at - self._shifts.ages, name, after, count
            if found := _with_triggers(self._db.execute(query, values)):
                return found
        return []

    def _shifted(self, rows: list[Row], sign: int) -> list[Row]:
        """Turn the rows' steady times into stored ones, or with a `sign` of -1, back."""
        if self._shifts == NO_SHIFTS:
            return rows
        moments, ages = (sign * shift for shift in self._shifts)

        def shifted(row: Row) -> Row:
            progress = row.progress
            if progress and progress.first_failed_at is not None:
                progress = msgspec.structs.replace(progress, first_failed_at=progress.first_failed_at + ages)
            return row._replace(due=None if row.due is None else row.due + moments, progress=progress)

        return list(map(shifted, rows))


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
