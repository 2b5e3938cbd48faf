"""EventTransforms in a running gateway: before a sink, a broker and a reply, and when they fail."""

import base64
import json

import pytest
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from standardwebhooks import Webhook

from gateway.plan.partition import broker_part, edge_part
from tests.rigs.manifests import broker, source, transform, trigger
from tests.rigs.programs import free_port
from tests.support.brokers import of_type, reply
from tests.support.plans import resolved
from tests.support.pod import start_pod
from tests.support.producers import guarded, user
from tests.support.targets import SIGNATURE, target, to
from tests.support.waiting import eventually
from tests.support.webhooks import event_in
from tests.support.wire import ATTRIBUTES, BATCH, BINARY, STRUCTURED

SIGNING_KEY = "whsec_" + base64.b64encode(b"k" * 24).decode()
ORDER = b'{"total": 1.10, "number": 9007199254740993, "customer": {"name": "Ann", "email": "ann@a.test"}}\n'
HIDE = '$ ~> |data.customer|{}, ["email"]|'
EACH_ITEM = '[data.items.{"specversion": "1.0", "id": $$.id & "-" & $, "source": "/items", "type": "item"}]'
# Its error quotes the data.
NEEDS_A_NUMBER = '$merge([$, {"type": "doubled", "data": $number(data.n) * 2}])'
REPLY_OF_A_BODY = '{"specversion": "1.0", "id": "r" & ticket, "source": "/desk", "type": "answer", "data": $}'


def shared_resources(url):
    hub = broker("b")
    hook = target("hook", f"{url}/signed", SIGNATURE)
    last = transform("last", '{"text": "Hello " & customer.name}', f"{url}/chat")
    behind_sources = [
        transform("hide", HIDE, f"{url}/sink"),
        transform("chain", "data", to(last)),
        transform("signed", '{"text": type}', to(hook)),
        transform("items", EACH_ITEM, f"{url}/sink"),
        transform("double", NEEDS_A_NUMBER, to(hub[0])),
        transform("plain", "data", to(hub[0])),
    ]
    behind_triggers = [
        transform("t-hide", HIDE, f"{url}/sink"),
        transform("t-items", EACH_ITEM, f"{url}/sink"),
        transform("t-reply", '$merge([$, {"type": "answer"}])'),
        transform("t-plain", "data"),
        transform("t-signed", '{"text": "t"}', to(hook)),
        transform("t-double", NEEDS_A_NUMBER, f"{url}/sink"),
        transform("t-discard", "$", f"{url}/sink", reply={"discard": True}),
        transform("t-desk", "data", f"{url}/sink", reply={"jsonata": {"expression": REPLY_OF_A_BODY}}),
    ]
    dead_letters = {"deadLetterSink": {"uri": f"{url}/dead"}, "retry": 3, "backoffDelay": "PT0.01S"}
    to_last = {"deadLetterSink": to(last)}
    login = {"basicAuths": [user("shop")]}
    keeping = {"name": "keeps", "path": "/keeps", "refusedSink": {"uri": f"{url}/refused"}}
    return [
        *hub,
        hook,
        last,
        *behind_sources,
        *behind_triggers,
        *guarded(to(behind_sources[4]), login, {"signing": SIGNING_KEY}, **keeping),
        *(
            source(_name(each), to(each), path=f"/{_name(each)}", **_DEDUPLICATED)[0]
            for each in behind_sources
        ),
        *(trigger(_name(each), "b", to(each), **of_type(_name(each))) for each in behind_triggers),
        trigger("dead", "b", to(behind_triggers[5]), delivery=dead_letters, **of_type("dead")),
        trigger("full", "b", to(behind_triggers[3]), delivery=to_last, **of_type("full")),
        trigger("answers", "b", f"{url}/answers", **of_type("answer")),
        trigger("doubled", "b", f"{url}/doubled", **of_type("doubled")),
    ]


_DEDUPLICATED = {"deduplication": {"window": "PT1H"}}


