"""What `kubectl` shows of the stores, as real pods report on them."""

import pytest
import redis

from tests.rigs.cluster import path_of
from tests.rigs.manifests import broker, loose_crd, reference_to, source, trigger
from tests.rigs.programs import free_port
from tests.rigs.release import FEW_KINDS, LOOPBACK_SINKS
from tests.rigs.stores import redis_server
from tests.support import needs
from tests.support.cluster import pod, ready_condition, settled
from tests.support.conditions import condition_of
from tests.support.waiting import eventually
from tests.support.wire import BINARY

LEASE = "gateway-broker-plan-stores"


def install(release, replicas):
    values = {
        "broker": {"enabled": True, "replicas": replicas, "denySinkNetworks": []},
        "crds": {"eventing": False},
        "admissionPolicy": {"enabled": False},
    }
    release.install(FEW_KINDS | LOOPBACK_SINKS | values)


@pytest.fixture(scope="module")
def here(cluster, release):
    # The chart's own CRDs would take the API server most of a test's time.
    cluster.install_crds(
        *(loose_crd("eventing.knative.dev", kind, f"{kind.lower()}s") for kind in ("Broker", "Trigger"))
    )
    install(release, replicas=1)
    return release.namespace


def lease_path(namespace, name=LEASE):
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"


def cause_in(status):
    assert condition_of(status, "StoreReady")["status"] == "False"
    return ready_condition(status)["message"]


def test_an_outage_shows_with_its_cause_and_stops_nothing_else(
    cluster, release, here, sink, started, tmp_path
):
    needs.program("redis-server")
    port, unwritable = free_port(), tmp_path / "volume"
    unwritable.touch()
    on_redis = broker("r", "Redis", {"redis.address": f"127.0.0.1:{port}", "redis.password": "hunter2"})
    (embedded,), reader = broker("e"), trigger("t", "r", sink.url)
    (front,) = source("front", {"ref": reference_to(on_redis[0])})
    everything = [*on_redis, embedded, reader, front]
    cluster.apply(here, *everything)
    internal = free_port()
    started(pod(release, "controller", f"--broker-url=http://127.0.0.1:{internal}"))
    address = settled(cluster, here, on_redis[0], "StoreNotReported")["address"]
    others = [settled(cluster, here, each) for each in (reader, front)]

    # The controller replaces a Lease that is deleted.
    cluster.call("DELETE", lease_path(here))
    brokers = started(pod(release, "broker", f"--data-dir={unwritable}/data", f"--internal-port={internal}"))
    brokers.internal_port = internal
    edge = started(pod(release, "edge"))
    assert str(unwritable) in cause_in(settled(cluster, here, embedded, "StoreUnavailable"))
    down = settled(cluster, here, on_redis[0], "StoreUnavailable")
    assert (f"127.0.0.1:{port}" in cause_in(down), down["address"]) == (True, address)
    assert "StoreUnavailable" in cluster.shell(f"kubectl describe broker r -n {here}")
    assert [settled(cluster, here, each) for each in (reader, front)] == others

    started(redis_server(tmp_path / "redis", port, "--requirepass", "another"))
    eventually(lambda: "invalid username-password" in str(brokers.status()["problems"]))
    for name in ("e", "r"):
        assert brokers.post_inside(f"/{here}/{name}").outcome == (503, "store_unavailable")

    unwritable.unlink()
    with redis.Redis(port=port, password="another") as client:
        client.config_set("requirepass", "hunter2")
    for each in (embedded, on_redis[0]):
        assert condition_of(settled(cluster, here, each), "StoreReady")["status"] == "True"
    assert edge.post().status == 202
    eventually(lambda: sink.received)
    for each in everything:
        cluster.call("DELETE", path_of(here, each))


def test_a_broker_pod_may_write_its_report_but_no_status_and_no_secret(cluster, release, here):
    def status_of_a_patch(component, path):
        with cluster.client(release.token(component)) as client:
            headers = {"content-type": "application/merge-patch+json"}
            return client.patch(path, content="{}", headers=headers).status_code

    forbidden = [
        f"{path_of(here, broker('e')[0])}/status",
        f"/api/v1/namespaces/{here}/secrets/gateway-broker-plan",
        lease_path(here, "gateway-plan"),
    ]
    assert [status_of_a_patch("broker", path) for path in forbidden] == [403] * 3
    assert [status_of_a_patch(each, lease_path(here)) for each in ("broker", "edge")] == [200, 403]


def test_an_embedded_broker_waits_out_two_replicas_with_its_events(
    cluster, release, here, sink, redis_port, tmp_path
):
    (embedded,), on_redis = (
        broker("kept"),
        broker("shared", "Redis", {"redis.address": f"127.0.0.1:{redis_port}"}),
    )
    cluster.apply(here, embedded, *on_redis, trigger("later", "kept", f"http://127.0.0.1:{free_port()}"))
    with pod(release, "controller"), pod(release, "broker") as alone:
        eventually(lambda: alone.post_inside(f"/{here}/kept", BINARY | {"ce-id": "kept"}).status == 202)
        settled(cluster, here, embedded)

    install(release, replicas=2)
    (tmp_path / "no-volume").touch()
    # The new pod starts before the new controller, and so gets a Plan that still has the embedded store.
    with (
        pod(release, "broker", f"--data-dir={tmp_path}/no-volume/data") as one_of_two,
        pod(release, "controller"),
    ):
        message = ready_condition(settled(cluster, here, embedded, "NeedsOneReplica"))["message"]
        assert "broker.replicas to 1" in message
        settled(cluster, here, on_redis[0])
        assert [one_of_two.post_inside(f"/{here}/{name}").status for name in ("kept", "shared")] == [503, 202]

    install(release, replicas=1)
    cluster.apply(here, trigger("later", "kept", sink.url))
    with pod(release, "broker"), pod(release, "controller"):
        eventually(lambda: sink.ids == ["kept"])
        settled(cluster, here, embedded)
