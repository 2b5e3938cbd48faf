"""Taking TriggerMesh's WebhookSources over, as the guide says, and giving them back."""

import pytest

from tests.rigs.cluster import path_of
from tests.rigs.manifests import source
from tests.rigs.release import LOOPBACK_SINKS, ROOT
from tests.support.cluster import pod, settled
from tests.support.triggermesh import WEBHOOK_CRD, add_their_webhook_source, commands_under, crd_and_source
from tests.support.waiting import eventually
from tests.support.wire import BINARY

# These two are slow to install, and have no part in this.
VALUES = LOOPBACK_SINKS | {"admissionPolicy": {"enabled": False}, "rbac": {"aggregateAddressables": False}}


@pytest.fixture
def follow(cluster, release, tmp_path):
    (tmp_path / "chart").symlink_to(ROOT / "chart")
    here = f"-n {release.namespace} --disable-openapi-validation"
    return lambda commands: cluster.shell(commands.replace("-n events", here), cwd=tmp_path)


def test_webhook_sources_are_served_from_the_takeover_until_their_crd_goes_back(
    cluster, release, sink, follow, started
):
    here = release.namespace
    take_over, give_back = commands_under("Take over WebhookSources")
    theirs = add_their_webhook_source(cluster, here, sink.url, address="http://their-adapter.test")
    their_crd, their_source = before = crd_and_source(cluster, here, theirs)

    def post(kind, login):
        return edge.post("/", BINARY | {"host": f"{kind}-theirs.{here}.example.com"}, login=login).status

    def cloudevents_source_takes(password):
        """Shows that the other kind goes on, here with a source of the same name."""
        cluster.apply(here, *source("theirs", sink.url, {"u": password}))
        eventually(lambda: post("cloudeventssource", f"u:{password}") == 202)

    def set_schema(crd):
        cluster.call("PATCH", WEBHOOK_CRD, {"spec": crd["spec"]}, "application/merge-patch+json")

    def controller_says(words):
        eventually(lambda: any(words in line["problem"] for line in controller.logged("cannot read a kind")))

    # The flags that take CloudEventsSources over do not take this kind too.
    assert "Its CRD is someone else's" in release.install(VALUES, "--take-ownership", "--force-conflicts")
    assert crd_and_source(cluster, here, theirs) == before

    follow(take_over)
    controller, edge = started(pod(release, "controller")), started(pod(release, "edge"))
    assert (
        settled(cluster, here, theirs)["address"]["url"] == f"https://webhooksource-theirs.{here}.example.com"
    )
    eventually(lambda: post("webhooksource", "u:p") == 204)
    assert (post("webhooksource", "u:wrong"), sink.only.headers["ce-type"]) == (401, "test.hook")

    # Someone applies TriggerMesh's manifests again, whose schema would drop a source's credentials.
    our_crd = cluster.call("GET", WEBHOOK_CRD)
    set_schema(their_crd)
    eventually(lambda: post("webhooksource", "u:p") == 503)
    controller_says("Take it over")
    cloudevents_source_takes("beside-their-crd")
    set_schema(our_crd)
    eventually(lambda: post("webhooksource", "u:p") == 204)

    # Until its pod is replaced, the controller still asks for the kind, which it may no longer read.
    follow(give_back)
    eventually(lambda: any("forbidden" in line["problem"] for line in controller.logged("watch failed")))
    cloudevents_source_takes("beside-a-forbidden-kind")
    stored = cluster.call("GET", path_of(here, theirs))
    assert (stored["metadata"]["uid"], stored["spec"]) == (
        their_source["metadata"]["uid"],
        their_source["spec"],
    )
    assert cluster.call("GET", WEBHOOK_CRD)["spec"] == their_crd["spec"]

    # Helm's marks are still on the CRD, and must not make it look like ours.
    assert "Its CRD is someone else's" in release.install(VALUES, "--dry-run=server", "--take-ownership")
