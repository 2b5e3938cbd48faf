"""Where a port listens."""

import asyncio
import os
import socket
from dataclasses import dataclass
from typing import Any

from gateway.errors import ConfigError

BACKLOG = 4096


@dataclass(frozen=True)
class Bind:
    """An address and a port to listen on."""

    host: str
    port: int
    inherited: tuple[socket.socket, ...] = ()
    """Sockets that listen on the port already. They are used in place of `host`."""

    def url(self, scheme: str = "http") -> str:
        """Return the URL at which a client on this machine reaches the port."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(self.host, self.host)
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

    async def listen(self, protocol: Any) -> asyncio.Server:
        # asyncio binds "::" to IPv6 alone, and None to every address of both families.
        host = None if self.host in ("::", "") else self.host
        try:
            return await asyncio.get_running_loop().create_server(protocol, host, self.port, backlog=BACKLOG)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise ConfigError(f"Cannot listen on {self.host} port {self.port}: {cause}.") from None
