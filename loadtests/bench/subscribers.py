"""Subscribers that take events, hang or reply. Unlike the nginx sink, they read each body to its end."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from functools import partial

_LENGTH = re.compile(rb"\ncontent-length: (\d+)", re.IGNORECASE)
_PIECE = memoryview(b"x" * 256 * 1024)
REPLY_TYPE = "order.replied"
_REPLY_HEAD = (
    "HTTP/1.1 200 OK\r\nCe-Specversion: 1.0\r\nCe-Id: reply\r\nCe-Source: /subscriber\r\n"
    f"Ce-Type: {REPLY_TYPE}\r\nContent-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n"
).encode()

Behaviour = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


async def take(_reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")


async def hang(reader: asyncio.StreamReader, _writer: asyncio.StreamWriter) -> None:
    await reader.read()


async def reply(size: int, _reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Reply with an event of this size, in pieces, so that this process holds no copy of it."""
    writer.write(_REPLY_HEAD % size)
    for sent in range(0, size, len(_PIECE)):
        writer.write(_PIECE[: size - sent])
        await writer.drain()


class Subscribers:
    """Subscribers that behave alike, each on its own port, and the count of events that each has read."""

    def __init__(self, behaviour: Behaviour) -> None:
        self.urls: list[str] = []
        self.events: list[int] = []
        self._behaviour = behaviour
        self._servers: list[asyncio.Server] = []

    async def add(self) -> None:
        server = await asyncio.start_server(partial(self._serve, len(self.urls)), "127.0.0.1", 0)
        self._servers.append(server)
        self.urls.append(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        self.events.append(0)

    def close(self) -> None:
        for server in self._servers:
            server.close()

    async def _serve(self, index: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The end of the run cancels this task, which asyncio would log as an error.
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError), contextlib.closing(writer):
            while True:
                size = int(_LENGTH.findall(await reader.readuntil(b"\r\n\r\n"))[0])
                for read in range(0, size, len(_PIECE)):
                    await reader.readexactly(min(len(_PIECE), size - read))
                self.events[index] += 1
                await self._behaviour(reader, writer)
        # Collect a reset of the connection, or asyncio logs it as never retrieved.
        with contextlib.suppress(OSError, asyncio.CancelledError):
            await writer.wait_closed()
