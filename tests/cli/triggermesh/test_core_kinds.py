"""RedisBroker, MemoryBroker and TriggerMesh's Trigger in files, through the real process."""

import base64
import time

import pytest
import redis

from tests.rigs.manifests import broker, resource, trigger, write
from tests.support.process import run
from tests.support.triggermesh import add_their_entry, core_broker, core_trigger, from_secret, redis_broker
from tests.support.waiting import eventually
from tests.support.wire import BINARY

THEIR_FILE = """
apiVersion: v1
kind: Secret
metadata:
  name: tickets-login
data:
  password: {password}
---
apiVersion: sources.triggermesh.io/v1alpha1
kind: WebhookSource
metadata:
  name: tickets
spec:
  eventType: helpdesk.ticket.opened
  eventSource: helpdesk
  basicAuthUsername: helpdesk
  basicAuthPassword:
    valueFromSecret:
      name: tickets-login
      key: password
  sink:
    ref:
      apiVersion: eventing.triggermesh.io/v1alpha1
      kind: MemoryBroker
      name: support
---
apiVersion: eventing.triggermesh.io/v1alpha1
kind: MemoryBroker
metadata:
  name: support
---
apiVersion: eventing.triggermesh.io/v1alpha1
kind: Trigger
metadata:
  name: tickets-to-pager
spec:
  broker:
    group: eventing.triggermesh.io
    kind: MemoryBroker
    name: support
  filters:
  - any:
    - prefix:
        type: helpdesk.ticket.
  target:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: pager
  delivery:
    retry: 2
    deadLetterSink:
      ref:
        apiVersion: v1
        kind: Service
        name: failures
"""


def event(event_id):
    return BINARY | {"ce-id": event_id}


def test_a_webhook_a_memory_broker_and_a_trigger_run_from_one_unchanged_file(serve, sink, tmp_path):
    (file := tmp_path / "support.yaml").write_text(
        THEIR_FILE.format(password=base64.b64encode(b"p").decode())
    )
    sink.answer = lambda received: 503 if (received.target, received.body) == ("/pager", b"bad") else 200
    gateway = serve(file, *(f"--resolve=Service/{name}={sink.url}/{name}" for name in ("pager", "failures")))
    for body in (b"good", b"bad"):
        assert gateway.post("/", {"content-type": "text/plain"}, body, login="helpdesk:p").status == 204
    sink.wait_for(5)
    assert sorted((each.target, each.body) for each in sink.received) == [
        ("/failures", b"bad"),
        *[("/pager", b"bad")] * 3,
        ("/pager", b"good"),
    ]


def test_a_stream_is_taken_over_and_trimmed_only_once_it_is_delivered(serve, sink, redis_port):
    admin, ids = redis.Redis(port=redis_port), [f"e{index:03}" for index in range(300)]
    admin.execute_command("ACL", "SETUSER", "shop", "on", ">s3cret", "+@stream", "+client|id", "~orders*")
    admin.xgroup_create("orders", "default.t", "$", mkstream=True)
    for each in ids:
        add_their_entry(admin, "orders", each)
    admin.xreadgroup("default.t", "b-rb-broker-6d5f-abcde", {"orders": ">"}, count=5)
    login = {"username": from_secret("s", "user"), "password": from_secret("s", "password")}
    written = redis_broker("b", f"127.0.0.1:{redis_port}", stream="orders", streamMaxLen=2, connection=login)
    secret = resource("v1", "Secret", "s", stringData={"user": "shop", "password": "s3cret"})

    sink.gate.clear()
    gateway = serve([written, secret, core_trigger("t", written, sink.url)])
    eventually(lambda: gateway.metric("gateway_trigger_backlog_events") == len(ids))
    assert admin.xlen("orders") == len(ids)
    sink.gate.set()
    eventually(lambda: sorted(set(sink.ids)) == ids)
    # Redis trims whole nodes of 100 entries.
    eventually(lambda: admin.xlen("orders") <= 100)


def test_an_annotation_accepts_a_redis_that_loses_events(serve, redis_port):
    redis.Redis(port=redis_port).config_set("appendonly", "no")
    written = redis_broker("b", f"127.0.0.1:{redis_port}")
    gateway = serve([written])
    assert gateway.post_inside("/default/redisbroker/b").status == 503
    written["metadata"]["annotations"] = {"cloudevents-gateway/redis.accept-data-loss": "true"}
    gateway.reload([written])
    assert gateway.post_inside("/default/redisbroker/b").status == 200


def test_a_redis_in_a_denied_network_is_not_dialled(serve, redis_port):
    gateway = serve([redis_broker("b", f"127.0.0.1:{redis_port}")], "--deny-sink-network=127.0.0.0/8")
    assert gateway.post_inside("/default/redisbroker/b").status == 503
    assert redis.Redis(port=redis_port).keys() == []


EMBEDDED = core_broker("RedisBroker", "b")


def namesakes(url):
    return [
        *broker("b"),
        trigger("t", "b", f"{url}/knative"),
        EMBEDDED,
        core_trigger("t", EMBEDDED, f"{url}/triggermesh"),
    ]


def test_check_tells_the_two_kinds_of_trigger_apart(tmp_path):
    printed = run("check", "-f", write(tmp_path / "a.yaml", namesakes("http://a.test"))).stdout
    assert "\nTrigger default/t: Ready\n  sink     http://a.test/knative\n" in printed
    assert (
        "\nTrigger.eventing.triggermesh.io default/t: Ready\n  sink     http://a.test/triggermesh\n"
        in printed
    )


def test_namesakes_have_their_own_events_metrics_and_parked_events(serve, sink):
    sink.answer = lambda _: 400
    gateway = serve(namesakes(sink.url))
    assert gateway.post_inside("/default/b", event("k")).status == 202
    assert gateway.post_inside("/", event("tm") | {"host": "b-rb-broker.default.svc"}).status == 200
    for name in ("default/t", "triggermesh/default/t"):
        eventually(lambda name=name: gateway.metric("gateway_trigger_parked_events", trigger=name) == 1)
    assert sorted((each.target, each.id) for each in sink.received) == [
        ("/knative", "k"),
        ("/triggermesh", "tm"),
    ]

    assert [each["id"] for each in gateway.parked("drop", "--trigger", "default/t")] == ["k"]
    sink.reset()
    assert [each["id"] for each in gateway.parked("replay", "--trigger", "triggermesh/default/t")] == ["tm"]
    assert (sink.only.target, gateway.parked_events()) == ("/triggermesh", [])


@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_a_new_trigger_gets_the_stored_events_within_its_bounds(request, serve, sink, store):
    written = EMBEDDED
    if store == "redis":
        written = redis_broker("b", f"127.0.0.1:{request.getfixturevalue('redis_port')}")
    running = [written, core_trigger("all", written, f"{sink.url}/all")]
    gateway = serve(running)

    def send(name):
        """Send an event, and return a millisecond after it and before the next."""
        assert gateway.post_inside("/default/redisbroker/b", event(name)).status == 200
        after = int(time.time() * 1000) + 1
        eventually(lambda: time.time() * 1000 > after + 1)
        return str(after)

    bounds = {"byId": {"start": send("early"), "end": send("within")}}
    send("late")
    gateway.reload([*running, core_trigger("some", written, f"{sink.url}/some", bounds=bounds)])
    send("new")
    sink.wait_for(5)
    gateway.terminate()
    assert [each.id for each in sink.at("/some")] == ["within"]