def _name(manifest):
    return manifest["metadata"]["name"]


def with_json(event_id, data, event_type="t"):
    headers = BINARY | {"ce-id": event_id, "ce-type": event_type, "content-type": "application/json"}
    return headers, data if isinstance(data, bytes) else json.dumps(data).encode()


def batch(**data_by_id):
    events = [ATTRIBUTES | {"id": event_id, "data": data} for event_id, data in data_by_id.items()]
    return BATCH, json.dumps(events).encode()


def to_trigger(gateway, name, event_id, data):
    assert gateway.post_inside("/default/b", *with_json(event_id, data, name)).status == 202


def ids_at(sink, target):
    return [event_in(each).attributes["id"] for each in sink.at(target)]


def outcomes(gateway, event_id):
    story = gateway.story_of(event_id)
    return [step["outcome"] for step in story["steps"]] if story else []


def wait_until_delivered(gateway, event_id):
    eventually(lambda: "delivered" in outcomes(gateway, event_id))


@pytest.mark.parametrize("sender", ["source", "trigger"])
def test_a_field_is_removed_and_numbers_keep_their_digits(shared, sender):
    if sender == "source":
        assert shared.post("/hide", *with_json("hidden", ORDER)).status == 202
    else:
        to_trigger(shared, "t-hide", "hidden", ORDER)
    shared.sink.wait_for(1)
    got = shared.sink.only
    assert got.headers["content-type"] == STRUCTURED["content-type"]
    assert not any(name.startswith("ce-") for name in got.headers)
    assert b'{"total":1.10,"number":9007199254740993,"customer":{"name":"Ann"}}' in got.body
    assert from_http_event(HTTPMessage(got.headers, got.body)).get_id() == "hidden"


def test_plain_json_passes_along_a_chain_and_is_posted_as_it_is(shared):
    headers, body = with_json("chained", ORDER)
    shared.sink.answer = lambda _: 200
    assert shared.post("/chain", headers | {"x-request-id": "r1"}, body).status == 200
    got = shared.sink.only
    assert (got.target, got.body, got.id) == ("/chat", b'{"text":"Hello Ann"}', None)
    assert (got.headers["content-type"], got.headers["x-request-id"]) == ("application/json", "r1")


def test_a_target_signs_plain_json(shared):
    assert shared.post("/signed", *with_json("signed", {})).status == 202
    assert Webhook(SIGNING_KEY).verify(shared.sink.only.body, shared.sink.only.headers) == {"text": "t"}


def test_a_target_signs_equal_plain_json_with_an_id_that_only_a_retry_repeats(shared):
    assert shared.post("/signed", *batch(one={}, two={})).status == 202
    statuses = [202, 503]
    shared.sink.answer = lambda _: statuses.pop()
    to_trigger(shared, "t-signed", "three", {})
    shared.sink.wait_for(4)
    one, two, three, retry = (each.headers["webhook-id"] for each in shared.sink.received)
    assert len({one, two, three}) == 3
    assert retry == three
    assert not any(name.startswith("ce-") for each in shared.sink.received for name in each.headers)


def test_an_array_of_events_is_sent_in_order_and_the_story_says_where_it_went(shared):
    assert shared.post("/items", *with_json("cart", {"items": ["a", "b"]})).status == 202
    assert ids_at(shared.sink, "/sink") == ["cart-a", "cart-b"]
    (step,) = shared.story_of("cart")["steps"]
    assert step["detail"] == "it became 2 events, the first with the id cart-a from /items"


def test_an_empty_array_drops_the_event_and_that_is_counted(shared):
    dropped = {"name": "gateway_transformations_total", "transform": "default/items", "result": "dropped"}
    before = shared.metric(**dropped)
    assert shared.post("/items", *with_json("empty", {"items": []})).status == 202
    assert shared.sink.received == []
    assert shared.metric(**dropped) == before + 1
    assert outcomes(shared, "empty") == ["transformed"]


