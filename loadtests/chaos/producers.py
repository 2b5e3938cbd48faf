"""Producers that send each numbered event until it is accepted, in all three modes.

An event with a key is sent only when the one before it has been accepted, so numbers give the order.
"""

import asyncio
import base64
import contextlib
import json
from collections.abc import Iterator, Sequence

from loadtests.bench.load import read_answer
from loadtests.chaos.events import BLOCK, attributes_of, broker_of, data_of, previous_of_its_key
from loadtests.chaos.ledger import Ledger
from loadtests.chaos.mesh import USER, Mesh

_CONNECTIONS, _PAUSE_SECONDS = 48, 0.05
_POLL_SECONDS = 0.005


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
    loads = _loads(events)
    async with asyncio.TaskGroup() as tasks:
        for _ in range(_CONNECTIONS):
            tasks.create_task(_send_all(mesh, ledger, allowance, loads))


def _loads(events: int) -> Iterator[range]:
    for first in range(0, events, BLOCK):
        for start, size in (*((first + each, 1) for each in range(BLOCK - 5)), (first + BLOCK - 5, 5)):
            if start < events:
                yield range(start, min(start + size, events))


async def _send_all(mesh: Mesh, ledger: Ledger, allowance: Allowance, loads: Iterator[range]) -> None:
    load = next(loads, None)
    while load:
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", mesh.port)
            with contextlib.closing(writer):
                while load:
                    await allowance.wait_for(load[0])
                    await _wait_for_its_keys(load, ledger)
                    writer.write(_request(f"/{broker_of(load[0])}", mesh.password, load))
                    status = await read_answer(reader)
                    ledger.answers[status] += 1
                    if status == 202:
                        ledger.accepted.update(load)
                        ledger.accepted_at_edge += len(load)
                        load = next(loads, None)
                    else:
                        await asyncio.sleep(_PAUSE_SECONDS)
        except (OSError, EOFError, RuntimeError):
            # uvloop raises RuntimeError for a write to a connection that has closed.
            ledger.answers["no answer"] += 1
            await asyncio.sleep(_PAUSE_SECONDS)


async def _wait_for_its_keys(load: range, ledger: Ledger) -> None:
    for previous in map(previous_of_its_key, load):
        while previous is not None and previous not in ledger.accepted:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)


def _envelope(number: int) -> bytes:
    attributes = json.dumps({"specversion": "1.0", **attributes_of(number)}).encode()
    return b'%s, "data": %s}' % (attributes.removesuffix(b"}"), data_of(number))


def _request(path: str, password: str, numbers: Sequence[int]) -> bytes:
    first = numbers[0]
    if len(numbers) > 1:
        headers = {"Content-Type": "application/cloudevents-batch+json"}
        body = b"[%s]" % b",".join(map(_envelope, numbers))
    elif first % 4 == 0:
        headers = {"Content-Type": "application/cloudevents+json"}
        body = _envelope(first)
    else:
        headers = {f"Ce-{name.title()}": value for name, value in attributes_of(first).items()}
        headers |= {"Ce-Specversion": "1.0", "Content-Type": "application/json"}
        body = data_of(first)
    login = base64.b64encode(f"{USER}:{password}".encode()).decode()
    headers |= {"Host": "chaos", "Authorization": f"Basic {login}", "Content-Length": str(len(body))}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + body
