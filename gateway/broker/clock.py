"""Time as the brokers see it. Tests pass a clock that they move by hand."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


def _call_later(seconds: float, callback: Callable[[], None]) -> Timer:
    # The loop's timers count whole milliseconds, and one that fired early would only be set again.
    return asyncio.get_running_loop().call_later(seconds + 0.001, callback)


@dataclass(frozen=True)
class Clock:
    unix_time: Callable[[], float] = time.time
    """For moments that are stored."""
    monotonic: Callable[[], float] = time.monotonic
    call_later: Callable[[float, Callable[[], None]], Timer] = _call_later
