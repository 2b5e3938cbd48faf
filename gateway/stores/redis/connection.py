"""Connections to Redis that never dial an address in a denied network, and can refuse a large reply.

The client makes every connection from one class, also for a Cluster's nodes and redirects, so the checks
live in that class. It uses redis-py's private `_connect`, `_connection_arguments` and `_reader`, since no
public hook can dial one address and verify TLS against the name: `redis_connect_func` runs after the dial,
and `address_remap` is only for a Cluster. tests/stores/redis/test_internals.py fails when those parts change.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from redis.asyncio.connection import Connection, SSLConnection
from redis.exceptions import ConnectionError as RedisConnectionError

from gateway.http.sinks.networks import Network, addresses_of, is_denied


class ReplyTooLarge(Exception):
    """Redis sent more than `replies_limited_to` allows. The command took effect, but its reply is lost."""


@dataclass
class _Allowance:
    left: int


_allowance: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def replies_limited_to(size: int) -> Iterator[None]:
    """Hang up once the replies to this task's commands pass `size` bytes, and raise ReplyTooLarge.

    Redis limits a read only by the number of entries, and no stream command tells their size beforehand.
    """
    allowance = _Allowance(size)
    token = _allowance.set(allowance)
    try:
        yield
    except Exception:
        # A Cluster's pipeline reports the hang-up as an error of its own.
        if allowance.left < 0:
            raise ReplyTooLarge from None
        raise
    finally:
        _allowance.reset(token)


def _count_replies(reader: Any) -> None:
    read = reader.read

    async def counted_read(size: int) -> bytes:
        data: bytes = await read(size)
        if allowance := _allowance.get():
            allowance.left -= len(data)
            if allowance.left < 0:
                raise ReplyTooLarge
        return data

    reader.read = counted_read


class _CheckedConnection(Connection):
    """Looks its host up at each connect, and dials the first allowed address that accepts."""

    denied: Sequence[Network]
    _address: str

    async def _connect(self) -> None:
        async with asyncio.timeout(self.socket_connect_timeout):
            addresses = await addresses_of(self.host)
        failure: Exception = OSError("the name has no address")
        for address in addresses:
            if is_denied(address, self.denied):
                failure = RedisConnectionError(
                    f"cannot connect to {self.host}:{self.port}: {address} is in a denied network"
                )
                continue
            self._address = address
            try:
                await super()._connect()  # type: ignore[no-untyped-call]
            except OSError as error:
                failure = error
            else:
                _count_replies(self._reader)
                return
        raise failure

    def _connection_arguments(self) -> Mapping[str, Any]:
        """Dial the address that was checked, so that the name cannot change in between."""
        return {"host": self._address, "port": self.port}


class _CheckedTlsConnection(SSLConnection, _CheckedConnection):
    def _connection_arguments(self) -> Mapping[str, Any]:
        """Verify the certificate against the name, though an address is dialled."""
        return {**super()._connection_arguments(), "server_hostname": self.host}


def connection_class(denied: Sequence[Network], *, tls: bool) -> type[Connection]:
    """Make the class of one client's connections. A Cluster client passes on no arguments of ours."""
    base = _CheckedTlsConnection if tls else _CheckedConnection
    return type(base.__name__, (base,), {"denied": denied})
