"""Creates every trigger's group on a shared store's server, before the store takes an event."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from time import monotonic

from gateway.plan.model import Start
from gateway.stores.errors import StoreError, StoreUnavailable

_RETRY_SECONDS = 1


class Registration:
    """Creates the triggers' consumer groups. Call `ensure` before each append, so that none misses an event.

    Set `done` to None to have them created again.
    """

    def __init__(self, register: Callable[[Mapping[str, Start]], Awaitable[None]]) -> None:
        self.wanted: Mapping[str, Start] = {}
        self.done: Mapping[str, Start] | None = None
        self._is_closed = False
        self._register = register
        self._lock = asyncio.Lock()
        self._failure: tuple[float, StoreError] | None = None

    async def ensure(self) -> None:
        while self.done is not self.wanted:
            async with self._lock:
                if self._is_closed:
                    raise StoreUnavailable("the store is closed")
                # Those who waited for an attempt that failed share its result, rather than each make another.
                if self._failure and monotonic() - self._failure[0] < _RETRY_SECONDS:
                    raise copy(self._failure[1])
                if self.done is not (groups := self.wanted):
                    try:
                        await self._register(groups)
                    except StoreError as error:
                        self._failure = monotonic(), copy(error)
                        raise
                    self.done = groups

    async def close(self) -> None:
        """Wait for an attempt that is under way, which may still open clients, and allow no other."""
        self._is_closed = True
        async with self._lock:
            self.done = None
