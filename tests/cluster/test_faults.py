"""The control plane fails, and events keep flowing."""

import base64
import gzip
import json
from contextlib import ExitStack

import pytest

from tests.rigs.manifests import source
from tests.rigs.release import FEW_KINDS, LOOPBACK_SINKS
from tests.support.cluster import pod, settled
from tests.support.traffic import steady_traffic
from tests.support.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def _installed(release):
    release.install(FEW_KINDS | LOOPBACK_SINKS | {"controller": {"extraArgs": ["--lease-duration=6s"]}})


def test_a_pod_is_not_ready_without_a_plan_and_keeps_its_last_rather_than_misread_a_newer(
    cluster, release, sink
):
    here = release.namespace
    path = f"/api/v1/namespaces/{here}/secrets/gateway-plan"

    def publish(data):
        cluster.call("PATCH", path, {"data": {"plan.json.gz": data}}, "application/merge-patch+json")

    publish(None)
    cluster.apply(here, *source("kept", sink.url, path="/kept"))
    with pod(release, "edge", ready=False) as edge:
        eventually(lambda: edge.logged("no Plan yet"))
        assert (edge.admin("/readyz").status, edge.admin("/healthz").status, edge.post("/kept").status) == (
            503,
            200,
            503,
        )
        with pod(release, "controller"):
            eventually(lambda: edge.post("/kept").status == 202)

        stored = json.loads(
            gzip.decompress(base64.b64decode(cluster.call("GET", path)["data"]["plan.json.gz"]))
        )
        guarded = [each | {"a_new_guard": True} for each in stored["plan"]["sources"]]
        for count, newer in enumerate(
            [{"format": 999, "plan": {}}, stored | {"plan": stored["plan"] | {"sources": guarded}}], 1
        ):
            publish(base64.b64encode(gzip.compress(json.dumps(newer).encode())).decode())
            eventually(lambda count=count: len(edge.logged("keeping the last Plan")) >= count)
            assert (edge.post("/kept").status, edge.metric("gateway_plan_stale")) == (202, 1)


def test_killing_the_leader_and_then_the_api_server_drops_no_request(cluster, release, sink):
    here = release.namespace
    manifest, secret = source("busy", sink.url, {"steady": "p", "changing": "1"}, path="/busy")
    cluster.apply(here, manifest, secret)

    def change_password(password):
        cluster.apply(here, secret | {"stringData": {"user0": "p", "user1": password}})
        eventually(lambda: edge.post("/busy", login=f"changing:{password}").status == 202)

    with ExitStack() as stack:
        controllers = [stack.enter_context(pod(release, "controller")) for _ in range(2)]
        edge = stack.enter_context(pod(release, "edge"))
        settled(cluster, here, manifest)
        change_password("2")
        with steady_traffic(edge.port, "/busy", pause=0.02, login="steady:p") as traffic:
            (leader,) = eventually(
                lambda: [each for each in controllers if each.metric("gateway_controller_leader")]
            )
            (standby,) = (each for each in controllers if each is not leader)
            leader.process.kill()
            change_password("3")
            assert standby.logged("leading")

            cluster.api_server.kill()
            try:
                eventually(
                    lambda: (
                        edge.metric("gateway_plan_stale") == standby.metric("gateway_controller_behind") == 1
                    )
                )
                assert edge.admin("/readyz").status == 200
                traffic.flows(100)
            finally:
                cluster.start_api_server()
            change_password("4")
            eventually(lambda: edge.metric("gateway_plan_stale") == 0)
        assert not traffic.failures
        assert traffic.accepted <= set(sink.ids)

        standby.process.terminate()
        assert standby.process.wait(30) == 0
        lease = cluster.call("GET", f"/apis/coordination.k8s.io/v1/namespaces/{here}/leases/gateway-plan")
        assert "holderIdentity" not in lease["spec"]


def test_a_controller_that_cannot_read_the_plan_neither_leads_nor_publishes(cluster, release):
    with pod(release, "controller", "--plan-secret=default/forbidden", ready=False) as controller:
        eventually(
            lambda: controller.metric("gateway_controller_behind") == 1 and controller.logged("watch failed")
        )
        assert "forbidden" in controller.logged("watch failed")[0]["problem"]
        assert (controller.admin("/readyz").status, controller.logged("leading")) == (503, [])
