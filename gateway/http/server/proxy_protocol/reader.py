"""Reads the PROXY header of a new connection, and works out the client from it."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

from gateway.errors import Reason, Refusal
from gateway.http.server.clients import ClientResolver, Peer
from gateway.http.server.proxy_protocol.header import MAX_HEADER_BYTES, ProxyHeader, parse_header


async def read_client(
    connection: socket.socket, proxy: Peer, clients: ClientResolver, on_begun: Callable[[], None]
) -> Peer:
    """Take the header off the socket, and return the client that it names. Raises Refusal or OSError.

    `on_begun` is called when the first byte has come. Before that nothing is refused, whoever the peer is,
    because a health check connects and closes.
    """
    first_byte = await asyncio.get_running_loop().sock_recv(connection, 1)
    if not first_byte:
        raise ConnectionAbortedError
    on_begun()
    if not proxy.is_trusted_proxy:
        raise Refusal(
            Reason.NOT_VIA_PROXY,
            "This port runs with --proxy-protocol, so it serves only trusted proxies. "
            "Connect through the load balancer, or add its network with --trusted-proxy.",
        )
    header = await _read_rest(connection, first_byte)
    if header.source is None:
        # The proxy may still be passing on a stranger's bytes, so X-Forwarded-For must not count.
        return Peer(proxy.client, is_trusted_proxy=False)
    return clients.identify(str(header.source))


async def _read_rest(connection: socket.socket, taken: bytes) -> ProxyHeader:
    """Take the rest of the header, and not a byte more: TLS or HTTP reads on from the socket itself."""
    while True:
        waiting = b""
        with suppress(BlockingIOError):
            waiting = connection.recv(MAX_HEADER_BYTES, socket.MSG_PEEK)
        if header := parse_header(taken + waiting):
            connection.recv(header.size - len(taken))
            return header
        # All that is waiting is part of the header. If nothing is, one more byte is sure to be.
        more = await asyncio.get_running_loop().sock_recv(connection, len(waiting) or 1)
        if not more:
            raise Refusal(Reason.CLIENT_GONE, "The connection ended before the PROXY header was complete.")
        taken += more
