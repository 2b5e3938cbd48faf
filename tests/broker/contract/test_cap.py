"""What the cap counts, whose events it refuses, and how a full store drains.

Kafka is mostly left out, because its backlog stays in the topic under Kafka's own retention.
"""

import pytest

from tests.support.brokers import (
    NO_ADDRESS,
    RETRY_IN_AN_HOUR,
    finished,
    ids_at,
    of_type,
    on_stores,
    reply,
)
from tests.support.waiting import eventually

MIB = 2**20


def cap_of(events):
    return {"cloudevents-gateway/max-events": str(events)}


def serve_with_a_backed_up_trigger(serve, sink, kit):
    """The trigger `dead` holds as many events as the cap allows, and `healthy` holds none."""
    sink.answer = lambda received: 503 if received.target == "/dead" else 202
    triggers = [kit.trigger(name, f"{sink.url}/{name}", **of_type(name)) for name in ("dead", "healthy")]
    gateway = serve(kit.broker(cap_of(20), delivery=RETRY_IN_AN_HOUR) + triggers)
    assert kit.post_batch(gateway, range(20), type="dead") == 202
    eventually(lambda: len(sink.received) == 20 and kit.held(gateway, "dead") == (20, 0))
    return gateway


@on_stores("Embedded", "Memory", "Redis")
def test_finished_events_beside_one_in_back_off_do_not_count(serve, sink, kit):
    sink.answer = lambda received: 503 if received.id == "0" else 202
    gateway = serve([*kit.broker(cap_of(250), delivery=RETRY_IN_AN_HOUR), kit.trigger("t", sink.url)])
    for batches in range(1, 5):
        # On Redis the cap is an estimate, which may lag behind the deliveries.
        eventually(lambda: kit.post_batch(gateway, range(100)) == 202)
        sink.wait_for(100 * batches)


@on_stores("Redis")
def test_redis_stays_near_the_cap_while_an_event_is_in_back_off(serve, sink, kit, redis_client):
    sink.answer = lambda received: 503 if received.id == "0" else 202
    broker = kit.broker({"cloudevents-gateway/max-size": "8MiB"}, delivery=RETRY_IN_AN_HOUR)
    gateway = serve([*broker, kit.trigger("t", sink.url)])
    for number in range(32):
        eventually(lambda number=number: kit.post(gateway, number, bytes(MIB // 2 - 1000)) == 202)
        sink.wait_for(number + 1)
    eventually(lambda: redis_client.memory_usage(f"default.{kit.name}", samples=0) < 12 * MIB)
    assert finished(gateway, outcome="parked") == 0


@on_stores("Embedded", "Memory", "Redis")
def test_at_the_cap_events_that_no_backed_up_trigger_matches_flow(serve, sink, kit):
    gateway = serve_with_a_backed_up_trigger(serve, sink, kit)
    for number in range(5):
        assert kit.post(gateway, number, type="healthy") == 202
        sink.wait_for(21 + number)
    assert kit.post(gateway, "unmatched", type="other") == 202
    assert ids_at(sink, "/healthy") == list("01234")


@on_stores("Embedded")
def test_the_trigger_that_fills_the_store_is_named(serve, sink, kit):
    gateway = serve_with_a_backed_up_trigger(serve, sink, kit)
    dead, healthy = kit.label("dead"), kit.label("healthy")
    eventually(lambda: kit.post(gateway, "refused", type="dead") == 503)

    named = eventually(lambda: gateway.logged("store is full"))[0]["triggers"]
    assert (dead in named, healthy in named) == (True, False)
    eventually(lambda: gateway.metric("gateway_trigger_backed_up", trigger=dead) == 1)
    assert gateway.metric("gateway_trigger_backed_up", trigger=healthy) == 0
    status = gateway.status()
    assert [row["name"] for row in status["triggers"] if row.get("backed_up")] == [dead]
    assert any(dead in alert for alert in status["alerts"])


@on_stores("Redis")
def test_removing_the_trigger_that_fills_the_store_lets_events_in_again(serve, sink, kit):
    sink.answer = lambda received: 202 if received.target == "/new" else 400 if int(received.id) < 10 else 503
    broker = kit.broker(cap_of(20), delivery=RETRY_IN_AN_HOUR)
    gateway = serve([*broker, kit.trigger("dead", sink.url)])
    assert kit.post_batch(gateway, range(20)) == 202
    eventually(lambda: kit.held(gateway, "dead") == (10, 10))
    assert kit.post(gateway, 20) == 503

    gateway.reload([*broker, kit.trigger("new", f"{sink.url}/new")])
    eventually(lambda: kit.post(gateway, 21) == 202)
    eventually(lambda: ids_at(sink, "/new") == ["21"])


@on_stores("Embedded", "Memory", "Redis")
def test_a_full_store_drains_though_three_triggers_reply_to_each_event(serve, sink, kit):
    def answer(received):
        received.body = b""
        return 202 if received.target == "/replies" else reply(f"{received.target}/{received.id}", "reply")

    sink.answer = answer
    sink.gate.clear()
    triggers = [kit.trigger(name, f"{sink.url}/{name}", **of_type("lab.ping")) for name in "abc"]
    triggers.append(kit.trigger("replies", f"{sink.url}/replies", **of_type("reply")))
    gateway = serve(kit.broker(cap_of(30)) + triggers)
    # The events are large so that most of the backlog waits in the store, ahead of the replies.
    assert {kit.post(gateway, number, bytes(MIB)) for number in range(30)} == {202}
    sink.gate.set()
    expected = {f"/{name}/{number}" for name in "abc" for number in range(30)}
    eventually(lambda: set(ids_at(sink, "/replies")) == expected)
    eventually(lambda: finished(gateway, outcome="delivered") >= 180)


@on_stores("Embedded")
def test_the_file_shrinks_when_a_backlog_has_drained(serve, sink, kit, database):
    broker = kit.broker({"cloudevents-gateway/retention": "1s"})
    gateway = serve([*broker, kit.trigger("t", NO_ADDRESS)])
    assert {kit.post(gateway, number, bytes(MIB)) for number in range(48)} == {202}
    assert database.stat().st_size > 32 * MIB
    gateway.reload([*broker, kit.trigger("t", sink.url)])
    sink.wait_for(48)
    eventually(lambda: database.stat().st_size < 16 * MIB)


@pytest.mark.parametrize("subscriber", ["down", "with no address"])
def test_a_dead_trigger_that_is_expendable_never_has_a_producer_refused(serve, sink, kit, subscriber):
    sink.answer = lambda received: 503 if received.target == "/spare" else 202
    expendable = {"cloudevents-gateway/when-full": "drop-oldest"}
    spare = kit.trigger("spare", f"{sink.url}/spare" if subscriber == "down" else NO_ADDRESS, expendable)
    gateway = serve([*kit.broker(cap_of(100)), spare, kit.trigger("healthy", f"{sink.url}/healthy")])
    for batch in range(1, 13):
        assert kit.post_batch(gateway, range(batch * 20, batch * 20 + 20)) == 202
        eventually(lambda batch=batch: len(sink.at("/healthy")) == batch * 20)
    if kit.store != "Kafka":
        eventually(lambda: finished(gateway, outcome="dropped", trigger=kit.label("spare")) >= 150)
        assert eventually(lambda: gateway.logged("oldest events dropped"))[0]["trigger"] == kit.label("spare")
    assert (gateway.logged("store is full"), gateway.metric("gateway_lost_events_total")) == ([], 0)
