"""Producers that send each numbered event until it is accepted, in all three modes."""

import asyncio
import base64
import contextlib
from collections.abc import Iterator, Sequence

from loadtests.bench.load import read_answer
from loadtests.chaos.ledger import Ledger, data_of
from loadtests.chaos.mesh import STORES, USER, Mesh

_CONNECTIONS, _PAUSE_SECONDS = 48, 0.05
_BINARY = (
    b"Ce-Specversion: 1.0\r\nCe-Id: %d\r\nCe-Source: /chaos\r\nCe-Type: n\r\nContent-Type: application/json"
)
_ENVELOPE = b'{"specversion": "1.0", "id": "%d", "source": "/chaos", "type": "n", "data": %s}'


class Allowance:
    """The event number below which producers may send, so that they cannot run ahead of the faults."""

    def __init__(self) -> None:
        self._limit = 0.0
        self._raised = asyncio.Event()

    def raise_to(self, limit: float) -> None:
        self._limit = limit
        self._raised.set()
        self._raised.clear()

    async def wait_for(self, number: int) -> None:
        while number >= self._limit:
            await self._raised.wait()


async def produce(mesh: Mesh, ledger: Ledger, allowance: Allowance, events: int) -> None:
    loads = enumerate(_loads(events))
    async with asyncio.TaskGroup() as tasks:
        for _ in range(_CONNECTIONS):
            tasks.create_task(_send_all(mesh, ledger, allowance, loads))


def _loads(events: int) -> Iterator[range]:
    for first in range(0, events, 20):
        for start, size in (*((first + each, 1) for each in range(15)), (first + 15, 5)):
            if start < events:
                yield range(start, min(start + size, events))


async def _send_all(
    mesh: Mesh, ledger: Ledger, allowance: Allowance, loads: Iterator[tuple[int, range]]
) -> None:
    load = next(loads, None)
    while load:
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", mesh.port)
            with contextlib.closing(writer):
                while load:
                    turn, numbers = load
                    await allowance.wait_for(numbers[0])
                    writer.write(_request(STORES[turn // 3 % len(STORES)], mesh.password, numbers))
                    status = await read_answer(reader)
                    ledger.answers[status] += 1
                    if status == 202:
                        ledger.accepted.update(numbers)
                        load = next(loads, None)
                    else:
                        await asyncio.sleep(_PAUSE_SECONDS)
        except (OSError, EOFError, RuntimeError):
            # uvloop raises RuntimeError for a write to a connection that has closed.
            ledger.answers["no answer"] += 1
            await asyncio.sleep(_PAUSE_SECONDS)


def _request(store: str, password: str, numbers: Sequence[int]) -> bytes:
    first = numbers[0]
    if len(numbers) > 1:
        headers = b"Content-Type: application/cloudevents-batch+json"
        body = b"[%s]" % b",".join(_ENVELOPE % (number, data_of(number)) for number in numbers)
    elif first % 4 == 0:
        headers, body = b"Content-Type: application/cloudevents+json", _ENVELOPE % (first, data_of(first))
    else:
        headers, body = _BINARY % first, data_of(first)
    login = base64.b64encode(f"{USER}:{password}".encode())
    head = b"POST /%s HTTP/1.1\r\nHost: chaos\r\nAuthorization: Basic %s\r\n" % (store.encode(), login)
    return b"%s%s\r\nContent-Length: %d\r\n\r\n%s" % (head, headers, len(body), body)
