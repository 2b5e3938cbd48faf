"""Turning autoscaling on for an edge that is already running."""

import json
import re

import pytest

from tests.rigs.release import FEW_KINDS, Release
from tests.support import needs
from tests.support.helm import rendered

# Only what is in the release's namespace, which installs faster.
SMALL = {
    "crds": {"install": False},
    "admissionPolicy": {"enabled": False},
    "rbac": {"aggregateAddressables": False},
}
AUTOSCALED = SMALL | {"autoscaling": {"enabled": True, "minReplicas": 3}}


def edge_in(namespace):
    return f"/apis/apps/v1/namespaces/{namespace}/deployments/gateway-edge"


@pytest.mark.parametrize("mode", ["--server-side=true", "--server-side=false"])
def test_no_upgrade_takes_pods_from_an_autoscaled_edge(cluster, mode):
    release = Release(cluster, cluster.new_namespace())
    edge = edge_in(release.namespace)

    def replicas_after(values):
        release.install(FEW_KINDS | values, mode)
        return cluster.call("GET", edge)["spec"]["replicas"]

    assert replicas_after(SMALL) == 2
    assert replicas_after(AUTOSCALED) == 3
    # The autoscaler has had no reason to write the count yet.
    assert replicas_after(AUTOSCALED) == 3
    scale = f"{edge}/scale?fieldManager=kube-controller-manager"
    cluster.call("PATCH", scale, {"spec": {"replicas": 7}}, "application/merge-patch+json")
    assert replicas_after(AUTOSCALED) == 7


@pytest.mark.parametrize("mode", ["--server-side=true", "--server-side=false"])
def test_the_guides_step_keeps_the_pods_where_manifests_are_rendered_without_a_cluster(cluster, mode):
    here, guide = cluster.new_namespace(), (needs.ROOT / "docs" / "kubernetes.md").read_text()
    step = re.search(r"```sh\n(.*?)```", guide.partition("## Autoscaling")[2], re.DOTALL)[1]

    def sync(values):
        edge = rendered(values, namespace=here)["Deployment", "gateway-edge"]
        cluster.shell(f"kubectl apply {mode} --validate=false -f -", input=json.dumps(edge))

    sync(SMALL)
    cluster.shell(step.replace("-n events", f"-n {here}"))
    sync(AUTOSCALED)
    assert cluster.call("GET", edge_in(here))["spec"]["replicas"] == 2
