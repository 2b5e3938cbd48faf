"""Clients that make trouble. Each runs in a process of its own, so it does not delay the measuring one."""

import asyncio
import base64
import contextlib
import gzip
import itertools
import os
import resource
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any

from loadtests.bench import load

Outcomes = Counter[int | str]
Neighbour = Callable[[int, Outcomes], Coroutine[Any, Any, object]]

_MAX_BODY, _MAX_BATCH = 10 * 2**20, 5000


def act(neighbour: Neighbour, port: int, seconds: int) -> Outcomes:
    os.nice(10)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    outcomes: Outcomes = Counter()
    with contextlib.suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(neighbour(port, outcomes), seconds))
    return outcomes


async def slow_connections(port: int, outcomes: Outcomes) -> None:
    request = _at("/other", load.binary().request)

    async def drip(number: int) -> None:
        await asyncio.sleep(number / 2500)
        # Half of them are slow in the headers, and half in the body.
        at_once = 10 if number % 2 else len(request) - 1000
        while True:
            with contextlib.suppress(OSError):
                _, writer = await asyncio.open_connection("127.0.0.1", port)
                outcomes["opened"] += 1
                with contextlib.closing(writer):
                    writer.write(request[:at_once])
                    for byte in request[at_once:]:
                        await asyncio.sleep(2)
                        writer.write(bytes([byte]))
                        await writer.drain()

    await asyncio.gather(*map(drip, range(5000)))


async def wrong_passwords(port: int, outcomes: Outcomes) -> None:
    """At the good producer's own source and name, each a new guess, and at made-up names too."""
    guesses = itertools.count()

    def guess() -> bytes:
        number = next(guesses)
        login = f"{load.USER if number % 2 else number}:{number}"
        return load.binary(Authorization=f"Basic {base64.b64encode(login.encode()).decode()}").request

    await _flood(port, outcomes, guess, 400)


async def gzip_bombs(port: int, outcomes: Outcomes) -> None:
    bomb = gzip.compress(bytes(100 * 2**20))
    head = load.binary(**{"Content-Encoding": "gzip", "Content-Length": str(len(bomb))}).request
    request = _at("/other", head.partition(b"\r\n\r\n")[0]) + b"\r\n\r\n" + bomb
    await _flood(port, outcomes, lambda: request, 32)


async def largest_bodies(port: int, outcomes: Outcomes) -> None:
    requests = [_at("/other", each(_MAX_BODY - 1000).request) for each in (load.binary, load.structured)]
    await _flood(port, outcomes, itertools.cycle(requests).__next__, 32)


async def largest_batches(port: int, outcomes: Outcomes) -> None:
    request = _at("/other", load.batch(_MAX_BATCH, _MAX_BODY // _MAX_BATCH - 200).request)
    await _flood(port, outcomes, lambda: request, 32)


async def stalled_sink(port: int, outcomes: Outcomes) -> None:
    request = _at("/stalled", load.binary().request)
    await _flood(port, outcomes, lambda: request, 3000)


def _at(path: str, request: bytes) -> bytes:
    return request.replace(b"/events", path.encode(), 1)


async def _flood(port: int, outcomes: Outcomes, next_request: Callable[[], bytes], connections: int) -> None:
    async def send_for_ever(number: int) -> None:
        await asyncio.sleep(number / 2500)
        while True:
            try:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                with contextlib.closing(writer):
                    while True:
                        writer.write(next_request())
                        outcomes[await load.read_answer(reader)] += 1
            except (OSError, EOFError):
                outcomes["closed"] += 1

    await asyncio.gather(*map(send_for_ever, range(connections)))
