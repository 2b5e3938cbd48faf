"""A producer's own limit and quota."""

import asyncio
import re
import socket
import struct
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import redis
from msgspec.structs import replace

from gateway.edge.edge import Edge
from gateway.edge.limits.quota_file import QuotaFile
from gateway.edge.limits.quota_ledger import QuotaLedger
from gateway.http.server.limits import Limits
from gateway.telemetry.outputs import Telemetry
from tests.rigs.programs import free_port
from tests.rigs.stores import redis_server
from tests.support import needs
from tests.support.plans import resolved
from tests.support.producers import bearer, from_secret, guarded, user
from tests.support.waiting import eventually
from tests.support.wire import BATCH, batch_of, request

# So long that a test all but never straddles two windows.
PERIOD = "360 days"


def test_a_producer_far_over_its_limit_costs_another_nothing(serve, sink):
    noisy = user("noisy", rateLimiter={"requestsPerSecond": 1, "burst": 5})
    limit = {"requestsPerSecond": 2, "burst": 40}
    with serve(guarded(sink.url, {"basicAuths": [noisy, user("calm")]}, rateLimiter=limit)).connect() as wire:
        answers = [
            (name, wire.post(login=f"{name}:p")) for _ in range(30) for name in ["noisy"] * 10 + ["calm"]
        ]
    counts = Counter((name, answer.status) for name, answer in answers)
    assert (counts["calm", 202], counts["calm", 429], counts["noisy", 429] > 200) == (30, 0, True)

    first, refused = answers[0][1], next(answer for _, answer in answers if answer.status == 429)
    assert (first.headers["ratelimit-policy"], first.headers["ratelimit"]) == (
        '"producer";q=1;w=1',
        '"producer";r=4;t=1',
    )
    assert (refused.headers["ratelimit"], "producer's limit" in refused.detail) == (
        '"producer";r=0;t=1',
        True,
    )
    assert answers[10][1].headers["ratelimit"] is None


def test_a_quota_counts_what_the_sink_took_across_a_producers_credentials_and_a_reload(serve, sink):
    credentials = {
        "basicAuths": [user("shop", quota=f"5/{PERIOD}")],
        "bearerTokens": [{"name": "shop", "token": from_secret("t")}],
    }
    gateway = serve(guarded(sink.url, credentials, {"t": "token"}))
    sink.answer = lambda received: 500 if received.id == "bad" else 202

    def left(answer):
        return answer.status, int(re.fullmatch(r'"quota";r=(\d+);t=\d+', answer.headers["ratelimit"])[1])

    assert left(gateway.post("/", bearer("token"))) == (202, 4)
    assert left(gateway.post("/", BATCH, batch_of("a", "bad", "c"), login="shop:p")) == (502, 3)
    assert left(gateway.post("/", BATCH, batch_of(*"abcd"), login="shop:p")) == (429, 3)
    assert left(gateway.post("/", BATCH, batch_of(*"abcdef"), login="shop:p")) == (413, 3)
    gateway.reload(guarded(sink.url, credentials, {"t": "rotated"}))
    assert left(gateway.post("/", BATCH, batch_of(*"abc"), login="shop:p")) == (202, 0)
    refused = gateway.post("/", bearer("rotated"))
    assert (refused.outcome, int(refused.headers["retry-after"]) > 0) == ((429, "quota_exceeded"), True)


@pytest.mark.parametrize(
    ("policy", "status"),
    [({"quota": f"100/{PERIOD}"}, 413), ({"rateLimiter": {"requestsPerSecond": 5}}, 202)],
)
def test_a_batch_beyond_a_producers_own_limit_is_not_the_sources_debt(serve, sink, policy, status):
    users = {"basicAuths": [user("noisy", **policy), user("calm")]}
    gateway = serve(guarded(sink.url, users, rateLimiter={"requestsPerSecond": 1, "burst": 20}))
    assert gateway.post("/", BATCH, batch_of(*range(300)), login="noisy:p").status == status
    assert gateway.post(login="calm:p").status == 202


