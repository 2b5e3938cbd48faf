"""What every store promises, through the real process."""

import base64
import json
import time

from tests.rigs.manifests import reference_to, source
from tests.rigs.programs import free_port
from tests.support.brokers import finished, of_type, reply
from tests.support.waiting import eventually
from tests.support.wire import ATTRIBUTES, BATCH, BINARY, STRUCTURED, batch_of, envelope, latin1

QUICKLY = {"retry": 2, "backoffDelay": "PT0.01S"}


def test_a_subscriber_gets_the_bytes_that_a_direct_sink_gets(serve, sink, kit):
    broker = kit.broker()
    through = source("through", {"ref": reference_to(broker[0])}, path="/through")
    gateway = serve([*broker, kit.trigger("t", f"{sink.url}/t"), *through, *source("direct", sink.url)])
    tracing = {"traceparent": "00-a-b-01", "x-request-id": "r"}
    requests = [
        (BINARY | tracing | {"ce-id": "0", "ce-subject": "Köln 80%", "ce-empty": ""}, bytes(range(256))),
        (BINARY | {"ce-id": "1", "content-type": "application/json"}, b'{"customerId": 20207-19}'),
        (BINARY | {"ce-id": "2", "ce-specversion": "0.3"}, b""),
        (STRUCTURED, envelope(',"data":{"p": 1.10},"n":7', id="3")),
        (STRUCTURED, envelope(',"data":{"p": 1.10},"n":7', id="4", subject="Köln")),
        (BATCH, batch_of(5, 6)),
        (BINARY | {"ce-id": "7", "ce-subject": latin1("Köln"), "ce-city": "Köln"}, b""),
        (BINARY | {"ce-id": "8", "content-type": latin1("text/plain; name=é")}, b""),
    ]
    for path in ("/direct", "/through"):
        assert {gateway.post(path, *request).status for request in requests} == {202}
    sink.wait_for(18)

    def seen(target):
        ours = ("prefer", "gateway-hops")
        return sorted(
            (each.body, sorted(p for p in each.headers.items() if p[0] not in ours))
            for each in sink.at(target)
        )

    assert seen("/t") == seen("/")
    assert gateway.post(kit.path).status == 202
    assert sink.received[-1].target == "/"
    eventually(
        lambda: (
            finished(gateway, outcome="delivered") == 9
            and not gateway.metric("gateway_trigger_backlog_events")
        )
    )


def test_data_filters_route_events_and_record_each_error_once(serve, sink, kit):
    large = {"data": {"path": "/lines/*/price", "gte": 1.1}}
    statuses = iter([503])
    sink.answer = lambda each: next(statuses, 202) if each.id == "damaged" else 202
    triggers = [
        kit.trigger("large", f"{sink.url}/large", filters=[large]),
        kit.trigger("other", f"{sink.url}/other", filters=[{"not": large}], delivery=QUICKLY),
    ]
    gateway = serve(kit.broker() + triggers)
    bodies = {"damaged": b"{", "large": b'{"lines":[{},{"price":1.10}]}', "small": b'{"lines":[{"price":1}]}'}
    assert {kit.post(gateway, *each, partitionkey="k") for each in bodies.items()} == {202}
    eventually(lambda: finished(gateway) == 3)
    assert [each.id for each in sink.at("/large")] == ["large"]
    assert sorted(each.id for each in sink.at("/other")) == ["damaged", "damaged", "small"]
    assert [each["id"] for each in gateway.events("list", "--trigger", kit.label("large"))] == ["large"]
    errors = {"name": "gateway_trigger_filter_errors_total", "reason": "unreadable_data"}
    assert [gateway.metric(**errors, trigger=kit.label(each)) for each in ("large", "other")] == [1, 1]


