"""Holds every quota count of an instance, and keeps the counts on disk."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from gateway.bounds.bounded_dict import BoundedDict
from gateway.edge.limits.quota_file import MAX_COUNTS, CountKey, QuotaFile, QuotaFileError
from gateway.telemetry.logs import log

_SAVE_SECONDS = 1
# A disk that hangs may delay the start, or the end of a drain, by this much.
_DISK_WAIT_SECONDS = 5


@dataclass(slots=True)
class Count:
    """The events of one producer in one period."""

    key: CountKey
    used: int = 0
    not_saved: int = 0
    """The change that the file does not have yet."""
    not_shared: int = 0
    """The change that the shared Redis does not have yet."""
    shared_at: float = -math.inf
    """When `used` was last asked of the shared Redis."""


class QuotaLedger:
    """The counts by source, producer and period.

    A count stays until its period ends, whatever the Plan says, so removing a producer and adding it back
    refills nothing. Requests change the counts in memory only. `kept_on_disk` loads the file on entry, saves
    the changes each second, and saves once more on exit. While the file cannot be used, counting goes on,
    `alert` says why, and the changes wait for a later attempt.
    """

    def __init__(self, file: QuotaFile, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self._file = file
        self._counts: BoundedDict[CountKey, Count] = BoundedDict(MAX_COUNTS)
        self._is_loaded = False
        self._problem: str | None = None

    def count(self, key: CountKey) -> Count:
        count = self._counts.get(key) or Count(key)
        self._counts.put(key, count)
        return count

    @property
    def alert(self) -> str | None:
        """What the status page says while there are counts that a restart would lose."""
        if self._problem is None or not self._counts:
            return None
        return (
            f"Quota counts will not survive a restart, because {self._file.path} cannot be used: "
            f"{self._problem}. Give a writable --data-dir, or delete the file if it is damaged."
        )

    @contextlib.asynccontextmanager
    async def kept_on_disk(self, tasks: asyncio.TaskGroup) -> AsyncIterator[None]:
        first_attempt_ended = asyncio.Event()
        closing = asyncio.Event()
        task = tasks.create_task(self._keep_saving(first_attempt_ended, closing), name="save quotas")
        try:
            if not await _is_set_within(first_attempt_ended, _DISK_WAIT_SECONDS):
                self._set_problem("the disk does not respond")
            yield
            closing.set()
            await asyncio.wait([task], timeout=_DISK_WAIT_SECONDS)
            if not task.done():
                self._set_problem("the disk does not respond")
        finally:
            task.cancel()

    async def sync(self) -> None:
        """Load the file if that has not succeeded yet, and then save the changes. Calls must not overlap."""
        now = self.clock()
        for key in [key for key in self._counts if key.period.end <= now]:
            del self._counts[key]
        try:
            # Nothing is saved before the load, or the load would count those events a second time.
            if not self._is_loaded:
                await self._load(now)
            await self._save(now)
        except QuotaFileError as error:
            self._set_problem(str(error))
        else:
            self._set_problem(None)

    async def _keep_saving(self, first_attempt_ended: asyncio.Event, closing: asyncio.Event) -> None:
        await self.sync()
        first_attempt_ended.set()
        is_last = False
        while not is_last:
            is_last = await _is_set_within(closing, _SAVE_SECONDS)
            if self._counts:
                await self.sync()

    async def _load(self, now: float) -> None:
        for key, events in (await asyncio.to_thread(self._file.read, now)).items():
            count = self.count(key)
            # Redis has these events already, so they are neither sent to it nor added to its total.
            if count.shared_at == -math.inf:
                count.used += events
        self._is_loaded = True

    async def _save(self, now: float) -> None:
        changes = [(count, count.not_saved) for count in self._counts.values() if count.not_saved]
        if changes:
            await asyncio.to_thread(self._file.add, {count.key: amount for count, amount in changes}, now)
            for count, amount in changes:
                count.not_saved -= amount

    def _set_problem(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            log.error("cannot keep quota counts on disk", file=str(self._file.path), problem=problem)
        self._problem = problem


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
