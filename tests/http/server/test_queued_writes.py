"""Responses and requests to sinks are written a moment after they are made. That must change nothing."""

import asyncio
import socket
from contextlib import ExitStack

from gateway.http.write_queue import WriteQueue
from tests.rigs.manifests import source
from tests.support.wire import BINARY, request

STATUSES = [200, 201, 202, 204, 400, 413, 415, 422]


def shared_resources(url):
    return source("s", url)


def asking_for(status, **headers):
    return request("/", BINARY | {"ce-id": status} | headers, b"x")


def answer_as_asked(received):
    return int(received.id)


def test_pipelined_requests_on_many_connections_each_get_their_own_response(shared):
    shared.sink.answer = answer_as_asked
    orders = [STATUSES[shift:] + STATUSES[:shift] for shift in range(len(STATUSES))] * 4
    with ExitStack() as stack:
        wires = [stack.enter_context(shared.connect()) for _ in orders]
        for wire, order in zip(wires, orders, strict=True):
            wire.send(b"".join(map(asking_for, order)))
        assert [[wire.answer().status for _ in STATUSES] for wire in wires] == orders


def test_the_last_response_is_written_before_the_connection_closes(shared):
    shared.sink.answer = answer_as_asked
    with shared.connect() as closing, shared.connect() as half_closed:
        closing.send(asking_for(201) + asking_for(422, connection="close"))
        half_closed.send(asking_for(201) + asking_for(200)).socket.shutdown(socket.SHUT_WR)
        assert [wire.answer().status for wire in (closing, half_closed) for _ in "12"] == [201, 422, 201, 200]
        assert (closing.is_closed_by_peer(), half_closed.is_closed_by_peer()) == (True, True)


def test_a_100_continue_does_not_overtake_the_response_before_it(shared):
    waiting = request("/", BINARY | {"expect": "100-continue", "content-length": 1})
    with shared.connect() as wire:
        wire.send(request("/", method="OPTIONS") + waiting)
        assert [wire.answer().status, wire.answer().status, wire.send(b"x").answer().status] == [
            200,
            100,
            202,
        ]


def test_a_drain_loses_no_response(serve, sink):
    gateway = serve(source("s", sink.url))
    sink.gate.clear()
    with ExitStack() as stack:
        wires = [stack.enter_context(gateway.connect()).send(request()) for _ in range(40)]
        sink.wait_for(40)
        gateway.process.terminate()
        sink.gate.set()
        assert [wire.answer().status for wire in wires] == [202] * 40
    assert gateway.process.wait(60) == 0


async def test_a_write_that_fails_does_not_stop_the_others():
    queue, written, errors = WriteQueue(), [], []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context["exception"]))
    for write in (lambda: written.append(1), lambda: 1 / 0, lambda: written.append(2)):
        queue.add(write)
    assert written == []
    await asyncio.sleep(0)
    assert (written, list(map(type, errors))) == ([1, 2], [ZeroDivisionError])
