"""Requests at a fixed rate. Latency counts from when each was due, so a queue cannot hide."""

import asyncio
import statistics
import time
from dataclasses import dataclass

from loadtests.bench.load import as_a_new_event, read_answer

_MAX_CONNECTIONS = 1000


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p99_ms: float
    not_accepted: int


def offer(port: int, request: bytes, rate: int, seconds: int) -> Latency:
    return asyncio.run(asyncio.wait_for(_offer(port, request, rate, seconds), seconds + 60))


async def _offer(port: int, request: bytes, rate: int, seconds: int) -> Latency:
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
    waits: list[float] = []
    statuses: list[int] = []
    room = asyncio.Semaphore(_MAX_CONNECTIONS)

    async def send(due: float) -> None:
        async with room:
            reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
            writer.write(as_a_new_event(request))
            statuses.append(await read_answer(reader))
            waits.append((time.monotonic() - due) * 1000)
            idle.append((reader, writer))

    started = time.monotonic()
    async with asyncio.TaskGroup() as tasks:
        for number in range(rate * seconds):
            due = started + number / rate
            if due > time.monotonic():
                await asyncio.sleep(due - time.monotonic())
            tasks.create_task(send(due))
    for _, writer in idle:
        writer.close()
    percentiles = statistics.quantiles(waits, n=100)
    return Latency(percentiles[49], percentiles[98], len(statuses) - statuses.count(202))
