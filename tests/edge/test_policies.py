"""What a producer may send, and what is done to its events."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from gateway.control.resolver.kinds.table import parse
from gateway.control.resources.faults import InvalidManifest
from gateway.edge.limits.deduplication import Deduplicator
from gateway.errors import Refusal
from gateway.events.event import Event
from gateway.events.filters.schemas import compile_schema
from tests.rigs.manifests import broker, reference_to, source, trigger
from tests.support.producers import guarded, user
from tests.support.waiting import eventually
from tests.support.wire import ATTRIBUTES, BATCH, BINARY, STRUCTURED, batch_of, envelope, request

JSON = BINARY | {"ce-type": "order.requested", "content-type": "application/json"}
ORDER = {
    "type": "object",
    "required": ["orderId"],
    "properties": {
        "lines": {"items": {"$ref": "#/$defs/line"}},
        "code": {"pattern": "^(a+)+$"},
        "tips": {"additionalProperties": {"type": "integer"}},
    },
    "$defs": {"line": {"properties": {"count": {"minimum": 1}}}},
}


@pytest.fixture
def shop(serve, sink):
    rules = [{"prefix": {"type": "order."}}, {"cesql": "source = '/lab'"}]
    return serve(guarded(sink.url, {"basicAuths": [user("shop", allow=rules), user("shop"), user("free")]}))


def test_an_event_outside_allow_gets_a_403_that_names_the_rule(shop, sink):
    refused = shop.post("/", JSON | {"ce-source": "/posing"}, login="shop:p")
    assert refused.outcome == (403, "not_allowed")
    assert "allow[1]" in refused.detail
    assert "source = '/lab'" in refused.detail
    assert sink.received == []
    assert [shop.post("/", JSON, login="shop:p").status, shop.post(login="free:p").status] == [202, 202]


def test_an_event_outside_allow_refuses_its_whole_batch(shop, sink):
    batch = json.dumps([ATTRIBUTES | {"type": "order.x"}, ATTRIBUTES]).encode()
    refused = shop.post("/", BATCH, batch, login="shop:p")
    assert (refused.status, refused.problem["index"], sink.received) == (403, 1, [])


def test_the_identity_is_stamped_over_whatever_the_producer_claims(serve, sink):
    resources = guarded(sink.url, {"basicAuths": [user("shop")]}, stampIdentity=True, path="/in")
    gateway = serve(resources + source("open", sink.url, stampIdentity=True))
    claimed = {"authtype": "system", "authId": "admin", "authclaims": "{}"}
    for path, login in (("/in", "shop:p"), ("/", None)):
        gateway.post(path, BINARY | {f"ce-{name}": value for name, value in claimed.items()}, login=login)
        gateway.post(path, STRUCTURED, envelope(**claimed, subject="Köln"), login=login)
    seen = [
        json.loads(each.body) if each.body else {n[3:]: v for n, v in each.headers.items()}
        for each in sink.received
    ]
    stamps = [
        {name: value for name, value in each.items() if name.lower().startswith("auth")} for each in seen
    ]
    assert stamps == [{"authtype": "user", "authid": "shop"}] * 2 + [{"authtype": "unauthenticated"}] * 2


def test_only_the_same_producer_source_id_and_content_is_a_repeat(serve, sink):
    gateway = serve(
        guarded(sink.url, {"basicAuths": [user("a"), user("b")]}, deduplication={"window": "PT10M"})
    )
    sent = [
        ("a", BINARY, b"1"),
        ("b", BINARY, b"1"),
        ("a", BINARY, b"2"),
        ("a", BINARY | {"ce-id": "other"}, b"1"),
        ("a", BINARY | {"ce-source": "/other"}, b"1"),
        ("a", BINARY | {"ce-subject": "other"}, b"1"),
    ]
    again = [(name, dict(reversed(headers.items())), body) for name, headers, body in sent]
    assert {
        gateway.post("/", headers, body, login=f"{name}:p").status for name, headers, body in sent + again
    } == {202}
    assert (len(sink.received), gateway.metric("gateway_repeats_total")) == (6, 6)


def test_of_two_concurrent_copies_one_arrives_even_though_the_first_attempt_fails(serve, sink):
    gateway, answers = serve(source("s", sink.url, deduplication={})), [500, 202]
    sink.answer = lambda _: answers.pop(0)
    sink.gate.clear()
    with gateway.connect() as first, gateway.connect() as second:
        for count, wire in enumerate((first, second), 1):
            wire.send(request())
            sink.wait_for(count)
        sink.gate.set()
        assert sorted(wire.answer().status for wire in (first, second)) == [202, 502]
    assert (gateway.post().status, len(sink.received)) == (202, 2)


def test_a_retried_batch_sends_only_what_the_sink_has_not_taken(serve, sink):
    gateway, failing = serve(source("s", sink.url, deduplication={})), ["b", "d"]
    sink.answer = lambda received: (failing.pop(0) and 500) if failing[:1] == [received.id] else 202
    answers = [gateway.post("/", BATCH, batch_of(*"abcde")) for _ in range(4)]
    assert [answer.problem["index"] for answer in answers[:2]] == [1, 3]
    assert ("index 3" in answers[1].detail, answers[2].status, answers[3].status) == (True, 202, 202)
    assert "".join(sink.ids) == "abbcdde"


@pytest.fixture
def replicas(serve, sink, redis_port):
    resources = source("s", sink.url, deduplication={})
    both = [serve(resources, "--shared-state", f"redis://127.0.0.1:{redis_port}") for _ in range(2)]
    eventually(lambda: not any(replica.metric("gateway_shared_state_down") for replica in both))
    return both


def test_replicas_deduplicate_together(replicas, sink):
    assert ([replica.post().status for replica in replicas], len(sink.received)) == ([202, 202], 1)


def test_replicas_forward_while_redis_does_not_respond(replicas, sink, redis_port):
    redis.Redis(port=redis_port).client_pause(5000)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda replica: replica.post().status, replicas)) == [202, 202]
    assert len(sink.received) == 2


async def test_a_repeat_is_forgotten_after_its_window_or_when_the_table_is_full():
    now = 0
    deduplicator = Deduplicator(None, lambda: now)
    await deduplicator.remember([b"brief"], 10)
    await deduplicator.remember([b"long"], 100)
    now = 11
    assert await deduplicator.find([b"brief", b"long"]) == {b"long"}
    await deduplicator.remember([b"%d" % number for number in range(100_000)], 100)
    assert await deduplicator.find([b"long", b"0"]) == {b"0"}


def test_data_is_checked_against_its_types_schema_and_forwarded_as_it_came(serve, sink):
    gateway = serve(source("s", sink.url, schemas=[{"type": "order.requested", "schema": ORDER}]))
    good = b' {"orderId": 9007199254740993, "p": 1.10}\n'
    assert [gateway.post("/", JSON, good).status, gateway.post(body=b"another type").status] == [202, 202]
    for headers, body, status, words in (
        (JSON, b"{}", 422, "at '/': it lacks 'orderId'"),
        (
            JSON,
            b'{"orderId": 1, "lines": [{}, {"count": -77}]}',
            422,
            "at '/lines/1/count': it fails 'minimum'",
        ),
        (JSON, b'{"orderId": 1, "code": "' + b"a" * 100_000 + b'!"}', 422, "at '/code'"),
        (JSON, b'{"orderId": 20207-19}', 422, "must be JSON"),
        (JSON, b"", 422, "must be JSON"),
        (JSON, b"[" * 100_000, 422, "nests too deeply"),
        (JSON | {"content-type": "text/plain"}, good, 422, "application/json"),
        (JSON | {"ce-type": "order%2Erequested"}, b"{}", 422, "orderId"),
        (STRUCTURED, envelope(type="order.requested", data=[]), 422, "it fails 'type'"),
        (BATCH, b"[%s,%s]" % (envelope(), envelope(type="order.requested", data={})), 422, "index 1"),
        (JSON, b'{"orderId": 1, "lines": [{"count": -77, "count": 1}]}', 422, "one name twice"),
        (JSON, b'{"orderId": 1, "tips": {"a-77@example.com": "x"}}', 422, "at '/tips/*'"),
        (JSON, b" " * 2_000_000 + good, 413, "at most"),
    ):
        answer = gateway.post("/", headers, body)
        assert (answer.status, words in answer.detail, "-77" in answer.detail) == (status, True, False), (
            answer.detail
        )
    assert [each.body for each in sink.received] == [good, b"another type"]


@pytest.mark.parametrize(
    ("schema", "item", "words"),
    [
        ({"uniqueItems": True}, b"[]", "103563 bytes at most"),
        ({"items": {"multipleOf": 0.01}}, b"1e308", "64527 bytes at most"),
        ({"anyOf": [{"items": {"type": "string"}}, {"type": "null"}]}, b"0", "to be told where"),
    ],
)
def test_costly_checks_are_not_run_on_large_data(schema, item, words):
    with pytest.raises(Refusal, match=words):
        compile_schema(json.dumps(schema)).check(Event(ATTRIBUTES, b"[%s]" % b",".join([item] * 60_000)))


def test_an_event_is_no_repeat_after_its_batch_was_refused_at_any_depth(serve, sink):
    """Near Python's recursion limit, an event can pass inspection and fail on its way to the store."""
    store = broker("b", "Memory")
    resources = source("s", {"ref": reference_to(store[0])}, deduplication={}, stampIdentity=True)
    gateway = serve([*resources, *store, trigger("t", "b", sink.url)])
    ids = [str(depth) for depth in range(940, 1000)]
    for each in ids:
        deep = envelope(f',"data":{"[" * int(each)}{"]" * int(each)}', id="deep")
        gateway.post("/", BATCH, b"[%s,%s]" % (envelope(id=each), deep))
        assert gateway.post("/", STRUCTURED, envelope(id=each)).status == 202
    eventually(lambda: set(ids) <= set(sink.ids))


