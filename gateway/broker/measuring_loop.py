"""The loop that measures a broker's store every second, and sooner on request."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from copy import copy
from time import monotonic

from gateway.stores.errors import StoreError, StoreUnavailable

_INTERVAL_SECONDS = 1
_SHORTEST_PAUSE_SECONDS = 0.02
# However often it is asked, measuring takes at most a quarter of the time, until the pause reaches a second.
_PAUSE_TO_DURATION = 3


class MeasuringLoop:
    def __init__(self, measure: Callable[[], Awaitable[None]]) -> None:
        """`measure` does one round, and raises only StoreError."""
        self.has_tried = asyncio.Event()
        """Set once the first round has ended, even if it failed."""
        self._measure = measure
        self._is_wanted = asyncio.Event()
        self._next_round: asyncio.Future[StoreError | None] | None = None
        self._has_ended = False

    async def measure_again(self) -> None:
        """Wait for a round that begins after this call. All who wait share it. Raises StoreError."""
        if self._has_ended:
            raise StoreUnavailable("the store is closed")
        if self._next_round is None:
            self._next_round = asyncio.get_running_loop().create_future()
            self._is_wanted.set()
        if error := await asyncio.shield(self._next_round):
            raise copy(error)

    async def run(self) -> None:
        this_round = None
        try:
            while True:
                this_round, self._next_round = self._next_round, None
                self._is_wanted.clear()
                began = monotonic()
                failure = await self._try_to_measure()
                self.has_tried.set()
                if this_round:
                    this_round.set_result(failure)
                pause = min(
                    max((monotonic() - began) * _PAUSE_TO_DURATION, _SHORTEST_PAUSE_SECONDS),
                    _INTERVAL_SECONDS,
                )
                await asyncio.sleep(pause)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_INTERVAL_SECONDS - pause):
                        await self._is_wanted.wait()
        finally:
            self._has_ended = True
            self.has_tried.set()
            for waited_for in (this_round, self._next_round):
                if waited_for and not waited_for.done():
                    waited_for.set_result(StoreUnavailable("the store is closed"))

    async def _try_to_measure(self) -> StoreError | None:
        try:
            await self._measure()
        except StoreError as error:
            return error.with_traceback(None)
        return None
