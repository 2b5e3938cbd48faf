"""Opens connections to one origin: looks up its name, checks each address, and verifies TLS."""

import asyncio
import errno
import ssl
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from gateway.http.sinks.connection import SinkConnection
from gateway.http.sinks.networks import Network, addresses_of, is_denied
from gateway.http.sinks.trust_bundles import TrustBundles
from gateway.values.tls import SKIPPED_CHECKS

_SECONDS_PER_ADDRESS = 5


class Origin(NamedTuple):
    host: str
    lookup: str
    port: int
    tls: bool
    ca_certs: str | None


class OutOfDescriptors(OSError):
    """No socket could be opened, which is this process's fault and not the sink's."""


class Dialer:
    def __init__(
        self,
        origin: Origin,
        denied: Sequence[Network],
        bundles: TrustBundles,
        seconds_per_address: float = _SECONDS_PER_ADDRESS,
    ) -> None:
        self._seconds_per_address = seconds_per_address
        self._bundles = bundles
        self._origin = origin
        self._denied = denied
        self._lookup: asyncio.Task[list[str] | OSError] | None = None

    async def connect(self, protocol: Callable[[], SinkConnection]) -> SinkConnection:
        """Connect to the first address that is allowed and accepts. Raises OSError."""
        failure = "the name has no address"
        for address in await self._addresses():
            # The checked address is dialled, and not the name, which could resolve differently by then.
            if is_denied(address, self._denied):
                failure = f"{address} is in a denied network"
                continue
            try:
                async with asyncio.timeout(self._seconds_per_address):
                    return await self._connect_to(address, protocol)
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    raise OutOfDescriptors("the gateway has too many open files") from None
                failure = str(error) or f"{address} did not accept a connection in time"
        raise OSError(failure)

    async def _connect_to(self, address: str, protocol: Callable[[], SinkConnection]) -> SinkConnection:
        host, _, port, tls, ca_certs = self._origin
        loop = asyncio.get_running_loop()
        tcp, connection = await loop.create_connection(protocol, address, port)
        if tls:
            # In two steps, because the connection has to see what is still unsent beneath TLS.
            try:
                context, name = _tls_context(ca_certs, self._bundles.pem), host.rstrip(".")
                connection.transport = await loop.start_tls(
                    tcp, connection, context, server_hostname=name, ssl_shutdown_timeout=_SECONDS_PER_ADDRESS
                )
            except BaseException:
                connection.close()
                raise
        return connection

    async def _addresses(self) -> list[str]:
        # Lookups share a few threads, so each origin runs one at a time, for all who wait.
        if self._lookup is None or self._lookup.done():
            self._lookup = asyncio.create_task(self._look_up(), name=f"look up {self._origin.host}")
        found = await asyncio.shield(self._lookup)
        if isinstance(found, OSError):
            raise OSError(*found.args)
        return found

    async def _look_up(self) -> list[str] | OSError:
        try:
            return await addresses_of(self._origin.lookup)
        except OSError as error:
            return error


@lru_cache(maxsize=256)
def _tls_context(ca_certs: str | None, bundles: str) -> ssl.SSLContext:
    """Trust the sink's own authorities, or else the system's, and in both cases the bundles."""
    context = ssl.create_default_context(cadata=ca_certs)
    if bundles:
        context.load_verify_locations(cadata=bundles)
    context.verify_flags &= ~SKIPPED_CHECKS
    return context
