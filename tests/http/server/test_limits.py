"""Each limit gives a quick, clear refusal, and leaves the instance able to serve."""

import gzip
import resource
import select
import socket
import struct
import time
from contextlib import ExitStack
from unittest.mock import Mock

import pytest

from gateway.http.server.connection_table import ConnectionTable
from tests.rigs.manifests import source
from tests.rigs.programs import free_port
from tests.support.sink import RecordingSink
from tests.support.waiting import eventually
from tests.support.wire import BATCH, BINARY, batch_of, request

GZIP = BINARY | {"content-encoding": "gzip"}
CHUNKED = BINARY | {"transfer-encoding": "chunked"}
MIB = 1024 * 1024


def test_the_default_limits_on_size(serve, sink):
    gateway = serve(source("s", sink.url))
    assert gateway.post(body=b"x" * 10 * MIB).status == 202
    assert gateway.post("/", GZIP, gzip.compress(b"x" * 10 * MIB)).status == 202
    assert gateway.post("/", BINARY | {"x-padding": "x" * 16_000}).status == 202
    assert [len(received.body) for received in sink.received] == [10 * MIB, 10 * MIB, 0]

    # The whole request is written before the answer is read, as many clients do it.
    assert gateway.post(body=b"x" * (10 * MIB + 1)).outcome == (413, "body_too_large")
    assert gateway.post("/", CHUNKED, b"100000\r\n%s\r\n" % (b"x" * MIB) * 30).outcome == (
        413,
        "body_too_large",
    )
    assert gateway.post("/", GZIP, gzip.compress(bytes(100 * MIB), 1)).outcome == (413, "body_too_large")
    assert gateway.post("/", BATCH, batch_of(*range(5001))).outcome == (413, "batch_too_large")
    assert gateway.post("/", BINARY | {"x-padding": "x" * 16_384}).outcome == (431, "headers_too_large")
    assert gateway.post("/" + "x" * MIB).outcome == (431, "headers_too_large")
    assert len(sink.received) == 3
    assert gateway.metric("gateway_body_bytes") == 0


@pytest.mark.parametrize(
    "body", [b"plain", gzip.compress(b"x" * 1000)[:-4], gzip.compress(b"") * 2000], ids=len
)
def test_damaged_gzip_is_refused_rather_than_forwarded_in_part(serve, sink, body):
    answer = serve(source("s", sink.url)).post("/", GZIP, body)
    assert (answer.status, sink.received) == (400, [])
    assert "gzip" in answer.detail


def test_a_refusal_comes_before_the_body_and_without_100_continue(serve, sink):
    gateway = serve(source("s", sink.url, {"u": "p"}))
    for login, length, status in (("u:wrong", 5, 401), ("u:p", 11 * MIB, 413)):
        with gateway.connect() as wire:
            answer = wire.post(
                "/", BINARY | {"content-length": length, "expect": "100-continue"}, login=login
            )
            assert (answer.status, answer.headers["connection"]) == (status, "close")


def fill(gateway, sink, started, path, body):
    """Send to a source whose sink hangs until one request is refused. Return those that wait."""
    waiting = []
    while True:
        count = len(sink.received)
        wire = started(gateway.connect()).send(request(path, body=body))
        eventually(lambda: len(sink.received) > count or select.select([wire.socket], [], [], 0)[0])  # noqa: B023
        if len(sink.received) == count:
            refused = wire.answer()
            assert (refused.outcome, refused.headers["retry-after"]) == ((503, "overloaded"), "1")
            wire.__exit__()
            return waiting
        waiting.append(wire)


@pytest.mark.parametrize(
    ("flags", "body"),
    [(("--max-body=1000", "--body-budget=16000"), bytes(1000)), (("--max-connections=24",), b"")],
    ids=["memory", "connections"],
)
def test_every_source_keeps_its_share_while_four_others_hang(serve, sink, started, flags, body):
    hung = started(RecordingSink())
    hung.gate.clear()
    resources = [each for name in "abcd" for each in source(name, f"{hung.url}/{name}", path=f"/{name}")]
    gateway = serve(resources + source("healthy", sink.url), *flags)
    waiting = [wire for name in "abcd" for wire in fill(gateway, hung, started, f"/{name}", body)]

    assert gateway.post(body=body).status == 202
    hung.gate.set()
    assert {wire.answer().status for wire in waiting} == {202}
    assert (gateway.post("/a", body=body).status, gateway.metric("gateway_body_bytes")) == (202, 0)


