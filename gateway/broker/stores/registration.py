"""A shared store takes no event until its server knows every trigger's group."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from time import monotonic

from gateway.broker.stores.store import unavailable
from gateway.errors import Refusal
from gateway.plan.model import Start

_RETRY_SECONDS = 1


class Registration:
    def __init__(self, register: Callable[[Mapping[str, Start]], Awaitable[None]]) -> None:
        self.wanted: Mapping[str, Start] = {}
        self.done: Mapping[str, Start] | None = None
        self.is_closed = False
        self._register = register
        self._lock = asyncio.Lock()
        self._failure: tuple[float, Refusal] | None = None

    async def ensure(self) -> None:
        if self.is_closed:
            raise unavailable("the store is closed")
        while self.done is not self.wanted:
            async with self._lock:
                # Those who waited for an attempt that failed share its result, rather than each make another.
                if self._failure and monotonic() - self._failure[0] < _RETRY_SECONDS:
                    raise self._failure[1].copy()
                if self.done is not (groups := self.wanted):
                    try:
                        await self._register(groups)
                    except Refusal as refusal:
                        self._failure = monotonic(), refusal.copy()
                        raise
                    self.done = groups
