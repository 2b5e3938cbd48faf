"""The Redis in which replicas share quota counts and the digests for deduplication."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import AskError, RedisClusterException, RedisError

from gateway.bounds.cancellation import cancellable
from gateway.edge.limits.shared_state_url import cluster_for, pool_for
from gateway.stores.redis.failover.primary import ClusterReplica
from gateway.telemetry.logs import log

_TIMEOUT_SECONDS = 1
# Shorter, so that a Cluster's client itself notices a node that hangs, and looks for its successor.
_NODE_TIMEOUT_SECONDS = 0.8
_DISCOVERY_SECONDS = 5
_PREFIX = "gateway"


class SharedState:
    """A client of that Redis, whose calls never raise.

    It starts as down. `follow` probes Redis each second and marks it up, and any call that fails marks it
    down. While it is down, calls return at once, so no request waits for it.

    Every command has one key, since a Redis in cluster mode refuses keys of different slots in one command.
    When the server redirects a command to another node, a Cluster's client takes over.
    """

    def __init__(self, url: str, on_change: Callable[[bool], None]) -> None:
        pool, self._primary = pool_for(url)
        self.is_up = False
        self._on_change = on_change
        self._problem: str | None = None
        self._server: Any = Redis(connection_pool=pool)
        self._cluster = cluster_for(url, _NODE_TIMEOUT_SECONDS)
        self._redis = self._server
        # A Cluster's client fails when it runs out of connections, where the pool would wait.
        self._turns = asyncio.Semaphore(pool.max_connections)
        on_change(False)

    async def follow(self) -> None:
        try:
            while True:
                async with self._guarded(_DISCOVERY_SECONDS):
                    await self._primary.check()
                    if self._redis is self._cluster:
                        await self._cluster.initialize()
                async with self._guarded():
                    # A write, since a Redis that is full or read-only still responds to PING.
                    await self._run([("SET", f"{_PREFIX}:probe", b"", "PX", 1000)])
                    self._set_problem(None)
                await asyncio.sleep(1)
        finally:
            await self._server.aclose(close_connection_pool=True)
            await self._primary.close()
            if self._cluster:
                await self._cluster.aclose()

    async def add(self, key: str, amount: int, seconds: int) -> int | None:
        """Add to a count that expires after `seconds`. Return the new count, or None if Redis is down."""
        if self.is_up:
            async with self._guarded():
                key = f"{_PREFIX}:quota:{key}"
                _, total = await self._run([("SET", key, 0, "NX", "EX", seconds), ("INCRBY", key, amount)])
                return int(total)
        return None

    async def have_seen(self, digests: Sequence[bytes]) -> list[bool]:
        if self.is_up and digests:
            async with self._guarded():
                found = await self._run([("GET", _seen_key(digest)) for digest in digests])
                return [each is not None for each in found]
        return [False] * len(digests)

    async def mark_seen(self, digests: Sequence[bytes], seconds: float) -> None:
        if self.is_up and digests:
            async with self._guarded():
                milliseconds = max(int(seconds * 1000), 1)
                await self._run([("SET", _seen_key(digest), b"", "PX", milliseconds) for digest in digests])

    async def _run(self, commands: Sequence[Sequence[object]]) -> list[Any]:
        """Run the commands together. A redirect repeats them, so only the last may add to a count."""
        async with self._turns:
            client = self._redis
            try:
                return await _pipelined(client, commands)
            except (AskError, ClusterReplica):  # MovedError is an AskError.
                if self._cluster is None or client is self._cluster:
                    raise
                self._redis = self._cluster
                return await _pipelined(self._cluster, commands)

    @asynccontextmanager
    async def _guarded(self, seconds: float = _TIMEOUT_SECONDS) -> AsyncIterator[None]:
        """Limit the time of the calls inside. If one fails, mark Redis as down and swallow the error."""
        try:
            async with asyncio.timeout(seconds):
                with cancellable():
                    yield
        except (RedisError, RedisClusterException, OSError) as error:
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


async def _pipelined(client: Any, commands: Sequence[Sequence[object]]) -> list[Any]:
    pipeline = client.pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command)
    replies: list[Any] = await pipeline.execute()
    return replies


def _seen_key(digest: bytes) -> str:
    return f"{_PREFIX}:seen:{digest.hex()}"