def test_each_trigger_gets_what_it_matches_and_a_dead_one_holds_up_no_other(serve, sink, kit):
    triggers = [
        kit.trigger("all", f"{sink.url}/all"),
        kit.trigger("same", f"{sink.url}/all", filters=[{"cesql": "id < 3"}]),
        kit.trigger("even", f"{sink.url}/even", **of_type("even")),
        kit.trigger("dead", f"http://127.0.0.1:{free_port()}"),
    ]
    gateway = serve(kit.broker() + triggers)
    assert {kit.post(gateway, n, type="odd" if n % 2 else "even") for n in range(100)} == {202}
    eventually(lambda: finished(gateway) == 153)
    assert sorted(int(each.id) for each in sink.at("/all")) == sorted([*range(100), 0, 1, 2])
    assert sorted(int(each.id) for each in sink.at("/even")) == list(range(0, 100, 2))
    dead = {"trigger": kit.label("dead")}
    eventually(lambda: gateway.metric("gateway_trigger_backlog_events", **dead) == 100)
    eventually(lambda: gateway.metric("gateway_trigger_oldest_event_age_seconds", **dead) > 0)
    assert gateway.metric("gateway_trigger_attempts_total", result="failure", **dead) >= 10


def test_retries_dead_letters_parking_and_replay(serve, sink, kit):
    statuses = {"flaky": [503, 404, 202], "refused": [400], "broken": [500] * 3, "doomed": [400]}

    def answer(received):
        if received.target == "/dead":
            return 422 if received.id == "doomed" else 202
        return (statuses[received.id].pop(0), {}, b"two\nlines") if received.target == "/t" else 202

    sink.answer = answer
    delivery = QUICKLY | {"deadLetterSink": {"uri": f"{sink.url}/dead"}}
    subscriber = sink.url.replace("//", "//u:secret@") + "/t"
    gateway = serve(
        [*kit.broker(delivery=delivery), kit.trigger("t", subscriber), kit.trigger("other", f"{sink.url}/o")]
    )
    for name in statuses:
        kit.post(gateway, name, b"data")
    eventually(lambda: finished(gateway) == 8)
    assert not any(statuses.values())
    letter = next(each for each in sink.at("/dead") if each.id == "broken")
    assert (letter.body, letter.headers["ce-knativeerrorcode"]) == (b"data", "500")
    assert base64.b64decode(letter.headers["ce-knativeerrordata"]) == b"two\nlines"
    assert letter.headers["ce-knativeerrordest"] == subscriber.replace("u:secret", "***")
    assert [finished(gateway, outcome=outcome) for outcome in ("dead_lettered", "parked")] == [2, 1]
    eventually(lambda: gateway.metric("gateway_trigger_parked_events", trigger=kit.label("t")) == 1)

    shown = eventually(lambda: gateway.row_of(kit.label("t"))["parked_reasons"])
    (parked,) = gateway.parked("list", "--trigger", kit.label("t"), "--since", "1h")
    assert shown == [{"reason": parked["reason"], "count": 1}]
    assert (parked["id"], "400" in parked["reason"], "422" in parked["reason"]) == ("doomed", True, True)
    statuses["doomed"] = [500, 202]
    assert [event["failure"] for event in gateway.parked("replay") + gateway.parked("replay")] == [
        "the answer was 500: two lines",
        None,
    ]
    assert gateway.parked() == []
    assert (len(sink.at("/o")), "ce-knativeerrorcode" in sink.received[-1].headers) == (4, False)


