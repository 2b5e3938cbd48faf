"""A store with events that no broker uses stays in sight, and an empty one costs nothing."""

import json

import pytest

from tests.rigs import manifests
from tests.support.brokers import NO_ADDRESS, finished, ids_at, on_stores
from tests.support.waiting import eventually
from tests.support.wire import BINARY

BYSTANDER = manifests.source("bystander", "http://127.0.0.1:1")


def stores_of(gateway):
    return list(json.loads(gateway.admin("/names").body))


@on_stores("Embedded", "Redis", "Kafka")
def test_the_events_of_a_broker_that_was_renamed_during_a_stop_are_named(serve, sink, kit):
    gateway = serve([*kit.broker(), kit.trigger("old", NO_ADDRESS)])
    assert kit.post_batch(gateway, range(25), type="wanted") == 202
    assert kit.post_batch(gateway, range(25, 50), type="other") == 202
    gateway.terminate()
    former, old = f"broker/default/{kit.name} (former {kit.store})", kit.label("old")
    kit.name += "-renamed"
    wanted = {"attributes": {"type": "wanted"}}
    gateway = serve([*kit.broker(), kit.trigger("new", sink.url, filter=wanted)])

    eventually(lambda: gateway.metric("gateway_trigger_backlog_events", broker=former, trigger=old) == 50)
    line = gateway.logged("a removed trigger has events")[0]
    assert (line["broker"], line["trigger"]) == (former, old)
    assert "50 events" in gateway.status(old)["problems"][0]["message"]
    eventually(lambda: len(gateway.parked_events()) == 50)
    gateway.parked("replay", "--trigger", old, "--to", kit.label("new"))
    assert sorted(map(int, sink.ids)) == list(range(25))
    assert len(gateway.parked("drop", "--trigger", old)) == 25
    eventually(lambda: former not in stores_of(gateway))
    eventually(lambda: not any(each.labels.get("broker") == former for each in gateway.samples()))


@on_stores("Kafka")
def test_the_parked_events_of_a_broker_that_was_renamed_during_a_stop_are_named(serve, sink, kit):
    sink.answer = lambda received: 202 if received.target == "/new" else 400
    gateway = serve([*kit.broker(), kit.trigger("old", sink.url)])
    assert kit.post(gateway, "parked") == 202
    eventually(lambda: finished(gateway, outcome="parked"))
    gateway.terminate()
    kit.name += "-renamed"
    gateway = serve([*kit.broker(), kit.trigger("new", f"{sink.url}/new")])
    eventually(lambda: kit.held(gateway, "old") == (0, 1))
    gateway.parked("replay", "--trigger", kit.label("old"), "--to", kit.label("new"))
    assert ids_at(sink, "/new") == ["parked"]


@pytest.mark.parametrize("kind", ["Channel", "InMemoryChannel"])
def test_the_parked_events_of_a_deleted_channel_are_a_problem_until_they_are_dropped(serve, sink, kind):
    sink.answer = lambda _: 400
    channel = manifests.resource("messaging.knative.dev/v1", kind, "c", spec={})
    spec = {"channel": manifests.reference_to(channel), "subscriber": {"uri": sink.url}}
    gateway = serve([channel, manifests.resource("messaging.knative.dev/v1", "Subscription", "s", spec=spec)])
    assert gateway.post_inside("/default/c", BINARY).status == 202
    eventually(lambda: finished(gateway, outcome="parked"))

    gateway.reload(BYSTANDER)
    eventually(lambda: [each["state"] for each in gateway.status()["problems"]] == ["removed"])
    assert len(gateway.parked("drop", "--trigger", "s")) == 1
    eventually(lambda: not stores_of(gateway) and not gateway.status()["problems"])


@on_stores("Embedded")
@pytest.mark.parametrize("is_stopped", [False, True], ids=["running", "stopped"])
def test_a_deleted_broker_with_no_events_leaves_no_folder(serve, sink, kit, tmp_path, is_stopped):
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)])
    assert kit.post(gateway, "delivered") == 202
    eventually(lambda: finished(gateway, outcome="delivered"))
    if is_stopped:
        gateway.terminate()
        gateway = serve(BYSTANDER)
    else:
        gateway.reload(BYSTANDER)
    eventually(lambda: not (tmp_path / "data" / "broker").exists())
    assert (stores_of(gateway), gateway.logged("events lost")) == ([], [])


@on_stores("Redis")
def test_a_renamed_broker_that_keeps_its_stream_has_no_former_store(serve, sink, kit):
    stream = {"redis.stream": kit.name}
    gateway = serve([*kit.broker(stream), kit.trigger("t", NO_ADDRESS)])
    assert kit.post(gateway, "waiting") == 202
    kit.name += "-renamed"
    gateway.reload([*kit.broker(stream), kit.trigger("t", sink.url)])
    assert stores_of(gateway) == [f"broker/default/{kit.name}"]
    eventually(lambda: sink.ids == ["waiting"])
