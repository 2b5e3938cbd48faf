"""Nothing that the limits admit takes a broker past the memory limit that the chart gives its pod."""

import json
import re
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.support.brokers import NO_ADDRESS, QUICK_TAKEOVER, Kit, finished, ids_at, of_type, on_stores
from tests.support.waiting import eventually
from tests.support.wire import ATTRIBUTES, BATCH

MIB = 2**20
POD_LIMIT = 1536 * MIB
# Allocations fail here, so that a broker that breaks the promise does not take the machine with it.
HARD_LIMIT = 2048 * MIB


@pytest.fixture
def serve_in_pod(serve):
    return partial(serve, preexec_fn=partial(resource.setrlimit, resource.RLIMIT_DATA, (HARD_LIMIT,) * 2))


def assert_within_limit(gateway):
    assert gateway.process.poll() is None
    assert "MemoryError" not in gateway.log.read_text()
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024
    assert peak < POD_LIMIT


def wait_within_limit(gateway, condition):
    eventually(lambda: assert_within_limit(gateway) or condition())
    assert_within_limit(gateway)


@pytest.fixture
def hanging_url():
    """A server whose connections are established by the kernel, and are never read."""
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


@on_stores("Embedded")
def test_a_large_event_among_many_triggers_fits_also_after_a_restart(serve_in_pod, sink, kit):
    triggers = [kit.trigger(f"t{number}", sink.url, **of_type(str(number))) for number in range(256)]
    resources = kit.broker() + triggers
    body = bytes(range(256)) * (9 * MIB // 256)
    sink.gate.clear()
    first = serve_in_pod(resources)
    assert kit.post(first, "large", body, type="7") == 202
    # A backlog of one shows that the other triggers have passed the event.
    wait_within_limit(first, lambda: sink.received and first.metric("gateway_trigger_backlog_events") == 1)
    first.kill()

    sink.reset()
    second = serve_in_pod(resources)
    wait_within_limit(second, lambda: finished(second))
    assert {each.body for each in sink.received} == {body}


def test_hanging_subscribers_get_a_bounded_number_of_connections(serve, sink, kit, hanging_url):
    hanging = [kit.trigger(f"t{number}", f"{hanging_url}/{number}") for number in range(44)]
    gateway = serve([*kit.broker(), *hanging, kit.trigger("healthy", sink.url)], "--sink-timeout", "10m")
    assert kit.post_batch(gateway, range(64)) == 202
    eventually(lambda: finished(gateway) == 64)

    assert kit.post(gateway, "later") == 202
    eventually(lambda: "later" in sink.ids)
    connections = psutil.Process(gateway.process.pid).net_connections("tcp4")
    assert sum(hanging_url.endswith(f":{each.raddr.port}") for each in connections if each.raddr) < 2500
    assert_within_limit(gateway)


@on_stores("Embedded")
@pytest.mark.second_tier
def test_batches_of_tiny_events_with_a_long_tracestate_fit(serve_in_pod, sink, kit):
    # The paused trigger fills the cap, which keeps the test from writing gigabytes.
    triggers = [kit.trigger("paused", NO_ADDRESS), kit.trigger("last", sink.url, **of_type("last"))]
    gateway = serve_in_pod(kit.broker({"cloudevents-gateway/max-size": "80MiB"}) + triggers)
    tracing = {"traceparent": "00-a-b-01", "tracestate": "a=" + "x" * 15_000}

    def send(name):
        events = [ATTRIBUTES] * 4999 + [ATTRIBUTES | {"id": name, "type": "last"}]
        return name, gateway.post_inside(kit.path, BATCH | tracing, json.dumps(events).encode()).status

    with ThreadPoolExecutor(24) as producers:
        statuses = dict(producers.map(send, map(str, range(24))))
    accepted = {name for name, status in statuses.items() if status == 202}
    wait_within_limit(gateway, lambda: set(sink.ids) == accepted)
    assert set(statuses.values()) <= {202, 503}
    assert {each.headers["tracestate"] for each in sink.received} == {tracing["tracestate"]}


@on_stores("Redis")
def test_a_backlog_of_small_events_followed_by_large_ones_fits(serve_in_pod, sink, kit):
    def resources(subscriber):
        return kit.broker(QUICK_TAKEOVER) + [kit.trigger(name, subscriber(name)) for name in "abc"]

    writer = serve_in_pod(resources(lambda _: NO_ADDRESS))
    assert kit.post_batch(writer, range(300)) == 202
    assert {kit.post(writer, number, bytes(4 * MIB)) for number in range(300, 400)} == {202}
    writer.kill()

    def forget_the_body(received):
        received.body = len(received.body)
        return 202

    sink.answer = forget_the_body
    # A new process has seen none of the sizes.
    reader = serve_in_pod(resources(lambda name: f"{sink.url}/{name}"))
    # The kill can repeat an event, so a count of deliveries would not tell that all have arrived.
    wait_within_limit(reader, lambda: [len(set(ids_at(sink, f"/{name}"))) for name in "abc"] == [400] * 3)
    assert {each.body for each in sink.received if int(each.id) >= 300} == {4 * MIB}


@on_stores("Redis")
@pytest.mark.second_tier
def test_batches_for_a_frozen_redis_leave_room_for_another_brokers_batch(request, serve, kit, redis_client):
    other = Kit(request, "Embedded")
    gateway = serve([*kit.broker(), kit.trigger("t", NO_ADDRESS), *other.broker()])
    assert kit.post(gateway, "first") == 202
    body = json.dumps([ATTRIBUTES | {"data": "x" * 8000}] * 1000).encode()
    server = psutil.Process(redis_client.info()["process_id"])
    with ThreadPoolExecutor(6) as producers:
        server.suspend()
        try:
            stuck = [producers.submit(gateway.post_inside, kit.path, BATCH, body) for _ in range(6)]
            eventually(lambda: gateway.metric("gateway_body_bytes") >= 5 * len(body))
            assert gateway.post_inside(other.path, BATCH, body).status == 202
            assert not any(each.done() for each in stuck)
        finally:
            server.resume()
