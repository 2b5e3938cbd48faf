"""Faults under load. Every id that got a 2xx must reach the subscriber."""

import resource
import time
from contextlib import ExitStack

import pytest
import redis

from tests.rigs.programs import free_port
from tests.rigs.stores import redis_server
from tests.support import needs
from tests.support.brokers import Kit
from tests.support.sink import RecordingSink
from tests.support.traffic import steady_traffic
from tests.support.waiting import eventually

PATIENT = {"retry": 10_000, "backoffPolicy": "constant", "backoffDelay": "PT0.5S"}
SOON_TAKEN_OVER = {"redis.processing-timeout": "2s"}


class Subscriber:
    """An event counts only if it got a 2xx, so one that was refused must come again."""

    def __init__(self, sink):
        self.sink, self.taken, self.is_taking = sink, set(), True
        sink.answer = self._answer

    def _answer(self, received):
        if not self.is_taking:
            return 503
        self.taken.add(received.id)
        return 202

    def gets(self, *traffics):
        accepted = set().union(*(traffic.accepted for traffic in traffics))
        assert len(accepted) > 40
        try:
            eventually(lambda: accepted <= self.taken, 90)
        finally:
            assert accepted - self.taken == set()


@pytest.fixture
def subscriber(sink):
    return Subscriber(sink)


@pytest.mark.parametrize("store", ["Embedded", "Redis", "Kafka"])
@pytest.mark.second_tier
def test_kill_9_of_the_process(request, serve, subscriber, store):
    kit, traffics = Kit(request, store), []
    resources = [*kit.broker(SOON_TAKEN_OVER, delivery=PATIENT), kit.trigger("t", subscriber.sink.url)]
    for run in range(1 if store == "Kafka" else 3):
        gateway, subscriber.is_taking = serve(resources), True
        with steady_traffic(gateway.internal_port, kit.path, prefix=f"{run}-") as traffic:
            eventually(lambda: traffic.accepted & subscriber.taken)
            subscriber.is_taking = False
            traffic.flows(1200)
            gateway.process.kill()
        traffics.append(traffic)
    subscriber.is_taking = True
    serve(resources)
    subscriber.gets(*traffics)


@pytest.mark.parametrize(("store", "signal"), [("Redis", "kill"), ("Kafka", "kill"), ("Kafka", "terminate")])
def test_one_of_two_replicas_goes(request, serve, subscriber, store, signal):
    kit = Kit(request, store)
    resources = [*kit.broker(SOON_TAKEN_OVER, delivery=PATIENT), kit.trigger("t", subscriber.sink.url)]
    leaver, stayer = serve(resources), serve(resources)
    with steady_traffic(stayer.internal_port, kit.path, 2, 0.02, "s") as staying:
        with steady_traffic(leaver.internal_port, kit.path, 2, 0.02, "l") as leaving:
            eventually(lambda: all(each.metric("gateway_trigger_events_total") for each in (leaver, stayer)))
            subscriber.is_taking = False
            eventually(lambda: leaver.metric("gateway_trigger_attempts_total", result="failure") > 20)
            getattr(leaver.process, signal)()
            leaver.process.wait(60)
        subscriber.is_taking = True
        staying.flows()
    assert not staying.failures
    subscriber.gets(staying, leaving)


@pytest.mark.second_tier
def test_a_live_replica_keeps_its_claims_beyond_the_processing_timeout(request, serve, sink):
    kit = Kit(request, "Redis")
    resources = [*kit.broker({"redis.processing-timeout": "3s"}), kit.trigger("t", sink.url)]
    gateways, client = (
        [serve(resources), serve(resources)],
        redis.Redis(port=request.getfixturevalue("redis_port")),
    )
    sink.gate.clear()
    kit.post(gateways[0], "slow")
    sink.wait_for(1)
    started = time.monotonic()
    eventually(lambda: time.monotonic() - started > 5)
    (pending,) = client.xpending_range(f"default.{kit.name}", kit.label("t").replace("/", "."), "-", "+", 5)
    assert (pending["time_since_delivered"] < 3000, sink.ids) == (True, ["slow"])


