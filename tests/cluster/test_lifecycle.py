"""Installing, upgrading and uninstalling, and taking over from TriggerMesh."""

import pytest
import yaml

from tests.rigs.cluster import CRDS, path_of
from tests.rigs.manifests import loose_crd, source
from tests.rigs.release import Release
from tests.support import needs
from tests.support.cluster import pod, remove_all_crds, settled
from tests.support.helm import EVERYTHING
from tests.support.triggermesh import commands_under
from tests.support.waiting import eventually
from tests.support.wire import BINARY


def test_the_whole_chart_installs_restricted_upgrades_and_leaves_only_its_crds(cluster, release, sink):
    here = release.namespace
    cluster.install_crds(
        loose_crd("monitoring.coreos.com", "ServiceMonitor", "servicemonitors"),
        loose_crd("monitoring.coreos.com", "PrometheusRule", "prometheusrules"),
        loose_crd("gateway.networking.k8s.io", "HTTPRoute", "httproutes"),
    )
    assert "PodSecurity" in cluster.shell(
        f"kubectl create deployment plain --image=x -n {here} --dry-run=server"
    )
    printed = release.install({})
    assert "Warning" not in printed
    assert "edge.sharedStateSecret" in printed
    assert "WebhookSource is served. The cluster had no CRD" in printed

    (manifest,) = source("s", sink.url)
    cluster.apply(here, manifest)
    with pod(release, "controller"), pod(release, "edge") as edge:
        settled(cluster, here, manifest)
        eventually(lambda: edge.post().status == 503)
        assert "denied network" in edge.logged("request refused")[-1]["cause"]

        # `helm test` needs a kubelet. Its pod must at least be admitted, and its source be Ready.
        assert "Warning" not in cluster.shell(f"helm get hooks gateway -n {here} | kubectl create -f -")
        status = settled(cluster, here, source("gateway-test", "")[0])
        assert status["address"]["url"] == f"http://gateway-internal.{here}.svc.cluster.local/helm-test"
        eventually(lambda: edge.post("/helm-test").status == 503 and edge.metric("gateway_sources") == 2)
        assert edge.post_inside("/helm-test").status == 401

        # The default is two edge pods that share no state.
        (deduplicating,) = source("once", sink.url, path="/once", deduplication={})
        cluster.apply(here, deduplicating)
        settled(cluster, here, deduplicating, "NeedsSharedState")

    secret = f"/api/v1/namespaces/{here}/secrets/gateway-plan"
    plan = cluster.call("GET", secret)["data"]
    printed = release.install(EVERYTHING)
    assert "Warning" not in printed
    assert "WebhookSource is served. Its CRD is this release's" in printed
    assert cluster.call("GET", secret)["data"] == plan

    cluster.shell(f"helm uninstall gateway -n {here}")
    kinds = "deployments,secrets,services,roles,leases,clusterroles,validatingadmissionpolicies"
    selector = "app.kubernetes.io/instance=gateway,app.kubernetes.io/component!=test"
    left = cluster.shell(f"kubectl get {kinds} -n {here} -l '{selector}' -o name").split()
    assert [name for name in left if not name.startswith(("clusterrole", "validating")) or here in name] == []
    assert cluster.call("GET", path_of(here, manifest))["spec"] == manifest["spec"]


@pytest.mark.parametrize("state", ["does not exist", "is being deleted"])
def test_an_install_that_watches_a_missing_namespace_fails_before_it_creates_anything(cluster, state):
    release, missing = Release(cluster, cluster.new_namespace()), "absent"
    if state == "is being deleted":
        # No controller empties a namespace here, so it stays in that state.
        cluster.call("DELETE", f"/api/v1/namespaces/{(missing := cluster.new_namespace())}")
    with pytest.raises(RuntimeError, match=f"The namespace {missing} {state}, but watch.namespaces needs it"):
        release.install({"watch": {"namespaces": [missing]}})
    # Helm's own record of a release is a Secret too.
    assert cluster.call("GET", f"/api/v1/namespaces/{release.namespace}/secrets")["items"] == []


@pytest.mark.parametrize("installed_with", ["kubectl apply", "kubectl create"])
def test_the_guides_commands_take_over_from_triggermesh_and_go_back(cluster, sink, tmp_path, installed_with):
    original = needs.shared("data/triggermesh-crd/cloudeventssource.yaml")
    take_over, go_back = commands_under("Take over CloudEventsSources")
    team, release = cluster.new_namespace(), Release(cluster, cluster.new_namespace())
    (tmp_path / "chart").symlink_to(needs.ROOT / "chart")

    def follow(commands):
        commands = commands.replace("-n events", f"-n {release.namespace}").replace(
            "-n triggermesh", f"-n {team}"
        )
        cluster.shell(commands, cwd=tmp_path)

    def stored():
        found = cluster.call("GET", path_of(team, manifest))
        return found["metadata"]["uid"], found["metadata"]["generation"], found["spec"]

    remove_all_crds(cluster)
    cluster.shell(
        f"{installed_with} -f {original}; kubectl wait --for=condition=Established -f {original};"
        f"kubectl create deployment triggermesh-controller --image=x -n {team}"
    )
    overrides = {"public": True, "env": [{"name": "A", "value": "b"}], "resources": {"limits": {"cpu": 1}}}
    manifest, secret = source("old", sink.url, {"u": "p"}, path="/in", adapterOverrides=overrides)
    cluster.apply(team, manifest, secret)
    theirs = [
        {"type": "Ready", "status": "True", "severity": "Error"},
        {"type": "Deployed", "status": "True"},
    ]
    cluster.set_status(team, manifest, {"conditions": theirs, "address": {"url": "http://old.test"}})
    before, crd_path = stored(), f"{CRDS}/{yaml.safe_load(original.read_text())['metadata']['name']}"
    schema = cluster.call("GET", crd_path)["spec"]

    follow(take_over.replace("helm install", "helm install --set 'edge.denySinkNetworks={192.0.2.0/24}'"))
    assert cluster.call("GET", crd_path)["spec"] != schema
    with pod(release, "controller"), pod(release, "edge") as edge:
        host = f"cloudeventssource-old.{team}.example.com"
        assert settled(cluster, team, manifest)["address"]["url"] == f"https://{host}/in"
        eventually(lambda: edge.post("/in", BINARY | {"host": host}, login="u:p").status == 202)
    assert stored() == before

    follow(go_back)
    assert (stored(), cluster.call("GET", crd_path)["spec"]) == (before, schema)
