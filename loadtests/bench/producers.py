"""Producers that send a fixed number of requests, where wrk would send for a fixed time."""

import asyncio
from collections.abc import Iterable

from loadtests.bench.load import read_answer

_PAUSE_SECONDS = 0.2


class NotAccepted(Exception):
    """The gateway refused a request for good."""


async def send_all(port: int, requests: Iterable[bytes], connections: int = 1) -> None:
    """Send each request until it is accepted. A 503 is retried without end, so set a time limit."""
    waiting = iter(requests)

    async def produce() -> None:
        request = next(waiting, None)
        while request:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            try:
                while request:
                    writer.write(request)
                    status = await read_answer(reader)
                    if status == 503:
                        break
                    if status != 202:
                        raise NotAccepted(f"a request got {status}")
                    request = next(waiting, None)
            except (ConnectionError, EOFError):
                # The gateway can refuse a large body by closing the connection while it is sent.
                pass
            finally:
                writer.transport.abort()
            if request:
                await asyncio.sleep(_PAUSE_SECONDS)

    await asyncio.gather(*(produce() for _ in range(connections)))
