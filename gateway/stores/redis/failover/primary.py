"""Replaces all of a client's connections when their server may no longer be the primary.

A failover demotes the old primary and leaves its connections open. Writes on them fail, and reads give stale
data. The connections below override redis-py's `_connect`, `can_read` and `on_connect_check_health`, and
tests/stores/redis/test_internals.py fails when those change.
"""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from redis.asyncio.connection import Connection
from redis.exceptions import AuthenticationError, MasterDownError, ReadOnlyError, RedisError, ResponseError
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import TimeoutError as RedisTimeoutError

from gateway.stores.redis.failover.sentinels import Address, Sentinels

_expected_run_id: ContextVar[str | None] = ContextVar("expected_run_id", default=None)


class NotThePrimary(RedisConnectionError):
    """The server is a replica, or not the one that was expected. A new connection may reach the primary."""


class ClusterReplica(NotThePrimary):
    """The server is a replica in a Redis Cluster, so it can name the primaries."""


@contextmanager
def only_on_server(run_id: str | None) -> Iterator[None]:
    """Make this task's commands raise NotThePrimary, rather than run on a server with another `run_id`.

    A pool can have connections to an old and a new primary at once, and what was read from one is not true
    of the other. With None, any server will do.
    """
    token = _expected_run_id.set(run_id)
    try:
        yield
    finally:
        _expected_run_id.reset(token)


class Primary:
    """The server that takes one client's writes.

    Each connection belongs to a generation. `reconnect` begins a new one, and a connection of an older
    generation connects again before its next command. With Sentinels, call `check` about once a second.
    """

    def __init__(self, sentinels: Sentinels | None) -> None:
        self.generation = 0
        self.lacks_sentinels = False
        """Whether the last known primary is in use because no Sentinel names one."""
        self._sentinels = sentinels
        self._address: Address | None = None
        self._last_run_id: str | None = None
        self._asked_in_generation = -1
        self._asking = asyncio.Lock()

    def take_charge_of(self, pool: Any) -> None:
        """Make this pool's connections follow the primary. Call it before the first is made."""
        base = pool.connection_class
        pool.connection_class = type(base.__name__, (_PrimaryConnection, base), {"primary": self})

    def reconnect(self) -> None:
        self.generation += 1

    def is_new_server(self, run_id: str | None) -> bool:
        """Note a new connection's server, and return whether the connection before it had another."""
        before, self._last_run_id = self._last_run_id, run_id
        return before not in (None, run_id)

    async def check(self) -> None:
        """Reconnect if the Sentinels name another primary. Raises RedisError if they never named one."""
        async with self._asking:
            await self._ask_sentinels()

    async def address(self) -> Address | None:
        """Return where the Sentinels say that the primary is, or None without any. Raises RedisError."""
        if self._asked_in_generation != self.generation:
            async with self._asking:
                if self._asked_in_generation != self.generation:
                    await self._ask_sentinels()
        return self._address

    async def close(self) -> None:
        if self._sentinels:
            await self._sentinels.close()

    async def _ask_sentinels(self) -> None:
        if self._sentinels is None:
            return
        try:
            address = await self._sentinels.find_primary()
        except RedisError:
            if self._address is None:
                raise
            # The primary may be well while every Sentinel is down.
            address = self._address
            self.lacks_sentinels = True
        else:
            self.lacks_sentinels = False
        if self._address not in (None, address):
            self.reconnect()
        self._address = address
        self._asked_in_generation = self.generation


class _PrimaryConnection(Connection):
    primary: Primary
    _generation = 0
    _run_id: str | None = None

    async def connect(self) -> None:
        """The pool calls this each time that it hands the connection out."""
        if self._generation != self.primary.generation:
            await self.disconnect(nowait=True)
        try:
            await super().connect()  # type: ignore[no-untyped-call]
            if _expected_run_id.get() not in (None, self._run_id):
                raise NotThePrimary(f"{self.host}:{self.port} now leads to another server")
        except RedisError:
            self._give_up_on_the_server()
            raise

    async def on_connect_check_health(self, check_health: bool = True) -> None:
        await super().on_connect_check_health(check_health)
        # Unlike ROLE and INFO, HELLO is open to every user.
        hello = await self._ask_if_permitted("HELLO")
        if isinstance(hello, list) and b"replica" in hello:
            raise self._replica_error(ClusterReplica if b"cluster" in hello else NotThePrimary)
        info = await self._ask_if_permitted("INFO", "server")
        found = isinstance(info, bytes) and re.search(rb"\brun_id:(\w+)", info)
        self._run_id = found[1].decode() if found else None
        if self.primary.is_new_server(self._run_id):
            # The idle connections may lead to an old primary, which would take writes and then lose them.
            self.primary.reconnect()
            self._generation = self.primary.generation

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*arguments, **options)
        except (ReadOnlyError, MasterDownError):
            self._give_up_on_the_server()
            await self.disconnect(nowait=True)
            raise self._replica_error() from None
        except (RedisTimeoutError, RedisConnectionError):
            # Otherwise each open connection would have to fail by itself.
            self._give_up_on_the_server()
            raise

    async def can_read(self) -> bool:
        """The pool asks this to find a connection that the server has closed, and then reconnects."""
        is_closed = True
        try:
            is_closed = bool(await super().can_read())
        finally:
            if is_closed:
                self._give_up_on_the_server()
        return is_closed

    async def _connect(self) -> None:
        self.host, self.port = await self.primary.address() or (self.host, self.port)
        self._generation = self.primary.generation
        await super()._connect()  # type: ignore[no-untyped-call]

    async def _ask_if_permitted(self, *command: str) -> Any:
        await self.send_command(*command, check_health=False)
        try:
            return await self.read_response()
        except (ResponseError, AuthenticationError):
            # A proxy may not know the command, and a missing login fails later, with a clearer error.
            return None

    def _replica_error(self, kind: type[NotThePrimary] = NotThePrimary) -> NotThePrimary:
        return kind(f"{self.host}:{self.port} is a replica, and only the primary takes writes")

    def _give_up_on_the_server(self) -> None:
        if self._generation == self.primary.generation:
            self.primary.reconnect()
