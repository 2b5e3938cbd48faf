"""The client of a Redis store. It never retries: after a lost reply, that would store an event twice."""

import asyncio
import math
import os
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import hiredis
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    NoPermissionError,
    OutOfMemoryError,
    RedisClusterException,
    RedisError,
    ResponseError,
)
from redis.exceptions import TimeoutError as RedisTimeoutError

from gateway.bounds.cancellation import cancellable
from gateway.http.sinks.networks import Network
from gateway.stores.errors import NotPermitted, StoreError, StoreFull, StoreUnavailable
from gateway.stores.redis.config import RedisConfig, Tls
from gateway.stores.redis.connection import connection_class
from gateway.stores.redis.failover.primary import NotThePrimary, Primary
from gateway.stores.redis.failover.sentinels import Address, Sentinels
from gateway.values.tls import SKIPPED_CHECKS

T = TypeVar("T")

TIMEOUT_SECONDS = 5
_OTHER_SERVER_SECONDS = 1
# A trigger uses a few connections at most, so the number of triggers is the real bound.
_MAX_CONNECTIONS = 10_000
# One to find the new primary, and one in case it was promoted before it had the stream.
_WRITE_RETRIES = 2


class StreamOrGroupGone(StoreUnavailable):
    """Redis does not have the stream or the consumer group, as after a restart that lost its data."""


class GroupExists(StoreUnavailable):
    """The consumer group that was to be created is already there."""


class PrimaryChanged(StoreUnavailable):
    """A call reached a server that is no longer the primary. The next one may reach the new primary."""


