"""No edit and no stop makes events go, or strands them, in silence."""

from datetime import UTC, datetime

import pytest

from tests.rigs import manifests
from tests.rigs.programs import free_port
from tests.support.brokers import (
    NO_ADDRESS,
    RETRY_FOR_EVER,
    RETRY_IN_AN_HOUR,
    failed_attempts,
    finished,
    of_type,
    on_stores,
)
from tests.support.plans import placed
from tests.support.process import run
from tests.support.waiting import eventually

LEFT_BEHIND = {"parked": b"parked data", "waiting": b"waiting data"}


def serve_with_events_left(serve, sink, kit):
    """The trigger `old` has one parked event and one in back-off. Only the target /new takes events."""
    statuses = {"parked": 400, "waiting": 503}
    sink.answer = lambda received: 202 if received.target == "/new" else statuses[received.id]
    gateway = serve([*kit.broker(), kit.trigger("old", sink.url, delivery=RETRY_IN_AN_HOUR)])
    for name, body in LEFT_BEHIND.items():
        assert kit.post(gateway, name, body, partitionkey="k") == 202
    eventually(lambda: len(sink.received) == 2 and finished(gateway, outcome="parked"))
    return gateway


def wait_until_named(gateway, kit):
    def lines():
        return [
            line
            for line in gateway.logged("a removed trigger has events")
            # For a moment, a shared store can count the parked event in the backlog too.
            if (line["trigger"], line["parked"]) == (kit.label("old"), 1) and line["backlog"] in (1, 2)
        ]

    eventually(lambda: lines() and kit.held(gateway, "old") == (1, 1))


def assert_replay_to_the_new_trigger(gateway, sink, kit):
    # On Redis, a removed trigger's backlog is listed only once no replica can still be delivering it.
    eventually(lambda: len(gateway.parked_events()) == 2)
    replayed = gateway.parked("replay", "--trigger", kit.label("old"), "--to", kit.label("new"))
    assert [event["failure"] for event in replayed] == [None, None]
    assert sorted((each.id, each.body) for each in sink.at("/new")) == sorted(LEFT_BEHIND.items())
    assert gateway.parked_events() == []


def on_another_store(kit, sink):
    store = "Memory" if kit.store == "Embedded" else "Embedded"
    return [*manifests.broker(kit.name, store), kit.trigger("new", f"{sink.url}/new")]


@on_stores("Embedded", "Memory", "Redis")
def test_waiting_events_that_an_edited_filter_excludes_are_parked(serve, sink, kit):
    sink.answer = lambda _: 503
    broker = kit.broker(delivery=RETRY_FOR_EVER)
    gateway = serve([*broker, kit.trigger("t", sink.url, **of_type("order"))])
    assert kit.post_batch(gateway, "abc", type="order") == 202
    eventually(lambda: len(set(sink.ids)) == 3)

    gateway.reload([*broker, kit.trigger("t", sink.url, **of_type("odrer"))])
    eventually(lambda: len(gateway.parked_events()) == 3)
    reasons = {event["id"]: "filter" in event["reason"] for event in gateway.parked_events()}
    assert reasons == dict.fromkeys("abc", True)


@on_stores("Embedded", "Redis", "Kafka")
def test_the_events_of_a_renamed_trigger_are_named_until_they_are_replayed(serve, sink, kit):
    gateway = serve_with_events_left(serve, sink, kit)
    gateway.reload([*kit.broker(), kit.trigger("new", f"{sink.url}/new")])
    wait_until_named(gateway, kit)
    assert_replay_to_the_new_trigger(gateway, sink, kit)


@on_stores("Embedded", "Redis")
def test_a_broker_that_is_deleted_and_restored_under_a_new_uid_has_its_events(serve, sink, kit):
    sink.answer = lambda received: 202 if received.target == "/new" else 503
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url, delivery=RETRY_FOR_EVER)])
    assert kit.post(gateway, "waiting") == 202
    eventually(lambda: sink.received)

    gateway.reload(manifests.source("bystander", sink.url))
    restored = [*kit.broker(), kit.trigger("t", f"{sink.url}/new")]
    gateway.reload(placed(restored, uid="restored", creationTimestamp=datetime.now(UTC).isoformat()))
    eventually(lambda: {each.id for each in sink.at("/new")} == {"waiting"})


@on_stores("Memory")
def test_the_events_of_a_removed_trigger_can_be_dropped(serve, sink, kit):
    gateway = serve_with_events_left(serve, sink, kit)
    gateway.reload(kit.broker())
    eventually(lambda: len(gateway.parked_events()) == 2)
    dropped = gateway.parked("drop", "--trigger", kit.label("old"))
    assert {event["id"] for event in dropped} == LEFT_BEHIND.keys()
    eventually(lambda: kit.held(gateway, "old") == (0, 0))


@on_stores("Memory")
def test_the_events_of_a_replaced_store_are_named_until_they_are_replayed(serve, sink, kit):
    gateway = serve_with_events_left(serve, sink, kit)
    gateway.reload(on_another_store(kit, sink))
    wait_until_named(gateway, kit)
    former = f"broker/default/{kit.name} (former {kit.store})"
    assert gateway.metric("gateway_trigger_backlog_events", broker=former) == 1
    assert_replay_to_the_new_trigger(gateway, sink, kit)


@on_stores("Embedded")
def test_a_replaced_embedded_store_is_found_after_a_restart(serve, sink, kit):
    serve_with_events_left(serve, sink, kit).terminate()
    gateway = serve(on_another_store(kit, sink))
    wait_until_named(gateway, kit)
    assert_replay_to_the_new_trigger(gateway, sink, kit)