@pytest.mark.parametrize("key", ["deduplication", "schemas"])
def test_a_blank_setting_is_an_error_rather_than_off(key):
    with pytest.raises(InvalidManifest, match=f"{key} is empty"):
        parse(source("s", "http://a.test", **{key: None})[0])


DOUBLING = {f"a{n}": {"allOf": [{"$ref": f"#/$defs/a{n + 1}"}] * 2} for n in range(20)} | {"a20": {}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"$ref": "SINK/schema.json"}, "nothing is fetched"),
        ({"$ref": "file:///etc/passwd"}, "nothing is fetched"),
        ({"$schema": "SINK/meta.json"}, "not a valid JSON Schema"),
        ({"type": "objcet"}, "not a valid JSON Schema"),
        ({"pattern": "^(?=a)(a+)\\1$"}, "cannot look around"),
        ({"pattern": "(a{1000}){1000}"}, "repeat very often"),
        ({"items": {"$ref": "#"}}, "refers to itself"),
        ({"$ref": "#/$defs/a0", "$defs": DOUBLING}, "simplify it"),
    ],
)
def test_a_schema_that_is_remote_or_could_be_costly_is_refused(sink, schema, message):
    schema = json.loads(json.dumps(schema).replace("SINK", sink.url))
    sink.verify_request = lambda *_: sink.received.append("a connection")
    with pytest.raises(InvalidManifest, match=message):
        parse(source("s", sink.url, schemas=[{"type": "t", "schema": schema}])[0])
    assert sink.received == []


@pytest.mark.parametrize(
    ("credentials", "message"),
    [
        ({"basicAuths": [user("u", allow=None)]}, "allow is empty"),
        ({"basicAuths": [user("u", allow=[])]}, "at least one entry"),
        ({"basicAuths": [user("u", alow=[])]}, "did you mean 'allow'"),
        ({"basicAuths": [user("u", quota="lots")]}, "100000/day"),
        (
            {"basicAuths": [user("u", quota="1/day"), user("u", quota="2/day")]},
            "two different values of quota",
        ),
        ({"jwts": [{"name": "n", "issuer": "http://id.test", "audience": "a"}]}, "needs an https URL"),
        ({"jwts": [{"name": "n", "issuer": "https://id.test"}]}, "audience is required"),
        (
            {"jwts": [{"name": "n", "issuer": "https://id.test", "audience": "a", "claims": None}]},
            "empty claims",
        ),
    ],
)
def test_a_slip_in_a_producers_record_is_an_error(credentials, message):
    with pytest.raises(InvalidManifest, match=message):
        parse(source("s", "http://a.test", credentials=credentials)[0])
