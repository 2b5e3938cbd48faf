"""The Redis in which replicas share quota counts and the digests for deduplication."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from limits.aio.storage import RedisStorage
from redis.asyncio import Redis
from redis.exceptions import RedisError

from gateway.cancellation import cancellable
from gateway.edge.limits.shared_state_url import pool_for
from gateway.telemetry.logs import log

_TIMEOUT_SECONDS = 1
_SENTINEL_SECONDS = 5
_PREFIX = "gateway"


class SharedState:
    """A client of that Redis, whose calls never raise.

    It starts as down. `follow` probes Redis each second and marks it up, and any call that fails marks it
    down. While it is down, calls return at once, so no request waits for it.
    """

    def __init__(self, url: str, on_change: Callable[[bool], None]) -> None:
        pool, self._primary = pool_for(url)
        self.is_up = False
        self._on_change = on_change
        self._problem: str | None = None
        self._redis: Any = Redis(connection_pool=pool)
        self._counters = RedisStorage(
            "async+redis://", implementation="redispy", key_prefix=_PREFIX, connection_pool=pool
        )
        on_change(False)

    async def follow(self) -> None:
        try:
            while True:
                async with self._guarded(_SENTINEL_SECONDS):
                    await self._primary.check()
                async with self._guarded():
                    # A write, since a Redis that is full or read-only still responds to PING.
                    await self._redis.set(f"{_PREFIX}:probe", b"", px=1000)
                    self._set_problem(None)
                await asyncio.sleep(1)
        finally:
            await self._redis.aclose(close_connection_pool=True)
            await self._primary.close()

    async def add(self, key: str, amount: int, seconds: int) -> int | None:
        """Add to a count that expires after `seconds`. Return the new count, or None if Redis is down."""
        if self.is_up:
            async with self._guarded():
                return await self._counters.incr(f"quota:{key}", seconds, amount)
        return None

    async def have_seen(self, digests: Sequence[bytes]) -> list[bool]:
        if self.is_up and digests:
            async with self._guarded():
                return [found is not None for found in await self._redis.mget(map(_seen_key, digests))]
        return [False] * len(digests)

    async def mark_seen(self, digests: Sequence[bytes], seconds: float) -> None:
        if self.is_up and digests:
            async with self._guarded():
                pipeline = self._redis.pipeline(transaction=False)
                for digest in digests:
                    pipeline.set(_seen_key(digest), b"", px=max(int(seconds * 1000), 1))
                await pipeline.execute()

    @asynccontextmanager
    async def _guarded(self, seconds: float = _TIMEOUT_SECONDS) -> AsyncIterator[None]:
        """Limit the time of the calls inside. If one fails, mark Redis as down and swallow the error."""
        try:
            async with asyncio.timeout(seconds):
                with cancellable():
                    yield
        except (RedisError, OSError) as error:
            if isinstance(error, TimeoutError):
                # The server may be gone without having closed its connections.
                self._primary.reconnect()
            self._set_problem(type(error).__name__ if isinstance(error, TimeoutError) else str(error)[-200:])

    def _set_problem(self, problem: str | None) -> None:
        if bool(problem) != bool(self._problem):
            if problem:
                log.error(
                    "shared state is down, so quotas and duplicates are counted locally", problem=problem
                )
            else:
                log.info("shared state is back")
        self._problem = problem
        self.is_up = problem is None
        self._on_change(self.is_up)


def _seen_key(digest: bytes) -> str:
    return f"{_PREFIX}:seen:{digest.hex()}"
