"""Taking a namespace of TriggerMesh's over with the guide's commands, and giving it back.

A WebhookSource feeds a RedisBroker. One Trigger delivers from there to a CloudEventsTarget, and another to a
MemoryBroker, whose own Trigger delivers to a URL. The tests share one takeover, and the last one undoes it.
"""

import base64
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import redis
import yaml

from tests.rigs.cluster import CRDS, path_of
from tests.rigs.manifests import broker, loose_crd, reference_to, resource, source
from tests.rigs.programs import free_port
from tests.rigs.release import LOOPBACK_SINKS, ROOT
from tests.rigs.stores import redis_server
from tests.support import needs
from tests.support.cluster import pod, settled
from tests.support.sink import RecordingSink
from tests.support.triggermesh import (
    WEBHOOK_CRD,
    add_their_entry,
    add_their_webhook_source,
    commands_under,
    core_broker,
    core_crd,
    core_trigger,
    from_secret,
    redis_broker,
)
from tests.support.waiting import eventually
from tests.support.wire import BINARY

# The policy and the roles are slow to install, and have no part in this.
VALUES = LOOPBACK_SINKS | {
    "broker": {"denySinkNetworks": []},
    "admissionPolicy": {"enabled": False},
    "rbac": {"aggregateAddressables": False},
}
GROUPS = ("default.to-partner", "default.to-audit")
PENDING, UNREAD = ["pending-1", "pending-2"], ["unread-1", "unread-2"]


def add_their_objects(cluster, here, sink, redis_port):
    """Install TriggerMesh's CRDs, and return its objects by name, once they are stored with its statuses."""
    target_crd = yaml.safe_load(needs.shared("data/triggermesh-crd/cloudeventstarget.yaml").read_text())
    for crd in (target_crd, *map(core_crd, ("RedisBroker", "MemoryBroker", "Trigger"))):
        cluster.call("POST", CRDS, crd)
    orders = redis_broker(
        "orders", f"127.0.0.1:{redis_port}", connection={"password": from_secret("s", "redis")}
    )
    audit = core_broker("MemoryBroker", "audit")
    hook = add_their_webhook_source(cluster, here, {"ref": reference_to(orders)}, "http://their-adapter.test")
    login = {
        "basicAuth": {"username": "shop", "password": {"valueFromSecret": {"name": "s", "key": "partner"}}}
    }
    spec = {"endpoint": sink.url, "path": "/partner", "credentials": login}
    partner = resource("targets.triggermesh.io/v1alpha1", "CloudEventsTarget", "partner", spec=spec)
    by_group = {"group": "eventing.triggermesh.io", "kind": "MemoryBroker", "name": "audit"}
    triggers = [
        core_trigger("to-partner", orders, {"ref": reference_to(partner)}),
        core_trigger("to-audit", orders, {"ref": by_group}),
        core_trigger("log", audit, f"{sink.url}/log"),
    ]
    secret = resource("v1", "Secret", "s", stringData={"redis": "s3cret", "partner": "p"})
    cluster.apply(here, secret, orders, audit, partner, *triggers)
    for each in (orders, audit, partner):
        ready = [{"type": "Ready", "status": "True"}]
        cluster.set_status(here, each, {"conditions": ready, "address": {"url": "http://theirs.test"}})
    return {each["metadata"]["name"]: each for each in (hook, orders, audit, partner, *triggers)}


def add_what_core_made(cluster, here):
    """Add the Deployments of core's controller and brokers, and the brokers' Services."""
    for name in ("triggermesh-core-controller", "orders-rb-broker", "audit-mb-broker"):
        labels = {"app.kubernetes.io/instance": name}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "x"}]}}
        spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
        cluster.apply(here, resource("apps/v1", "Deployment", name, spec=spec))
        if name.endswith("broker"):
            ports = [{"name": "httpce", "port": 80, "targetPort": 8080}]
            service = resource("v1", "Service", name, spec={"selector": labels, "ports": ports})
            service["metadata"]["labels"] = {
                "app.kubernetes.io/managed-by": "triggermesh-core",
                "app.kubernetes.io/component": "broker-service",
            }
            cluster.apply(here, service)


def fill_their_stream(client, stream):
    """Leave a finished entry, entries that two of core's pods had in hand, and unread ones."""
    for group in GROUPS:
        client.xgroup_create(stream, group, "$", mkstream=True)
    finished, *_ = (add_their_entry(client, stream, name) for name in ("finished", *PENDING, *UNREAD))
    for group in GROUPS:
        client.xreadgroup(group, "orders-rb-broker-6d5f-aaaaa", {stream: ">"}, count=2)
        client.xreadgroup(group, "orders-rb-broker-6d5f-bbbbb", {stream: ">"}, count=1)
        client.xack(stream, group, finished)


