"""The parked events of an SQLite store, and the backlogs of its removed triggers."""

import math
from collections.abc import Sequence

from gateway.stores import records
from gateway.stores.records import Parked
from gateway.stores.saved_queue import Row
from gateway.stores.sqlite.database import Database
from gateway.stores.sqlite.queue import QueueOwner

_PAGE_EVENTS = 100
_PAGE_BYTES = 4 * 1024 * 1024


class SqliteParked:
    """Lists and removes either parked or stranded events. An id is `PARKED_AT:POSITION:TRIGGER`."""

    def __init__(self, store: QueueOwner, *, is_of_removed_triggers: bool) -> None:
        self._store = store
        self._is_of_removed_triggers = is_of_removed_triggers

    async def page(self, after: str | None) -> list[tuple[str, Parked]]:
        key = _parse_id(after) if after else (-math.inf, 0, "")
        await self._store.save()
        return await self._store.call(lambda database: self._page_on_thread(database, *key))

    async def remove(self, ids: Sequence[str]) -> None:
        rows = [(trigger, position) for _, position, trigger in map(_parse_id, ids)]
        await self._store.call(lambda database: database.delete(rows))

    def _page_on_thread(
        self, database: Database, parked_at: float, position: int, trigger: str
    ) -> list[tuple[str, Parked]]:
        if self._is_of_removed_triggers:
            step = self._store.clock.wall_ahead()
            rows = [
                (name, row._replace(parked_at=(row.parked_at or 0) + step))
                for name, row in database.waiting.stranded_after((trigger, position), _PAGE_EVENTS)
            ]
        else:
            rows = database.waiting.parked_after((parked_at, position, trigger), _PAGE_EVENTS)
        page = []
        room = _PAGE_BYTES
        for (name, row), stored in zip(
            rows, database.chunks.fetch(row.position for _, row in rows), strict=True
        ):
            page.append(_item(name, row, stored[0] if stored else records.damaged(b"")))
            if (room := room - row.size) <= 0:
                break
        return page


def _item(trigger: str, row: Row, record: bytes) -> tuple[str, Parked]:
    parked = Parked(trigger, row.reason or records.STRANDED_REASON, row.parked_at or 0, record)
    return f"{parked.parked_at!r}:{row.position}:{trigger}", parked


def _parse_id(text: str) -> tuple[float, int, str]:
    parked_at, position, trigger = text.split(":", 2)
    return float(parked_at), int(position), trigger