def test_kill_9_of_redis(request, serve, subscriber, tmp_path):
    needs.program("redis-server")
    port, durable = free_port(), ("--appendonly", "yes", "--appendfsync", "always")
    kit = Kit(request, "Redis", {"redis.address": f"127.0.0.1:{port}"})
    with ExitStack() as stack:
        server = stack.enter_context(redis_server(tmp_path / "redis", port, *durable))
        gateway = serve([*kit.broker(delivery=PATIENT), kit.trigger("t", subscriber.sink.url)])
        with steady_traffic(gateway.internal_port, kit.path) as traffic:
            subscriber.is_taking = False
            traffic.flows(1200)
            server.kill()
            eventually(lambda: 503 in traffic.statuses.values() and not gateway.metric("gateway_store_up"))
            assert gateway.admin("/healthz").status == 200
            stack.enter_context(redis_server(tmp_path / "redis", port, *durable))
            traffic.flows()
        assert traffic.failures.keys() == {503}
        subscriber.is_taking = True
        subscriber.gets(traffic)


def test_a_kafka_outage(request, serve, subscriber, mock_kafka):
    kit = Kit(request, "Kafka", {"bootstrap.servers": mock_kafka.servers})
    gateway = serve([*kit.broker(delivery=PATIENT), kit.trigger("t", subscriber.sink.url)])
    with steady_traffic(gateway.internal_port, kit.path, pause=0.01) as traffic:
        traffic.flows(100)
        mock_kafka.set_up(False)
        eventually(lambda: 503 in traffic.statuses.values() and not gateway.metric("gateway_store_up"))
        assert gateway.admin("/healthz").status == 200
        mock_kafka.set_up(True)
        traffic.flows(100)
    assert traffic.failures.keys() == {503}
    subscriber.gets(traffic)


@pytest.mark.parametrize("store", ["Embedded", "Memory", "Redis"])
@pytest.mark.second_tier
def test_the_subscriber_is_down_and_then_back(request, serve, store):
    kit, port = Kit(request, store), free_port()
    gateway = serve([*kit.broker(delivery=PATIENT), kit.trigger("t", f"http://127.0.0.1:{port}")])
    with steady_traffic(gateway.internal_port, kit.path, pause=0) as traffic:
        traffic.flows(1500)
    with RecordingSink(port) as sink:
        eventually(lambda: traffic.accepted <= set(sink.ids))
    assert not traffic.failures


@pytest.mark.parametrize("store", ["Embedded", "Redis"])
def test_a_full_disk_or_a_redis_out_of_memory_answers_503_and_recovers(request, serve, subscriber, store):
    kit = Kit(request, store)
    gateway = serve([*kit.broker(delivery=PATIENT), kit.trigger("t", subscriber.sink.url)])

    def allow(size):
        if store == "Redis":
            redis.Redis(port=request.getfixturevalue("redis_port")).config_set("maxmemory", size or 0)
        else:
            # To SQLite this is a full disk, and it needs no privilege.
            limits = size or resource.RLIM_INFINITY, resource.RLIM_INFINITY
            resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, limits)

    subscriber.is_taking = False
    with steady_traffic(gateway.internal_port, kit.path, body=b"x" * 20_000) as traffic:
        allow(8_000_000)
        eventually(lambda: gateway.metric("gateway_refusals_total", reason="store_full"))
        subscriber.is_taking = True
        subscriber.gets(traffic)
        allow(None)
        traffic.flows()
    assert traffic.failures.keys() == {503}
    subscriber.gets(traffic)


def test_a_clean_stop_drains_memory_and_tells_what_is_left(request, serve, subscriber):
    kit, dead = Kit(request, "Memory"), f"http://127.0.0.1:{free_port()}"
    triggers = [
        kit.trigger("t", subscriber.sink.url),
        kit.trigger("dead", dead, filters=[{"exact": {"id": "0"}}]),
    ]
    gateway = serve(kit.broker(delivery=PATIENT) + triggers, "--drain-timeout", "5s")
    subscriber.is_taking = False
    assert {kit.post(gateway, number) for number in range(20)} == {202}
    gateway.process.terminate()
    eventually(lambda: gateway.logged("draining"))
    subscriber.is_taking = True
    assert gateway.process.wait(30) == 0
    assert (len(subscriber.taken), gateway.logged("events lost")[0]["events"]) == (20, 1)


@pytest.mark.second_tier
def test_an_ordered_trigger_on_redis_keeps_its_order_when_a_killed_pod_is_replaced(request, serve, sink):
    kit = Kit(request, "Redis")
    resources = [*kit.broker(SOON_TAKEN_OVER), kit.trigger("t", sink.url, ordered=True)]
    sink.gate.clear()
    first = serve(resources)
    assert kit.post_batch(first, range(10)) == 202
    sink.wait_for(1)
    first.process.kill()
    first.process.wait()
    sink.reset()
    assert kit.post_batch(serve(resources), range(10, 20)) == 202
    sink.wait_for(20)
    assert sink.ids == [str(number) for number in range(20)]
