"""What SQLite and Redis share: a trigger's changes are collected in memory, and saved together.

A store keeps a row for each event that a trigger has not finished. One save writes every trigger's rows, and
then the reader's position. So an event that is finished between two saves never gets a row, and the reader's
saved position never passes an unfinished event that has none.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from gateway.bounds.clock import Clock
from gateway.plan.model import TriggerPlan
from gateway.stores.errors import StoreError
from gateway.stores.store import UNTRIED, Entry, OnWaiting, Progress

_PAUSE_AFTER_FAILURE_SECONDS = 0.5


class Row(NamedTuple):
    """An event that one trigger has not finished."""

    position: int
    size: int
    due: float | None
    """None for a parked event."""
    progress: Progress | None
    """None until the trigger's filter has matched the event."""
    parked_at: float | None = None
    reason: str | None = None


Changes = dict[int, Row | None]
"""By position, the rows to write. None deletes one."""


class SavedQueue:
    """Collects a queue's changes in memory until the store saves them. It outlasts edits of the trigger."""

    trigger: TriggerPlan
    on_waiting: OnWaiting

    def __init__(self, clock: Clock, save_soon: Callable[[], None]) -> None:
        self.changes: Changes = {}
        self.in_flight: set[int] = set()
        """The positions in flight that have a row, saved or not."""
        self._clock = clock
        self._save_soon = save_soon
        # The others in flight, with their sizes.
        self._without_row: dict[int, int] = {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            # Whatever a crash has left in flight now waits.
            self.changes_to_save()
            self.in_flight.clear()

    def holds(self, position: int) -> bool:
        """Whether the event is in flight, or what became of it is not saved yet."""
        return position in self.in_flight or position in self.changes or position in self._without_row

    def mark_in_flight(self, entry: Entry) -> None:
        if entry.due_in is None:
            self._without_row[entry.position] = len(entry.record)
        else:
            self.in_flight.add(entry.position)

    def finish(self, entry: Entry) -> None:
        if self._without_row.pop(entry.position, None) is None:
            self.in_flight.discard(entry.position)
            self.changes[entry.position] = None
            self._save_soon()

    def requeue(self, entry: Entry, progress: Progress | None, seconds: float) -> None:
        self._change(Row(entry.position, len(entry.record), self._clock.steady() + seconds, progress))

    def changes_to_save(self) -> Changes:
        """Return the changes, with a row for each event in flight, so that the reader may pass those."""
        if self._without_row:
            now = self._clock.steady()
            self.changes |= {at: Row(at, size, now, UNTRIED) for at, size in self._without_row.items()}
            self.in_flight.update(self._without_row)
            self._without_row.clear()
        return dict(self.changes)

    def saved(self, changes: Changes) -> None:
        """Forget the changes that a save has written, but keep any that were replaced during the save."""
        self.changes = {
            position: row
            for position, row in self.changes.items()
            if position not in changes or changes[position] is not row
        }

    def _change(self, row: Row) -> None:
        self._without_row.pop(row.position, None)
        self.in_flight.discard(row.position)
        self.changes[row.position] = row
        self._save_soon()


class DelayedSave:
    """Saves a moment after it is asked to, so that the changes of that moment share one write."""

    def __init__(self, save: Callable[[], Awaitable[None]], seconds: float) -> None:
        self._save = save
        self._seconds = seconds
        self._is_wanted = False
        self._is_closed = False
        self._task: asyncio.Task[None] | None = None

    def request(self) -> None:
        self._is_wanted = True
        if self._task is None and not self._is_closed:
            self._task = asyncio.create_task(self._run(), name="save a store's changes")

    async def close(self) -> None:
        self._is_closed = True
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            while self._is_wanted:
                await asyncio.sleep(self._seconds)
                self._is_wanted = False
                try:
                    await self._save()
                except StoreError:
                    # The monitor reports a store that is down, and saves too.
                    await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
        finally:
            self._task = None