@on_stores("Memory")
def test_parked_events_in_memory_are_logged_as_lost_at_a_stop(serve, sink, kit):
    sink.answer = lambda _: 400
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)])
    assert kit.post_batch(gateway, "abc") == 202
    eventually(lambda: finished(gateway, outcome="parked") == 3)
    gateway.terminate()
    assert sum(line["events"] for line in gateway.logged("events lost")) == 3


@on_stores("Redis")
def test_the_backlog_under_an_earlier_group_prefix_is_named_and_comes_back_with_it(serve, sink, kit):
    gateway = serve_with_events_left(serve, sink, kit)
    trigger = kit.trigger("old", f"{sink.url}/new")
    gateway.reload([*kit.broker({"redis.group": "other"}), trigger])

    def named():
        return {each["trigger"] for each in gateway.logged("a removed trigger has events") if each["backlog"]}

    with_its_prefix = kit.label("old").replace("/", "/default.")
    eventually(lambda: with_its_prefix in named())
    assert named() == {with_its_prefix}
    gateway.reload([*kit.broker(), kit.trigger("old", NO_ADDRESS)])
    eventually(lambda: kit.held(gateway, "old") == (1, 1))


@on_stores("Redis")
@pytest.mark.parametrize("other_edit", [{}, {"redis.processing-timeout": "1m"}])
def test_a_mistyped_address_that_is_corrected_leaves_no_backlog_in_the_metrics(serve, sink, kit, other_edit):
    gateway = serve_with_events_left(serve, sink, kit)
    trigger = kit.trigger("old", sink.url, delivery=RETRY_IN_AN_HOUR)
    former = f"broker/default/{kit.name} (former Redis)"
    eventually(lambda: kit.held(gateway, "old") == (1, 1))
    gateway.reload([*kit.broker({"redis.address": f"127.0.0.1:{free_port()}"}), trigger])
    eventually(lambda: gateway.metric("gateway_trigger_parked_events", broker=former) == 1)
    assert gateway.metric("gateway_trigger_parked_events", broker=f"broker/default/{kit.name}") == 0
    gateway.reload([*kit.broker(other_edit), trigger])
    assert gateway.metric("gateway_trigger_parked_events", broker=former) == 0
    assert not gateway.logged("events stay in a closed store")
    eventually(lambda: kit.held(gateway, "old") == (1, 1))


def test_drop_backlog_drops_and_counts_what_waits_for_that_trigger_alone(serve, sink, kit):
    sink.answer = lambda received: 400 if received.id == "parked" else 503
    triggers = [kit.trigger(name, f"{sink.url}/{name}", delivery=RETRY_IN_AN_HOUR) for name in ("t", "other")]
    gateway = serve([*kit.broker(), *triggers])
    assert kit.post_batch(gateway, ["parked", *range(600)]) == 202
    eventually(lambda: failed_attempts(gateway, trigger=kit.label("t")) == 601)
    eventually(lambda: kit.held(gateway, "t") == (600, 1))

    dropped = gateway.parked("drop", "--trigger", kit.label("t"), "--backlog")
    assert sorted(int(each["id"]) for each in dropped) == list(range(600))
    eventually(lambda: (kit.held(gateway, "t"), kit.held(gateway, "other")) == ((0, 1), (600, 1)))
    assert finished(gateway, outcome="dropped") == 600


@on_stores("Embedded", "Redis")
def test_drop_backlog_lets_producers_in_again_and_works_for_a_paused_or_removed_trigger(serve, sink, kit):
    broker = kit.broker({"cloudevents-gateway/max-events": "20"})
    gateway = serve([*broker, kit.trigger("paused", NO_ADDRESS), kit.trigger("gone", NO_ADDRESS)])
    assert (kit.post_batch(gateway, range(20)), kit.post(gateway, "refused")) == (202, 503)
    gateway.reload([*broker, kit.trigger("paused", NO_ADDRESS)])
    eventually(lambda: len(gateway.parked_events()) == 20)
    for name in ("gone", "paused"):
        assert len(gateway.parked("drop", "--trigger", kit.label(name), "--backlog")) == 20
    eventually(lambda: kit.post_batch(gateway, range(20)) == 202)
    logged = eventually(lambda: gateway.logged("an operator dropped events")[1:])
    assert logged[0]["events"] == {kit.label("paused"): 20}


@on_stores("Kafka")
@pytest.mark.second_tier
def test_drop_backlog_fails_if_events_stay(serve, kit):
    gateway = serve([*kit.broker(), kit.trigger("paused", NO_ADDRESS)])
    assert kit.post_batch(gateway, range(3)) == 202
    eventually(lambda: kit.held(gateway, "paused") == (3, 0))
    result = run(
        "parked", "drop", "--backlog", "--trigger", kit.label("paused"), "--admin-port", gateway.admin_port
    )
    assert (result.returncode, "Not dropped: 3." in result.stderr) == (1, True)


@on_stores("Embedded")
def test_after_its_backlog_is_dropped_an_ordered_trigger_goes_on_at_once(serve, sink, kit):
    sink.answer = lambda received: 202 if received.id == "later" else 503
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url, ordered=True, delivery=RETRY_IN_AN_HOUR)])
    assert kit.post_batch(gateway, range(5)) == 202
    eventually(lambda: failed_attempts(gateway))
    assert len(gateway.parked("drop", "--trigger", kit.label("t"), "--backlog")) == 5
    assert kit.post(gateway, "later") == 202
    eventually(lambda: sink.ids == ["0", "later"])
