"""The time, and timers. Tests pass a clock that they move by hand."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

# It never steps, and goes on while a laptop sleeps. Linux's monotonic clock stops then, and macOS's does not.
_UPTIME = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_BOOTED_AT = time.time() - time.clock_gettime(_UPTIME)


class Timer(Protocol):
    def cancel(self) -> None: ...


def _steady_time() -> float:
    return _BOOTED_AT + time.clock_gettime(_UPTIME)


def _call_later(seconds: float, callback: Callable[[], None]) -> Timer:
    # The loop's timers count whole milliseconds, and one that fired early would only be set again.
    return asyncio.get_running_loop().call_later(seconds + 0.001, callback)


@dataclass(frozen=True)
class Clock:
    steady: Callable[[], float] = _steady_time
    """Unix time as it was at the start, plus the time that has passed. Due times and ages go by this."""
    wall: Callable[[], float] = time.time
    """Unix time, which can step. It is only for moments that a person or another machine reads."""
    call_later: Callable[[float, Callable[[], None]], Timer] = _call_later

    def wall_ahead(self) -> float:
        """Return the seconds by which the wall clock has stepped since the start. Back is negative."""
        # Reading two clocks takes a moment, which is no step.
        return round(self.wall() - self.steady(), 2)

    async def sleep(self, seconds: float, woken: asyncio.Event | None = None) -> None:
        """Wait this long, or until `woken` is set."""
        woken = woken or asyncio.Event()
        timer = self.call_later(seconds, woken.set) if seconds < math.inf else None
        try:
            await woken.wait()
        finally:
            if timer:
                timer.cancel()

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        """As `asyncio.timeout`, but by this clock."""
        async with asyncio.timeout(None) as limit:
            timer = self.call_later(seconds, lambda: limit.reschedule(0))
            try:
                yield
            finally:
                timer.cancel()


SYSTEM_CLOCK = Clock()
