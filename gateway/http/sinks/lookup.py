"""Looks up the host of a sink or a store, so that each address can be checked before it is dialled."""

import asyncio
import socket


async def addresses_of(host: str) -> list[str]:
    """Return the IP addresses of a name or a literal address, in the order to try them. Raises OSError."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, 0, type=socket.SOCK_STREAM)
    except ValueError:
        raise OSError("the name is not valid") from None
    return list(dict.fromkeys(str(record[4][0]) for record in found))