class RedisClient:
    """A client that connects on first use, follows a failover, and never dials a denied network."""

    def __init__(self, config: RedisConfig, denied: Sequence[Network]) -> None:
        self._files = ExitStack()
        self._options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "socket_keepalive": True,
            "max_connections": _MAX_CONNECTIONS,
            "retry": Retry(NoBackoff(), 0),
            **(_tls_options(config.tls, self._files) if config.tls else {}),
        }
        # No constructor takes a class of connection, so it is set before the first one is made.
        self._connection_class = connection_class(denied, tls=config.tls is not None)
        self.primary = Primary(self._sentinels(config))
        self._login = login = {"username": config.username, "password": config.password}
        self.redis: Any
        if config.is_cluster:
            # A Cluster's client follows failovers by itself.
            self.redis = self._cluster(config.addresses, **login)
        else:
            self.redis = self._server(config.addresses[0], db=config.database, **login)
            self.primary.take_charge_of(self.redis.connection_pool)

    def node_of(self, key: str) -> Any:
        """Return the Cluster's primary for this key, if the client knows one."""
        if isinstance(self.redis, RedisCluster):
            with suppress(RedisClusterException):
                return self.redis.get_node_from_key(key)
        return None

    async def run(self, commands: Sequence[tuple[Any, ...]], node: Any = None) -> list[Any]:
        """Run a pipeline. Given a Cluster's node, use one connection to it, and raise its redirects."""
        if not isinstance(self.redis, RedisCluster):
            return await self._run_on_one_connection(commands)
        pipeline = self.redis.pipeline(transaction=False)
        where = {"target_nodes": node} if node else {}
        for command in commands:
            pipeline.execute_command(*command, **where)
        replies: list[Any] = await (
            pipeline.execute(allow_redirections=False) if node else pipeline.execute()
        )
        return replies

    async def replication_of(self, address: Address) -> dict[str, Any]:
        """Return that part of another server's INFO, or nothing if it does not tell at once."""
        server = self._server(address, **self._login)
        try:
            with suppress(StoreError), translated():
                async with asyncio.timeout(_OTHER_SERVER_SECONDS):
                    return dict(await server.info("replication"))
            return {}
        finally:
            await server.aclose()

    async def close(self) -> None:
        await self.redis.aclose()
        await self.primary.close()
        self._files.close()

    async def _run_on_one_connection(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Run a pipeline without the client's work for each command, which was a tenth of an event's cost."""
        pool = self.redis.connection_pool
        replies: list[Any] = []
        refusal = None
        connection = await pool.get_connection()
        try:
            await connection.send_packed_command(b"".join(map(hiredis.pack_command, commands)))
            async with asyncio.timeout(TIMEOUT_SECONDS):
                for _ in commands:
                    try:
                        replies.append(await connection.read_response(timeout=math.inf))
                    except ResponseError as error:
                        replies.append(refusal := refusal or error)
        except TimeoutError:
            self.primary.reconnect()
            raise RedisTimeoutError(f"Timeout reading from {connection.host}:{connection.port}") from None
        finally:
            if len(replies) < len(commands):
                # The other replies are still on their way.
                await connection.disconnect(nowait=True)
            await pool.release(connection)
        if refusal:
            raise refusal
        return replies

    def _sentinels(self, config: RedisConfig) -> Sentinels | None:
        if (sentinel := config.sentinel) is None:
            return None
        login = {"username": sentinel.username, "password": sentinel.password}
        return Sentinels([self._server(each, **login) for each in config.addresses], sentinel.master_name)

    def _server(self, address: Address, **options: Any) -> Any:
        client = Redis(host=address[0], port=address[1], **options, **self._options)
        client.connection_pool.connection_class = self._connection_class
        return client

    def _cluster(self, addresses: Sequence[Address], **options: Any) -> Any:
        nodes = [ClusterNode(*address) for address in addresses]
        cluster = RedisCluster(startup_nodes=nodes, **options, **self._options)
        cluster.nodes_manager.connection_kwargs["connection_class"] = self._connection_class
        for node in cluster.nodes_manager.startup_nodes.values():
            node.connection_class = self._connection_class
        return cluster


async def retried_after_a_failover(write: Callable[[], Awaitable[T]]) -> T:
    """Make a write, and repeat it if the primary has changed or lacks the stream, and so lacks the write."""
    for _ in range(_WRITE_RETRIES):
        with suppress(PrimaryChanged, StreamOrGroupGone):
            return await write()
    return await write()


@contextmanager
def translated() -> Iterator[None]:
    """Turn the client's errors into StoreError. Every command to Redis runs inside this."""
    try:
        with cancellable():
            yield
    except (RedisError, RedisClusterException, OSError) as error:
        # For a pipeline, the message quotes the command before the cause, and so the event.
        message = str(error).rpartition(" caused error: ")[2]
        raise _error_type(error, message)(f"Redis: {message or type(error).__name__}") from None


def _error_type(error: Exception, message: str) -> type[StoreError]:
    """Classify an error by the client's type, or else by the code that begins Redis's error reply."""
    if isinstance(error, OutOfMemoryError):
        return StoreFull
    if isinstance(error, NotThePrimary):
        return PrimaryChanged
    if isinstance(error, NoPermissionError):
        return NotPermitted
    if isinstance(error, ResponseError):
        code = message.partition(" ")[0]
        if code == "BUSYGROUP":
            return GroupExists
        # UNBLOCKED ends a read whose stream is deleted. XINFO has no code of its own for a missing stream.
        if code in ("NOGROUP", "UNBLOCKED") or message == "no such key":
            return StreamOrGroupGone
    return StoreUnavailable


def _tls_options(tls: Tls, files: ExitStack) -> dict[str, Any]:
    options = {
        "ssl": True,
        "ssl_cert_reqs": "required" if tls.verify else "none",
        "ssl_check_hostname": tls.verify,
        "ssl_ca_data": tls.ca,
        "ssl_exclude_verify_flags": [SKIPPED_CHECKS],
    }
    if tls.certificate:
        # OpenSSL takes a key only from a path. This one is on no disk, so a read-only root will do.
        options["ssl_certfile"] = files.enter_context(_as_path(f"{tls.certificate}\n{tls.key}\n".encode()))
    return options


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("key"), "wb") if in_memory else tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}" if in_memory else file.name