def test_hanging_up_gives_no_quota_back_for_what_reached_the_sink(serve, sink):
    gateway = serve(guarded(sink.url, {"basicAuths": [user("u", quota=f"5/{PERIOD}")]}))

    def stall_after_b(received):
        if received.id == "b":
            sink.gate.clear()
        return 202

    sink.answer = stall_after_b
    with gateway.connect() as wire:
        wire.send(request("/", BATCH, batch_of(*"abcde"), login="u:p"))
        sink.wait_for(3)
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    eventually(lambda: gateway.metric("gateway_body_bytes") == 0)
    sink.gate.set()
    assert [gateway.post(login="u:p").status for _ in range(3)] == [202, 202, 429]


def test_a_repeat_needs_no_quota(serve, sink):
    gateway = serve(guarded(sink.url, {"basicAuths": [user("u", quota=f"1/{PERIOD}")]}, deduplication={}))
    assert [gateway.post(body=body, login="u:p").status for body in (b"a", b"a", b"b")] == [202, 202, 429]


async def test_fixing_a_rejected_source_refills_nothing(tmp_path):
    good = resolved(guarded("http://a.test", {"basicAuths": [user("u", quota=f"5/{PERIOD}")]})).plan
    broken = replace(good, sources=(replace(good.sources[0], access=None, sink=None),))
    edge = Edge(Limits(), Telemetry(), None, QuotaLedger(QuotaFile(tmp_path)), None)
    async with asyncio.TaskGroup() as tasks:
        edge.apply(good, lambda _: None, tasks)
        await edge.sources["default/s"].producers["u"].quota.spend(4)
        for plan in (broken, replace(broken, password_key=b"other"), good):
            edge.apply(plan, lambda _: None, tasks)
    assert edge.sources["default/s"].producers["u"].quota.standing()[0] == 1


def test_two_replicas_keep_one_quota(serve, sink, redis_port):
    resources = guarded(sink.url, {"basicAuths": [user("u", quota=f"1000/{PERIOD}")]})
    replicas = [serve(resources, "--shared-state", f"redis://127.0.0.1:{redis_port}") for _ in range(2)]
    eventually(lambda: not any(replica.metric("gateway_shared_state_down") for replica in replicas))

    def send(replica):
        with replica.connect() as wire:
            return Counter(wire.post(login="u:p").status for _ in range(200))

    with ThreadPoolExecutor(8) as pool:
        counts = sum(pool.map(send, replicas * 4), Counter())
    assert (counts, len(sink.received)) == ({202: 1000, 429: 600}, 1000)


def test_while_redis_is_down_a_quota_is_counted_locally_and_handed_over_later(serve, sink, tmp_path):
    needs.program("redis-server")
    port, resources = free_port(), guarded(sink.url, {"basicAuths": [user("u", quota=f"10/{PERIOD}")]})
    first, second = (
        serve(resources, "--shared-state", f"redis://:s3cret@127.0.0.1:{port}") for _ in range(2)
    )

    def accepted(replica, attempts, down):
        eventually(lambda: replica.metric("gateway_shared_state_down") == down)
        return sum(replica.post(login="u:p").status == 202 for _ in range(attempts))

    assert accepted(first, 4, down=True) == 4
    with ExitStack() as stack:
        server = stack.enter_context(redis_server(tmp_path / "redis", port, "--requirepass", "s3cret"))
        assert (accepted(first, 1, down=False), accepted(second, 2, down=False)) == (1, 2)
        server.kill()
        assert accepted(second, 10, down=True) == 3
    assert "s3cret" not in first.log.read_text()


def test_a_redis_that_takes_no_writes_is_down(serve, sink, redis_port):
    resources = guarded(sink.url, {"basicAuths": [user("u")]})
    gateway = serve(resources, "--shared-state", f"redis://127.0.0.1:{redis_port}")
    eventually(lambda: gateway.metric("gateway_shared_state_down") == 0)
    redis.Redis(port=redis_port).config_set("maxmemory", 1)
    eventually(lambda: gateway.metric("gateway_shared_state_down") == 1)
