"""What a source keeps in its `refusedSink`, and what its producers get."""

import json

import pytest

from gateway.plan.partition import broker_part, edge_part
from tests.rigs.manifests import broker, reference_to, source, trigger
from tests.rigs.programs import free_port
from tests.support.brokers import NO_ADDRESS
from tests.support.plans import resolved
from tests.support.pod import start_pod
from tests.support.producers import guarded, user
from tests.support.waiting import eventually
from tests.support.webhooks import event_in, from_github, github_source, keys
from tests.support.wire import ATTRIBUTES, BATCH, BINARY, STRUCTURED, envelope, request

SCHEMAS = [
    {"type": "order.new", "schema": {"required": ["sku"], "additionalProperties": {"type": "integer"}}},
    {"type": "com.github.push", "schema": {"required": ["sku"]}},
]
ORDERS_ONLY = [{"prefix": {"type": "order."}}]
ORDER = BINARY | {"ce-type": "order.new", "content-type": "application/json"}
GOOD = {"type": "order.new", "data": {"sku": 1}}
BAD_DATA = {"type": "order.new", "data": {}}
FORBIDDEN = {"type": "admin.x"}
LOGIN = {"login": "shop:p"}


def strict(name, sink_url, policy=None, **spec):
    """A source at /NAME, whose sink is /sink and whose refused sink is /refused."""
    spec = {"path": f"/{name}", "schemas": SCHEMAS, "refusedSink": {"uri": f"{sink_url}/refused"}} | spec
    credentials = {"basicAuths": [user("shop", **{"allow": ORDERS_ONLY} | (policy or {}))]}
    return guarded(f"{sink_url}/sink", credentials, name=name, **spec)[0]


def shared_resources(sink_url):
    refused = {"schemas": SCHEMAS, "refusedSink": {"uri": f"{sink_url}/refused"}}
    wordy = [{"exact": {"type": "größe 100% " + "😀" * 200}}]
    return [
        strict("plain", sink_url),
        strict("stamped", sink_url, stampIdentity=True, ceOverrides={"extensions": {"team": "a"}}),
        strict("wordy", sink_url, {"allow": wordy}),
        strict("quota", sink_url, {"quota": "3/year"}),
        strict("rate", sink_url, {"rateLimiter": {"requestsPerSecond": 1}}),
        strict("failing", sink_url, {"quota": "2/year"}),
        strict("absent", sink_url, refusedSink=NO_ADDRESS),
        *source("open", f"{sink_url}/sink", path="/open", **refused),
        github_source("github", f"{sink_url}/sink", **refused),
        keys(password="p"),
    ]


def batch(*events):
    return BATCH, json.dumps([ATTRIBUTES | {"id": str(at)} | each for at, each in enumerate(events)]).encode()


def kept(sink):
    return [event_in(each).attributes for each in sink.at("/refused")]


def test_an_event_is_kept_as_it_came_with_its_stamp_and_the_reason(shared):
    data = b'{ "sku": 1.50, "ann@example.com": "private" }'
    forged = {"ce-id": "kept", "ce-refusalReason": "none", "ce-refusaldetail": "none", "ce-authid": "admin"}
    answer = shared.post("/stamped", ORDER | forged, data, **LOGIN)
    assert answer.outcome == (422, "schema_mismatch")
    assert (shared.sink.only.target, shared.sink.only.body) == ("/refused", data)
    assert kept(shared.sink) == [
        ATTRIBUTES
        | {"id": "kept", "type": "order.new", "datacontenttype": "application/json"}
        | {"team": "a", "authtype": "user", "authid": "shop"}
        | {"refusalreason": "schema_mismatch", "refusaldetail": answer.detail}
    ]
    assert "ann@" not in answer.detail
    (told,) = shared.story_of("kept")["requests"]
    assert (told["answer"], told["cause"]) == ("refused", "The refused sink has kept the event.")
    counters = ("gateway_refused_events_kept_total", "gateway_events_total")
    assert [shared.metric(name, source="default/stamped") for name in counters] == [1, 0]


def test_a_webhook_is_kept_only_if_its_signature_is_right(shared):
    assert shared.post("/github", from_github(b"{}", secret="wrong"), b"{}").status == 401
    assert shared.post("/github", from_github(b"{}"), b"{}").status == 422
    assert (shared.sink.only.target, shared.sink.only.body) == ("/refused", b"{}")


def test_the_detail_is_short_ascii_that_leaves_the_event_in_binary_mode(shared):
    body = envelope(refusalReason="none")
    assert shared.post("/wordy", STRUCTURED, body, **LOGIN).outcome == (403, "not_allowed")
    headers = shared.sink.only.headers
    assert (headers["ce-refusalreason"], len(headers["ce-refusaldetail"])) == ("not_allowed", 512)
    assert r"'type': 'gr\u00f6\u00dfe 100\u0025 " in headers["ce-refusaldetail"]


def test_a_refused_batch_is_kept_whole_with_a_reason_for_each_event(shared):
    answer = shared.post("/plain", *batch(GOOD, FORBIDDEN, BAD_DATA, GOOD), **LOGIN)
    assert (answer.status, answer.problem["index"], shared.sink.at("/sink")) == (403, 1, [])
    reasons = [each["refusalreason"] for each in kept(shared.sink)]
    assert reasons == ["batch_refused", "not_allowed", "schema_mismatch", "batch_refused"]