@pytest.mark.parametrize(
    ("start", "part"),
    [
        (b"POST / HTTP/1.1\r\nx-slow: ", "headers"),
        (request("/", BINARY | {"content-length": 100_000}), "body"),
    ],
    ids=["headers", "body"],
)
def test_dripping_does_not_extend_a_deadline(serve, sink, start, part):
    gateway = serve(source("s", sink.url), f"--{part.removesuffix('s')}-timeout", "1s")
    with gateway.connect() as wire:
        wire.send(start)
        give_up = time.monotonic() + 30
        while not select.select([wire.socket], [], [], 0.05)[0] and time.monotonic() < give_up:
            wire.send(b"x")
        assert time.monotonic() < give_up
        answer = wire.answer()
        assert answer.outcome == (408, "request_timeout")
        assert part in answer.detail
        assert wire.is_closed_by_peer()
    assert (sink.received, gateway.metric("gateway_body_bytes")) == ([], 0)


def test_silent_and_idle_connections_are_closed_but_not_one_that_waits_for_its_sink(serve, sink):
    gateway = serve(
        source("s", sink.url), "--header-timeout", "1s", "--body-timeout", "1s", "--idle-timeout", "2s"
    )
    with gateway.connect() as silent, gateway.connect() as idle, gateway.connect() as waiting:
        assert idle.post().status == 202
        sink.gate.clear()
        waiting.send(request())
        assert silent.is_closed_by_peer()
        assert idle.is_closed_by_peer()
        sink.gate.set()
        assert waiting.answer().status == 202


def test_at_the_connection_limit_idle_ones_go_then_slow_ones_and_then_newcomers_get_503(serve, sink):
    gateway = serve(source("s", sink.url), "--max-connections", "3")
    with ExitStack() as stack:

        def busy():
            count = len(sink.received)
            wire = stack.enter_context(gateway.connect()).send(request())
            sink.wait_for(count + 1)
            return wire

        slow = stack.enter_context(gateway.connect()).send(b"POST / HTT")
        idle = stack.enter_context(gateway.connect())
        assert idle.post().status == 202
        sink.gate.clear()
        waiting = [busy(), busy()]
        assert idle.is_closed_by_peer()
        waiting.append(busy())
        assert slow.answer().status == 503
        assert gateway.post().outcome == (503, "overloaded")
        assert gateway.admin("/healthz").status == 200
        sink.gate.set()
        assert [wire.answer().status for wire in waiting] == [202] * 3
    eventually(lambda: gateway.metric("gateway_connections") == 0)


def test_stalled_bodies_hold_neither_the_budget_nor_the_connections(serve, sink):
    gateway = serve(source("s", sink.url), "--max-connections", "40")
    with ExitStack() as stack:
        for _ in range(40):
            wire = stack.enter_context(gateway.connect())
            assert (
                wire.post("/", BINARY | {"content-length": 10 * MIB, "expect": "100-continue"}).status == 100
            )
        assert gateway.post(body=b"x").status == 202


@pytest.mark.parametrize("fault", ["down", "stalled", "refusing", "aborted", "reset"])
def test_the_body_of_a_failed_request_is_freed_at_once(serve, sink, fault):
    url = f"http://127.0.0.1:{free_port()}" if fault == "down" else sink.url
    gateway, text = serve(source("s", url), "--sink-timeout", "50ms"), request(body=b"x" * 9 * MIB)
    sink.answer = lambda _: 500
    if fault in ("stalled", "reset"):
        sink.gate.clear()
    before = gateway.metric("process_resident_memory_bytes")
    for _ in range(20):
        with gateway.connect() as wire:
            wire.send(text[:-1] if fault == "aborted" else text)
            if fault == "reset":
                wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            else:
                wire.socket.shutdown(socket.SHUT_WR)
                assert wire.answer().status >= 400
    eventually(lambda: gateway.metric("gateway_connections") == 0)
    assert gateway.metric("process_resident_memory_bytes") - before < 10 * 9 * MIB


def test_connections_stay_below_the_file_limit(serve, sink):
    gateway = serve(
        source("s", sink.url), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))
    )
    with ExitStack() as stack:
        for _ in range(300):
            assert stack.enter_context(gateway.connect()).post().status == 202
        assert (
            gateway.metric("gateway_connections") == gateway.logged("listening")[0]["max_connections"] == 80
        )


def test_a_large_body_that_cannot_fit_takes_no_room_from_one_that_has_begun(serve, sink):
    gateway = serve(source("s", sink.url), "--max-body=1MiB", "--body-budget=1MiB")
    whole = request(body=bytes(MIB))
    with gateway.connect() as first, gateway.connect() as second:
        first.send(whole[:-1000])
        eventually(lambda: gateway.metric("gateway_body_bytes") == MIB - 1000)
        assert second.send(whole[:1000]).answer().outcome == (503, "overloaded")
        assert first.send(whole[-1000:]).answer().status == 202


def test_a_connection_that_was_made_to_leave_is_not_made_to_leave_again():
    table, (first, second, third) = ConnectionTable(1), (Mock(), Mock(), Mock())
    table.admit(first, 0)
    table.admit(second, 1)
    table.set_busy(second)
    table.set_idle(first, 2)
    assert (table.admit(third, 3), len(table), first.stop.call_count) == (False, 1, 1)
