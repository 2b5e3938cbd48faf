"""Who may say, at a broker's address, who produced an event."""

import pytest
from msgspec import structs

from gateway.plan.partition import broker_part, edge_part
from tests.rigs.manifests import broker, reference_to, source, trigger
from tests.rigs.programs import free_port
from tests.support.plans import resolved
from tests.support.pod import start_pod
from tests.support.wire import BATCH, BINARY, STRUCTURED, Wire, batch_of, envelope

FORGED = BINARY | {"ce-authid": "admin", "ce-authtype": "user"}
CLOSED = {"cloudevents-gateway/direct-access": "false"}
SHARED_FLAGS = ("--trusted-relay", "127.0.0.2/32", "--trusted-proxy", "127.0.0.3/32")


def shared_resources(sink_url):
    return [
        *broker("open"),
        *broker("closed", config=CLOSED),
        *(trigger(name, name, sink_url) for name in ("open", "closed")),
        *source("s", {"ref": reference_to(broker("closed")[0])}, {"shop": "p"}, stampIdentity=True),
    ]


def post(gateway, client, *args):
    with Wire(gateway.internal_port, client=client) as wire:
        return wire.post(*args)


def identities(sink, count=1):
    sink.wait_for(count)
    return [(each.headers.get("ce-authtype"), each.headers.get("ce-authid")) for each in sink.received]


@pytest.mark.parametrize(
    ("client", "headers", "body"),
    [
        ("127.0.0.1", FORGED, b""),
        ("127.0.0.1", STRUCTURED, envelope(authId="admin")),
        ("127.0.0.1", BATCH, b"[" + envelope(authid="admin") + b"]"),
        ("127.0.0.3", FORGED | {"x-forwarded-for": "127.0.0.2"}, b""),
    ],
)
def test_anyone_may_send_to_a_broker_but_not_under_a_name(shared, client, headers, body):
    assert post(shared, client, "/default/open", headers, body).status == 202
    assert identities(shared.sink) == [("unauthenticated", None)]


def test_an_event_that_claims_nothing_is_not_changed(shared):
    assert shared.post_inside("/default/open").status == 202
    assert identities(shared.sink) == [(None, None)]


@pytest.mark.parametrize("name", ["open", "closed"])
def test_a_trusted_relays_stamp_counts(shared, name):
    assert post(shared, "127.0.0.2", f"/default/{name}", FORGED).status == 202
    assert identities(shared.sink) == [("user", "admin")]


@pytest.mark.parametrize(
    ("claimed", "stored"), [("admin", ("user", "admin")), ("root", ("unauthenticated", None))]
)
def test_a_reply_keeps_only_the_identity_of_the_event_that_it_answers(shared, claimed, stored):
    reply = 200, FORGED | {"ce-id": "reply", "ce-authid": claimed}, b"data"
    shared.sink.answer = lambda received: 202 if received.id == "reply" else reply
    assert post(shared, "127.0.0.2", "/default/open", FORGED).status == 202
    assert identities(shared.sink, 2) == [("user", "admin"), stored]


def test_a_closed_broker_takes_events_only_through_a_source(shared):
    assert shared.post_inside("/default/closed").outcome == (403, "not_allowed")
    assert shared.post(login="shop:p").status == 202
    assert identities(shared.sink) == [("user", "shop")]


@pytest.mark.parametrize("proof", ["", "00" * 32, "é"])
def test_a_wrong_proof_is_refused_so_that_no_stamp_is_lost(shared, proof):
    answer = shared.post_inside("/default/open", FORGED | {"gateway-relay": proof})
    assert answer.outcome == (503, "credential_unavailable")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("cloudevents-gateway/direct-access", "no", "direct-access must be true or false"),
        ("cloudevent-gateway/direct-access", "false", "Did you mean cloudevents-gateway/direct-access?"),
    ],
)
def test_a_slip_in_the_annotation_leaves_the_broker_closed(key, value, message):
    resolution = resolved(broker("b", config={key: value}))
    assert message in resolution.statuses[0].problems[0].message
    assert not resolution.plan.can_serve


def test_an_edge_pod_proves_itself_to_a_broker_pod_and_to_no_other_sink(started, tmp_path, sink):
    port = free_port()
    resources = [*shared_resources(sink.url), *source("other", f"{sink.url}/other", path="/other")]
    plan = resolved(resources, broker_url=f"http://127.0.0.1:{port}").plan
    edge = started(start_pod(tmp_path, edge_part(plan), tmp_path / "edge"))
    brokers = started(start_pod(tmp_path, broker_part(plan), tmp_path / "data", internal_port=port))
    edge.wait_until_ready()
    brokers.wait_until_ready()

    assert edge.post(login="shop:p").status == 202
    assert edge.post("/", BATCH, batch_of("a", "b"), login="shop:p").status == 202
    assert identities(sink, 3) == [("user", "shop")] * 3
    assert (edge.post("/other").status, brokers.post_inside("/default/closed").status) == (202, 403)
    seen = str([each.headers for each in sink.received]) + str(edge.status()) + edge.log.read_text()
    assert broker_part(plan).password_key.hex() not in seen
    assert broker_part(plan).password_key != plan.password_key


def test_a_plan_that_was_stored_with_no_key_keeps_its_edges_stamps(started, tmp_path, sink):
    plan = structs.replace(broker_part(resolved(shared_resources(sink.url)).plan), password_key=b"")
    pod = started(start_pod(tmp_path, plan, tmp_path / "data"))
    pod.wait_until_ready()
    assert pod.post_inside("/default/open", FORGED).status == 202
    assert identities(sink) == [("user", "admin")]
