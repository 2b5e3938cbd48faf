"""An upgrade from an earlier version's chart and code, while producers keep sending."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.rigs.manifests import reference_to, source
from tests.rigs.release import LOOPBACK_SINKS
from tests.support.cluster import pod, settled
from tests.support.earlier import export_earlier_version
from tests.support.service import Service
from tests.support.traffic import steady_traffic
from tests.support.triggermesh import add_their_webhook_source, crd_and_source
from tests.support.waiting import eventually

PRODUCERS = 3


@pytest.fixture
def start(started):
    """Starts a pod, waits until it is ready, and makes sure that it runs its release's code."""

    def start_pod(release, component):
        running = started(pod(release, component))
        assert Path(running.logged("imported")[0]["package"]).samefile(release.root / "gateway")
        return running

    return start_pod


def stop_with_requests_in_flight(edge, sink, traffic):
    sink.gate.clear()
    eventually(lambda: len(sink.at("/orders")) - len(traffic.statuses) == PRODUCERS)
    edge.process.terminate()
    eventually(lambda: edge.logged("draining"))
    sink.gate.set()
    assert edge.process.wait(60) == 0


def test_an_upgrade_beside_triggermesh_drops_no_request_and_takes_nothing(
    cluster, release, tmp_path, sink, started, start
):
    here, earlier = release.namespace, replace(release, root=export_earlier_version(tmp_path / "earlier"))
    orders = source("orders", f"{sink.url}/orders", {"shop": "steady"}, path="/orders")
    rotating, password = source("rotating", sink.url, {"u": "first"}, path="/rotating")

    def publishes_to(edges, name):
        """Adds a source, and waits until these pods serve it, which shows that they read the new Plan."""
        cluster.apply(here, *source(name, sink.url, {"u": "p"}, path=f"/{name}"))
        eventually(lambda: all(edge.post(f"/{name}", login="u:p").status == 202 for edge in edges))

    theirs = add_their_webhook_source(cluster, here, sink.url, address=f"{sink.url}/their-adapter")
    before = crd_and_source(cluster, here, theirs)
    (to_theirs,) = source("to-theirs", {"ref": reference_to(theirs)}, path="/to-theirs")
    as_sinks = {"sinkRules": [{"apiGroups": ["sources.triggermesh.io"], "resources": ["webhooksources"]}]}

    earlier.install(LOOPBACK_SINKS | {"broker": {"enabled": True}, "rbac": as_sinks})
    cluster.apply(here, *orders, rotating, password, to_theirs)
    old_controller, old_edges = start(earlier, "controller"), [start(earlier, "edge") for _ in range(2)]
    publishes_to(old_edges, "before")
    service = started(Service(*(edge.port for edge in old_edges)))

    with steady_traffic(service.port, "/orders", PRODUCERS, pause=0.05, login="shop:steady") as traffic:
        # The earlier chart's defaults are kept, so each value that is new since then is absent.
        assert "WebhookSource is not served" in release.install({}, "--reuse-values")

        # The edge starts to roll first, so a new pod reads the old controller's Plan.
        new_edge = start(release, "edge")
        service.endpoints = (new_edge.port, old_edges[1].port)
        stop_with_requests_in_flight(old_edges[0], sink, traffic)
        eventually(lambda: new_edge.metric("gateway_requests_total", source=f"{here}/orders", status="202"))
        publishes_to([new_edge, old_edges[1]], "from-the-old-controller")

        # Then the controller rolls, so an old pod reads the new controller's Plan.
        new_controller = start(release, "controller")
        old_controller.process.terminate()
        assert old_controller.process.wait(60) == 0
        eventually(lambda: new_controller.metric("gateway_controller_leader") == 1)
        publishes_to([new_edge, old_edges[1]], "from-the-new-controller")
        traffic.flows()

        service.endpoints = (new_edge.port,)
        stop_with_requests_in_flight(old_edges[1], sink, traffic)
        assert new_edge.post("/rotating", login="u:first").status == 202
        cluster.apply(here, password | {"stringData": {"user0": "second"}})
        eventually(lambda: new_edge.post("/rotating", login="u:second").status == 202)
        assert new_edge.post("/rotating", login="u:first").status == 401
        traffic.flows()

    assert not traffic.failures
    assert sorted(each.id for each in sink.at("/orders")) == sorted(traffic.accepted)
    settled(cluster, here, orders[0])
    assert (new_edge.post("/to-theirs").status, len(sink.at("/their-adapter"))) == (202, 1)
    assert crd_and_source(cluster, here, theirs) == before