@pytest.mark.parametrize(
    ("path", "message", "login", "status"),
    [
        ("/plain", (BINARY, b""), "shop:wrong", 401),
        ("/plain", (BINARY | {"ce-time": "now"}, b""), "shop:p", 400),
        ("/plain", batch(FORBIDDEN, {"id": ""}), "shop:p", 400),
        ("/plain", (ORDER, b" " * (2**20 + 1)), "shop:p", 413),
        ("/open", (ORDER, b"{}"), None, 422),
    ],
    ids=["wrong password", "invalid", "invalid in a batch", "too large to check", "open source"],
)
def test_what_is_unauthenticated_invalid_or_too_large_is_not_kept(shared, path, message, login, status):
    assert (shared.post(path, *message, login=login).status, shared.sink.received) == (status, [])


def test_kept_events_spend_the_quota(shared):
    sent = [batch(FORBIDDEN, GOOD), batch(FORBIDDEN, GOOD), (BINARY, b""), (BINARY, b"")]
    assert [shared.post("/quota", *each, **LOGIN).status for each in sent] == [403, 429, 403, 429]
    assert len(kept(shared.sink)) == 3


def test_every_event_of_a_kept_batch_spends_the_rate_limit(shared):
    assert shared.post("/rate", *batch(*[FORBIDDEN] * 100), **LOGIN).status == 403
    answer = shared.post("/rate", **LOGIN)
    assert (answer.outcome, len(kept(shared.sink))) == ((429, "rate_limited"), 100)
    assert int(answer.headers["retry-after"]) > 1


def test_a_refused_sink_that_fails_gives_503_costs_no_quota_and_is_shown(shared):
    def problems():
        return [each["message"] for each in shared.status()["problems"] if each["name"] == "default/failing"]

    shared.sink.answer = lambda received: 400 if received.id == "1" else 202
    answer = shared.post("/failing", *batch(FORBIDDEN, GOOD), **LOGIN)
    assert (answer.outcome, "index" in answer.problem) == ((503, "refused_sink_failed"), False)
    assert "allow[0]" in answer.detail
    assert problems() == [f"The last try at its refused sink failed: {shared.sink.url[7:]} answered 400."]
    assert (
        shared.metric("gateway_refusals_total", source="default/failing", reason="refused_sink_failed") == 1
    )
    eventually(lambda: "refused_sink_failed" in [each["reason"] for each in shared.logged("request refused")])

    assert (shared.post("/failing", **LOGIN).status, problems()) == (403, [])


def test_accepted_events_do_not_wait_for_a_slow_refused_sink(serve, sink, shared):
    gateway = serve([strict("s", shared.sink.url, refusedSink={"uri": sink.url}), keys(password="p")])
    sink.gate.clear()
    with gateway.connect() as wire:
        wire.send(request("/s", **LOGIN))
        sink.wait_for(1)
        assert gateway.post("/s", ORDER, b'{"sku": 1}', **LOGIN).status == 202
        sink.gate.set()
        assert wire.answer().status == 403


def test_a_refused_sink_with_no_address_stops_only_what_it_would_keep(shared):
    assert shared.post("/absent", **LOGIN).outcome == (503, "refused_sink_failed")
    assert shared.post("/absent", ORDER, b'{"sku": 1}', **LOGIN).status == 202


def test_a_repeat_is_kept_once_and_is_no_duplicate_when_the_rule_is_fixed(serve, sink):
    def resources(**spec):
        return [strict("s", sink.url, deduplication={}, **spec), keys(password="p")]

    gateway = serve(resources())
    first, longer = batch(GOOD, BAD_DATA), batch(GOOD, BAD_DATA, FORBIDDEN)
    assert [gateway.post("/s", *each, **LOGIN).status for each in (first, first, longer)] == [422] * 3
    reasons = [each["refusalreason"] for each in kept(sink)]
    assert reasons == ["batch_refused", "schema_mismatch", "not_allowed"]

    gateway.reload(resources(schemas=SCHEMAS[1:]))
    assert gateway.post("/s", *first, **LOGIN).status == 202
    assert [each.id for each in sink.at("/sink")] == ["0", "1"]


def test_an_edge_pod_keeps_events_in_a_broker_pod_as_a_relay(started, tmp_path, sink):
    port, closed = free_port(), broker("refused", config={"cloudevents-gateway/direct-access": "false"})
    resources = [
        strict("s", sink.url, stampIdentity=True, refusedSink={"ref": reference_to(closed[0])}),
        *closed,
        trigger("t", "refused", f"{sink.url}/refused"),
        keys(password="p"),
    ]
    plan = resolved(resources, broker_url=f"http://127.0.0.1:{port}").plan
    edge = started(start_pod(tmp_path, edge_part(plan), tmp_path / "edge"))
    brokers = started(start_pod(tmp_path, broker_part(plan), tmp_path / "data", internal_port=port))
    edge.wait_until_ready()
    brokers.wait_until_ready()

    assert edge.post("/s", *batch(FORBIDDEN, GOOD, GOOD), **LOGIN).status == 403
    sink.wait_for(3)
    assert sorted((each["id"], each["authid"], each["refusalreason"]) for each in kept(sink)) == [
        ("0", "shop", "not_allowed"),
        ("1", "shop", "batch_refused"),
        ("2", "shop", "batch_refused"),
    ]