@pytest.fixture(scope="module")
def moved(cluster, release, tmp_path_factory):
    needs.program("redis-server")
    here, folder, redis_port = release.namespace, tmp_path_factory.mktemp("takeover"), free_port()
    (folder / "chart").symlink_to(ROOT / "chart")

    def follow(commands):
        for namespace in ("shop", "triggermesh"):
            commands = commands.replace(f"-n {namespace}", f"-n {here}")
        return cluster.shell(
            commands.replace("-n events", f"-n {here} --disable-openapi-validation"), cwd=folder
        )

    def stored():
        return [cluster.call("GET", path_of(here, each)) for each in theirs.values()]

    with ExitStack() as stack:
        sink = stack.enter_context(RecordingSink())
        stack.enter_context(redis_server(folder, redis_port, "--requirepass", "s3cret"))
        client = redis.Redis(port=redis_port, password="s3cret")
        theirs = add_their_objects(cluster, here, sink, redis_port)
        add_what_core_made(cluster, here)
        fill_their_stream(client, f"{here}.orders")
        their_crds, their_objects = cluster.call("GET", CRDS)["items"], stored()

        # The flags that take CloudEventsSources over take no other kind.
        assert "Its CRD is someone else's" in release.install(VALUES, "--take-ownership", "--force-conflicts")
        assert stored() == their_objects
        assert [each for each in cluster.call("GET", CRDS)["items"] if each in their_crds] == their_crds

        take_over, redirect = commands_under("Take the brokers over")
        follow(take_over)
        follow(commands_under("Take over WebhookSources")[0])
        brokers = stack.enter_context(pod(release, "broker", ready=False))
        # There is no cluster DNS, so the broker pods' Service is given the address that its pod has here.
        broker_url = f"--broker-url=http://127.0.0.1:{brokers.internal_port}"
        controller_pod = stack.enter_context(ExitStack())
        controller = controller_pod.enter_context(pod(release, "controller", broker_url))
        edge = stack.enter_context(pod(release, "edge"))
        follow(redirect)

        def post(kind, login):
            return edge.post("/", BINARY | {"host": f"{kind}-theirs.{here}.example.com"}, login=login).status

        yield SimpleNamespace(
            here=here,
            sink=sink,
            client=client,
            theirs=theirs,
            their_crds=their_crds,
            their_objects=their_objects,
            brokers=brokers,
            controller=controller,
            controller_pod=controller_pod,
            follow=follow,
            stored=stored,
            post=post,
        )


def spec_of(cluster, here, kind, name):
    return cluster.call("GET", path_of(here, resource(*kind.split(), name)))["spec"]


def is_drained(client, stream):
    last = client.xinfo_stream(stream)["last-generated-id"]
    return all(
        (each["pending"], each["last-delivered-id"]) == (0, last) for each in client.xinfo_groups(stream)
    )


def cloudevents_source_takes(cluster, moved, password):
    """Shows that the other kind of source goes on, here with one of the same name."""
    cluster.apply(moved.here, *source("theirs", f"{moved.sink.url}/other", {"u": password}))
    eventually(lambda: moved.post("cloudeventssource", f"u:{password}") == 202)


def test_every_unfinished_entry_and_every_new_event_is_delivered(moved):
    old_address = {"host": f"orders-rb-broker.{moved.here}.svc.cluster.local", "ce-id": "old-address"}
    eventually(lambda: moved.brokers.post_inside("/", BINARY | old_address).status == 200)
    eventually(lambda: moved.post("webhooksource", "u:p") == 204)
    assert moved.post("webhooksource", "u:wrong") == 401

    def delivered_to(path):
        return {"hook" if each.headers["ce-type"] == "test.hook" else each.id for each in moved.sink.at(path)}

    expected = {"hook", "old-address", *PENDING, *UNREAD}
    eventually(lambda: delivered_to("/partner") >= expected and delivered_to("/log") >= expected)
    assert "finished" not in moved.sink.ids
    logins = {each.headers["authorization"] for each in moved.sink.at("/partner")}
    assert logins == {f"Basic {base64.b64encode(b'shop:p').decode()}"}


def test_only_the_broker_with_a_stream_is_stopped_and_each_service_leads_to_the_gateway(cluster, moved):
    for name, replicas in (("orders-rb-broker", 0), ("audit-mb-broker", 1)):
        assert spec_of(cluster, moved.here, "apps/v1 Deployment", name)["replicas"] == replicas
        assert spec_of(cluster, moved.here, "v1 Service", name)["externalName"].startswith("gateway-broker.")


