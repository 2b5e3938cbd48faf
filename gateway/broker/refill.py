"""The loop that brings one trigger's waiting events back into memory."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from gateway.bounds.budget import Account
from gateway.bounds.clock import Clock
from gateway.broker.services import READ_BYTES, cost_of, record_bytes_for
from gateway.stores.errors import StoreError
from gateway.stores.store import NextEntryTooLarge

EVENTS_IN_A_PAGE = 256
_MEMORY_FOR_A_PAGE = cost_of(READ_BYTES) + EVENTS_IN_A_PAGE * cost_of(0)
_SMALL_EVENT_BYTES = 1024
_PAUSE_AFTER_A_STORE_ERROR_SECONDS = 0.25


class Refill:
    """Sleeps until a page of waiting events is wanted, reserves memory, and has the trigger read it."""

    def __init__(
        self,
        memory: Account,
        clock: Clock,
        seconds_until_wanted: Callable[[], float],
        read_page: Callable[[int, int], Awaitable[None]],
    ) -> None:
        """`read_page` gets the most events and bytes. It has to call `expect` if more events wait."""
        self.due_at = -math.inf
        """When a waiting event may next be due. Infinite if none waits, or until a read finds out."""
        self.reading = asyncio.Lock()
        """Held while a page is read. Anyone else who reads the trigger's waiting events takes it too."""
        self.waits_for_memory = False
        self._memory = memory
        self._clock = clock
        self._seconds_until_wanted = seconds_until_wanted
        self._read_page = read_page
        self._woken = asyncio.Event()
        # The size of the next waiting record. It is a guess until the store reports a larger one.
        self._next_size = _SMALL_EVENT_BYTES

    def expect(self, due_at: float) -> None:
        """Note when a waiting event is due, and wake the loop if that is the earliest."""
        if due_at < self.due_at:
            self.due_at = due_at
            self._woken.set()

    def wake(self) -> None:
        """Have the loop ask again whether a page is wanted."""
        self._woken.set()

    async def run(self) -> None:
        """Read pages until cancelled."""
        memory = self._memory
        try:
            while True:
                self._woken.clear()
                self.waits_for_memory = False
                if (seconds := self._seconds_until_wanted()) > 0:
                    memory.leave_queue()
                    await self._clock.sleep(seconds, self._woken)
                    continue
                reserved = max(min(memory.room, _MEMORY_FOR_A_PAGE), cost_of(self._next_size))
                if not memory.take_or_queue(reserved, self.wake):
                    self.waits_for_memory = bool(memory.used)
                    await self._woken.wait()
                    continue
                try:
                    async with self.reading:
                        pause = await self._read(reserved)
                finally:
                    memory.give_back(reserved)
                await asyncio.sleep(pause)
        finally:
            memory.leave_queue()

    async def _read(self, memory: int) -> float:
        """Read a page that fits in this much memory. Return the seconds to pause for."""
        # About half of the memory is for each event's fixed cost, and the rest for the records' bytes.
        count = min((memory - cost_of(self._next_size)) // (2 * cost_of(0)) + 1, EVENTS_IN_A_PAGE)
        size = max(record_bytes_for(memory - count * cost_of(0)), self._next_size)
        self.due_at, self._next_size = math.inf, _SMALL_EVENT_BYTES
        try:
            await self._read_page(count, size)
        except (NextEntryTooLarge, StoreError) as error:
            self.expect(self._clock.steady())
            if isinstance(error, StoreError):
                return _PAUSE_AFTER_A_STORE_ERROR_SECONDS
            self._next_size = error.size
        return 0