def test_a_batch_stops_at_the_event_of_which_the_sink_lacks_a_result(shared):
    shared.sink.answer = lambda got: 503 if b'"z-b"' in got.body else 202
    answer = shared.post("/items", *batch(x={"items": ["a", "b"]}, y={"items": []}, z={"items": ["a", "b"]}))
    assert (answer.outcome, answer.problem["index"]) == ((502, "sink_failed"), 2)
    assert shared.post("/items", *with_json("z", {"items": ["a", "b"]})).outcome == (502, "sink_failed")


def test_a_producer_gets_422_and_nothing_of_its_batch_is_sent(shared):
    assert shared.post("/double", *batch(seen={"n": 1})).status == 202
    answer = shared.post("/double", *batch(seen={"n": 1}, before={"n": 2}, bad={"n": "private"}))
    assert (answer.outcome, answer.problem["index"]) == ((422, "transform_failed"), 2)
    assert "default/double" not in answer.detail
    assert "EventTransform default/double failed" in shared.story_of("bad")["requests"][0]["cause"]

    assert shared.post("/double", *with_json("after", {"n": 3})).status == 202
    shared.sink.wait_for(2)
    assert {(each.id, each.body) for each in shared.sink.received} == {("seen", b"2"), ("after", b"6")}
    assert "private" not in shared.log.read_text() + json.dumps(shared.status())


def test_a_refused_sink_keeps_the_originals_of_a_request_that_cannot_be_transformed(shared):
    alone = shared.post("/keeps", *with_json("alone", {"n": "x"}), login="shop:p")
    together = shared.post("/keeps", *batch(good={"n": 1}, poor={"n": "x"}), login="shop:p")
    assert alone.outcome == together.outcome == (422, "transform_failed")
    assert [(each.target, each.id, each.headers["ce-refusalreason"]) for each in shared.sink.received] == [
        ("/refused", "alone", "transform_failed"),
        ("/refused", "good", "batch_refused"),
        ("/refused", "poor", "transform_failed"),
    ]
    assert shared.sink.received[0].body == b'{"n": "x"}'
    shared.sink.answer = lambda _: 500
    assert shared.post("/keeps", *with_json("x", {"n": "x"}), login="shop:p").status == 503


def test_plain_json_for_a_broker_or_as_a_reply_fails_and_is_not_lost(shared):
    assert shared.post("/plain", *with_json("plain", {"a": 1})).outcome == (422, "transform_failed")
    to_trigger(shared, "t-plain", "no-event", {"a": 1})
    (parked,) = eventually(lambda: [each for each in shared.parked_events() if each["id"] == "no-event"])
    assert "its result has no specversion" in parked["reason"]


def test_a_trigger_dead_letters_the_original_without_a_retry(shared):
    to_trigger(shared, "dead", "letter", {"n": "private"})
    shared.sink.wait_for(1)
    letter = shared.sink.only
    assert (letter.target, letter.body) == ("/dead", b'{"n": "private"}')
    assert letter.headers["ce-knativeerrorcode"] == "422"
    reason = base64.b64decode(letter.headers["ce-knativeerrordata"]).decode()
    assert ("EventTransform default/t-double failed" in reason, "private" in reason) == (True, False)
    eventually(lambda: outcomes(shared, "letter") == ["failed", "dead_lettered"])
    assert "private" not in shared.log.read_text() + json.dumps(shared.status())


def test_a_dead_letter_past_the_limits_of_an_envelope_is_parked_with_the_cause(shared):
    attributes = ATTRIBUTES | {"id": "full", "type": "full"} | {f"x{n}": "1" for n in range(251)}
    assert shared.post_inside("/default/b", STRUCTURED, json.dumps(attributes).encode()).status == 202
    (parked,) = eventually(lambda: [each for each in shared.parked_events() if each["id"] == "full"])
    assert "at most 256 attributes" in parked["reason"]