def test_a_reply_is_routed_on_and_a_loop_of_them_is_parked(serve, sink, kit):
    answers = {
        "order": reply("paid", "payment"),
        "plain": (200, {}, b"thanks"),
        "damaged": (200, {"ce-id": "no type"}, b""),
        "paid": 202,
        "loop": reply("back", "order"),
        "back": reply("loop", "order"),
    }
    sink.answer = lambda received: answers[received.id]
    triggers = [kit.trigger(name, f"{sink.url}/{name}", **of_type(name)) for name in ("order", "payment")]
    gateway = serve(kit.broker({"cloudevents-gateway/max-hops": "3"}, delivery=QUICKLY) + triggers)
    for name in ("order", "plain", "damaged", "loop"):
        kit.post(gateway, name, type="order")
    eventually(lambda: finished(gateway, outcome="parked") == 2 and sink.at("/payment"))
    assert sorted(sink.ids) == ["back"] + ["damaged"] * 3 + ["loop"] * 2 + ["order", "paid", "plain"]
    assert (sink.at("/payment")[0].body, sink.received[0].headers["prefer"]) == (b"reply", "reply")
    reasons = {event["id"]: event["reason"] for event in gateway.parked("drop", "--all")}
    assert ("3 hops" in reasons["back"], "no valid CloudEvent" in reasons["damaged"]) == (True, True)
    assert gateway.parked() == []


def test_back_off_holds_up_an_ordered_trigger_and_no_unordered_one(serve, sink, kit):
    healthy = []
    sink.answer = lambda received: 503 if received.id == "3" and not healthy else 202
    delivery = {"retry": 10_000, "backoffPolicy": "constant", "backoffDelay": "PT0.05S"}
    triggers = [
        kit.trigger(name, f"{sink.url}/{name}", ordered=name == "ordered") for name in ("ordered", "free")
    ]
    gateway = serve(kit.broker(delivery=delivery) + triggers)
    events = [ATTRIBUTES | {"id": str(number), "partitionkey": "k"} for number in range(50)]
    assert gateway.post_inside(kit.path, BATCH, json.dumps(events).encode()).status == 202

    def ids(target):
        return [int(each.id) for each in sink.at(target)]

    eventually(lambda: len(set(ids("/free"))) == 50 and ids("/ordered").count(3) > 2)
    assert set(ids("/ordered")) == {0, 1, 2, 3}
    healthy.append(True)
    eventually(lambda: 49 in ids("/ordered"))
    assert ids("/ordered") == sorted(ids("/ordered"))
    assert set(ids("/ordered")) == set(range(50))


def test_a_trigger_starts_when_it_is_ready_and_keeps_its_place_through_edits_a_pause_and_a_removal(
    serve, sink, kit
):
    broker, unresolved = kit.broker(), {"ref": {"apiVersion": "a.test/v1", "kind": "Absent", "name": "x"}}
    gateway = serve(broker)
    kit.post(gateway, "before")
    for step, triggers in {
        "down": [kit.trigger("t", f"http://127.0.0.1:{free_port()}")],
        "paused": [kit.trigger("t", unresolved)],
        "removed": [],
        "back": [kit.trigger("t", sink.url)],
    }.items():
        gateway.reload(broker + triggers)
        assert kit.post(gateway, step) == 202
    eventually(lambda: len(set(sink.ids)) == 4)
    assert set(sink.ids) == {"down", "paused", "removed", "back"}


def test_a_full_store_answers_503_and_drains_even_though_each_event_brings_a_reply(serve, sink, kit):
    sink.gate.clear()
    sink.answer = lambda received: reply("r", "unwanted")
    gateway = serve(
        [
            *kit.broker({"cloudevents-gateway/max-size": "20KiB"}),
            kit.trigger("t", sink.url, **of_type("lab.ping")),
        ]
    )
    accepted = []
    while (status := kit.post(gateway, len(accepted), b"x" * 1000)) == 202 and len(accepted) < 100:
        accepted.append(str(len(accepted)))
    assert (status, 10 < len(accepted) < 25) == (503, True)
    assert gateway.metric("gateway_refusals_total", reason="store_full") == 1
    assert kit.post(gateway, "huge", b"x" * 30_000) == 413
    assert gateway.admin("/healthz").status == 200
    sink.gate.set()
    eventually(lambda: finished(gateway, outcome="delivered") >= len(accepted))
    assert set(sink.ids) == set(accepted)
    eventually(lambda: time.sleep(0.1) or kit.post(gateway, "again") == 202)
