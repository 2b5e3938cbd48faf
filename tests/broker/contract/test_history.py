"""On every store, accepted events can be listed, shown and sent again, through the real commands."""

import base64
import json

from gateway.broker.replay_pacing import MOST_AHEAD_IN_ORDER
from tests.support.brokers import (
    NO_ADDRESS,
    QUICK_TAKEOVER,
    RETRY_FOR_EVER,
    failed_attempts,
    finished,
    id_of,
    ids_at,
    on_stores,
)
from tests.support.waiting import eventually
from tests.support.wire import BINARY, STRUCTURED, envelope, latin1

KEPT = {"cloudevents-gateway/retention": "1h"}
REQUESTS = [
    (BINARY | {"ce-id": "0", "ce-subject": "Köln 80%", "traceparent": "00-a-b-01"}, bytes(range(256))),
    (BINARY | {"ce-id": "1", "content-type": "application/json"}, b'{"customerId": 20207-19}'),
    (BINARY | {"ce-id": "2", "ce-specversion": "0.3", "ce-empty": ""}, b""),
    (STRUCTURED, envelope(',"data":{"p": 1.10},"n":7', id="3", subject="Köln")),
    (BINARY | {"ce-id": "4", "ce-subject": latin1("Köln"), "ce-city": "K%C3%B6ln"}, b"text"),
]


def is_drained(gateway, delivered):
    return finished(gateway) >= delivered and not gateway.metric("gateway_trigger_backlog_events")


def test_a_replay_has_the_original_bytes_and_reaches_only_its_trigger(serve, sink, kit):
    broker, ours = kit.broker(KEPT), kit.trigger("ours", f"{sink.url}/ours")
    others = [kit.trigger("other", f"{sink.url}/other"), kit.trigger("paused", NO_ADDRESS)]
    gateway = serve([*broker, ours, *others])
    assert {gateway.post_inside(kit.path, *request).status for request in REQUESTS} == {202}
    sink.wait_for(10)
    originals = {id_of(each): each for each in sink.at("/ours")}

    (result,) = gateway.events("replay", "--trigger", kit.label("ours"), "--since", "1h")
    eventually(lambda: len(sink.at("/ours")) == 10)
    for replayed in sink.at("/ours")[5:]:
        assert replayed.headers.pop("gateway-replay")
    assert ({id_of(each): each for each in sink.at("/ours")[5:]}, result["count"]) == (originals, 5)

    gateway.reload([*broker, ours, others[0], kit.trigger("paused", f"{sink.url}/paused")])
    eventually(lambda: is_drained(gateway, 20))
    assert [len(sink.at(target)) for target in ("/ours", "/other", "/paused")] == [10, 5, 5]
    assert sorted(each["id"] for each in gateway.events("list")) == list("01234")
    (story,) = gateway.events("show", "0")
    assert [base64.b64decode(each["data_base64"]) for each in story["accepted"]] == [bytes(range(256))]


@on_stores("Embedded", "Redis", "Kafka")
def test_a_replay_whose_command_has_returned_survives_a_kill(serve, sink, kit):
    resources = [*kit.broker(KEPT | QUICK_TAKEOVER), kit.trigger("t", sink.url, delivery=RETRY_FOR_EVER)]
    gateway = serve(resources)
    assert kit.post_batch(gateway, range(30)) == 202
    eventually(lambda: is_drained(gateway, 30))
    sink.answer = lambda _: 500
    gateway.events("replay", "--trigger", kit.label("t"), "--since", "1h")
    gateway.kill()

    gateway = serve(resources)
    eventually(lambda: failed_attempts(gateway))
    delivered = set()
    sink.answer = lambda each: ("gateway-replay" in each.headers and delivered.add(each.id)) or 202
    eventually(lambda: delivered == set(map(str, range(30))))


def test_an_ordered_trigger_gets_a_replay_in_order_and_one_at_a_time(serve, sink, kit):
    ids = [str(number) for number in range(MOST_AHEAD_IN_ORDER + 30)]
    gateway = serve([*kit.broker(KEPT), kit.trigger("t", sink.url, ordered=True)])
    assert kit.post_batch(gateway, ids, partitionkey="k") == 202
    eventually(lambda: is_drained(gateway, len(ids)))
    sink.reset()
    refusals = ["7"]
    sink.answer = lambda each: 500 if each.id in refusals and refusals.pop() else 202

    gateway.events("replay", "--trigger", kit.label("t"), "--since", "1h")
    sink.wait_for(len(ids) + 1)
    assert ids_at(sink, "/") == [*ids[:8], *ids[7:]]


@on_stores("Embedded", "Memory", "Redis")
def test_history_gives_way_to_the_cap_and_a_replay_to_producers(serve, sink, kit):
    broker = kit.broker(KEPT | {"cloudevents-gateway/max-size": "200KiB"})
    gateway = serve([*broker, kit.trigger("t", sink.url)])
    for number in range(60):
        assert kit.post(gateway, number, bytes(10_000)) == 202
        sink.wait_for(number + 1)

    def listed():
        return [int(each["id"]) for each in gateway.events("list")]

    eventually(lambda: len(listed()) < 20)
    kept = listed()
    assert (len(kept) > 5, kept) == (True, list(range(60 - len(kept), 60)))

    sink.reset()
    sink.gate.clear()
    step = json.loads(
        gateway.admin(f"/history?broker=broker{kit.path}&trigger={kit.label('t')}", method="PUT").body
    )
    assert (step["count"] <= 11, bool(step["next"])) == (True, True)
    assert kit.post(gateway, "live", bytes(10_000)) == 202