def test_a_trigger_retries_when_the_sink_of_a_transformation_fails(shared):
    statuses = [202, 503]
    shared.sink.answer = lambda _: statuses.pop()
    to_trigger(shared, "dead", "again", {"n": 4})
    wait_until_delivered(shared, "again")
    assert [event_in(each).data for each in shared.sink.at("/sink")] == [b"8", b"8"]


def test_without_a_sink_the_result_returns_to_the_broker(shared):
    to_trigger(shared, "t-reply", "asked", {"a": 1})
    shared.sink.wait_for(1)
    got = shared.sink.only
    assert (got.target, got.id, got.body, got.headers["gateway-hops"]) == (
        "/answers",
        "asked",
        b'{"a":1}',
        "2",
    )


@pytest.mark.parametrize(("name", "results"), [("t-hide", 1), ("t-items", 2)])
def test_the_reply_to_each_result_is_passed_on(shared, name, results):
    shared.sink.answer = lambda got: (
        reply(f"re-{event_in(got).attributes['id']}", "answer") if got.target == "/sink" else 202
    )
    to_trigger(shared, name, "q", {"items": ["a", "b"]})
    shared.sink.wait_for(2 * results)
    assert sorted(ids_at(shared.sink, "/answers")) == [f"re-{each}" for each in ids_at(shared.sink, "/sink")]
    assert {each.body for each in shared.sink.at("/answers")} == {b"reply"}


def test_a_discarded_reply_is_not_asked_for_and_goes_nowhere(shared):
    shared.sink.answer = lambda _: reply("unwanted", "nobody")
    to_trigger(shared, "t-discard", "quiet", {})
    wait_until_delivered(shared, "quiet")
    assert "prefer" not in shared.sink.only.headers
    assert shared.events("list", "--id", "unwanted") == []


def test_a_reply_expression_makes_an_event_of_a_plain_response(shared):
    shared.sink.answer = lambda got: (201, {}, b'{"ticket": 7}\n') if b"open" in got.body else 202
    to_trigger(shared, "t-desk", "no-body", {"do": "nothing"})
    wait_until_delivered(shared, "no-body")
    to_trigger(shared, "t-desk", "ticket", {"do": "open"})
    (answer,) = eventually(lambda: shared.sink.at("/answers"))
    assert (answer.id, answer.body) == ("r7", b'{"ticket":7}')


def test_a_parked_original_is_replayed_through_the_corrected_expression(serve, sink):
    def resources(expression):
        shape = transform("shape", expression, sink.url)
        return [*broker("b"), shape, trigger("t", "b", to(shape))]

    gateway = serve(resources('$error("no customer")'))
    to_trigger(gateway, "t", "e7", {"a": 1})
    (parked,) = eventually(gateway.parked_events)
    assert "no customer" in parked["reason"]
    gateway.reload(resources("data"))
    gateway.parked("replay", "--trigger", "t")
    assert sink.only.body == b'{"a":1}'


def test_an_edge_pod_transforms_before_it_relays_to_a_broker_pod(started, sink, tmp_path):
    port, hub = free_port(), broker("b")
    items = transform("items", EACH_ITEM, to(hub[0]))
    plain = transform("plain", "data", to(hub[0]))
    sources = [*source("s", to(items), path="/s"), *source("p", to(plain), path="/p")]
    plan = resolved(
        [*hub, items, plain, *sources, trigger("t", "b", sink.url)], broker_url=f"http://127.0.0.1:{port}"
    ).plan
    edge = started(start_pod(tmp_path, edge_part(plan), tmp_path / "edge"))
    brokers = started(start_pod(tmp_path, broker_part(plan), tmp_path / "data", internal_port=port))
    edge.wait_until_ready()
    brokers.wait_until_ready()

    assert edge.post("/p", *with_json("p", {})).outcome == (422, "transform_failed")
    assert edge.post("/s", *batch(x={"items": ["a", "b"]}, y={"items": ["a"]})).status == 202
    sink.wait_for(3)
    assert sorted(sink.ids) == ["x-a", "x-b", "y-a"]