def test_the_original_crds_stay_and_their_columns_are_filled(cluster, moved):
    here, url = moved.here, f"http://127.0.0.1:{moved.brokers.internal_port}"
    for each in moved.theirs.values():
        settled(cluster, here, each)
    listing = (
        f"kubectl get redisbrokers,memorybrokers,triggers.eventing.triggermesh.io -n {here} --no-headers"
    )
    rows = {
        row[0].partition("/")[2]: row[1:]
        for row in map(str.split, cluster.shell(listing).splitlines())
        if row
    }
    assert rows["orders"][::2] == [f"{url}/{here}/redisbroker/orders", "True"]
    assert rows["audit"][::2] == [f"{url}/{here}/memorybroker/audit", "True"]
    assert rows["log"][:2] + rows["log"][3:] == [
        "audit",
        f"{moved.sink.url}/log",
        "True",
        "SubscriptionReady",
    ]
    of_core = [each for each in moved.their_crds if each["spec"]["group"] == "eventing.triggermesh.io"]
    assert [each for each in cluster.call("GET", CRDS)["items"] if each in of_core] == of_core


def test_webhook_sources_close_while_their_crd_is_triggermeshs_again(cluster, moved):
    def set_schema(crd):
        cluster.call("PATCH", WEBHOOK_CRD, {"spec": crd["spec"]}, "application/merge-patch+json")

    # Someone applies TriggerMesh's manifests again, whose schema would drop a source's credentials.
    ours = cluster.call("GET", WEBHOOK_CRD)
    set_schema(next(each for each in moved.their_crds if each["metadata"]["uid"] == ours["metadata"]["uid"]))
    eventually(lambda: moved.post("webhooksource", "u:p") == 503)
    eventually(
        lambda: any(
            "Take it over" in line["problem"] for line in moved.controller.logged("cannot read a kind")
        )
    )
    cloudevents_source_takes(cluster, moved, "beside-their-crd")
    set_schema(ours)
    eventually(lambda: moved.post("webhooksource", "u:p") == 204)


def test_the_way_back_leaves_every_object_crd_and_group_for_triggermesh(cluster, release, moved):
    here, client, stream = moved.here, moved.client, f"{moved.here}.orders"
    give_back, start_core = commands_under("Give the brokers back")
    # The guide has the operator wait for the gauge. That may be a second old, so Redis is asked too.
    eventually(
        lambda: moved.brokers.metric("gateway_trigger_backlog_events") == 0 and is_drained(client, stream)
    )
    cluster.install_crds(loose_crd("eventing.knative.dev", "Broker", "brokers"))
    cluster.apply(here, *broker("knatives"))
    moved.follow(give_back)

    # Until its pod is replaced, the controller still asks for kinds that it may no longer read.
    moved.follow(commands_under("Take over WebhookSources")[1])
    eventually(
        lambda: any("forbidden" in line["problem"] for line in moved.controller.logged("watch failed"))
    )
    cloudevents_source_takes(cluster, moved, "beside-a-forbidden-kind")
    # The three kinds close together, and Knative's brokers in their namespace go on.
    eventually(lambda: moved.brokers.post_inside(f"/{here}/memorybroker/audit").status == 503)
    eventually(lambda: moved.brokers.post_inside(f"/{here}/knatives").status == 202)
    moved.controller_pod.close()
    moved.controller_pod.enter_context(pod(release, "controller"))
    eventually(lambda: not moved.brokers.status()["triggers"])
    moved.follow(start_core)

    # What core's broker finds: nothing pending, and in each group only what it writes from now on.
    entry = add_their_entry(client, stream, "theirs-again")
    for group in GROUPS:
        assert client.xpending(stream, group)["pending"] == 0
        ((_, unread),) = client.xreadgroup(group, "orders-rb-broker-6d5f-ccccc", {stream: ">"})
        assert [entry_id for entry_id, _ in unread] == [entry]

    def essence(objects):
        return {each["metadata"]["uid"]: each.get("spec") for each in objects}

    assert essence(moved.stored()) == essence(moved.their_objects)
    assert essence(cluster.call("GET", CRDS)["items"]).items() >= essence(moved.their_crds).items()

    # Core's controller writes its own address, and the gateway's sources follow it.
    cluster.set_status(here, moved.theirs["orders"], {"address": {"url": f"{moved.sink.url}/core"}})
    cluster.apply(here, *source("theirs", {"ref": reference_to(moved.theirs["orders"])}, {"u": "back"}))
    eventually(lambda: moved.post("cloudeventssource", "u:back") == 202 and moved.sink.at("/core"))

    # Helm's marks are still on the CRDs, and must not make them look like ours.
    assert "Its CRD is someone else's" in release.install(VALUES, "--dry-run=server", "--take-ownership")
