"""One team's bad resource, or its lost namespace, stops nobody else."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

import pytest

from gateway.edge.auth.passwords import make_hash
from tests.rigs.cluster import path_of
from tests.rigs.manifests import broker, loose_crd, reference_to, resource, source, transform
from tests.rigs.release import FEW_KINDS, LOOPBACK_SINKS
from tests.support.cluster import pod, ready_condition, settled
from tests.support.conditions import deployed
from tests.support.guards import BLANK_GUARDS
from tests.support.producers import guarded, user
from tests.support.traffic import steady_traffic
from tests.support.waiting import eventually

KAFKA = {"bootstrap.servers": "127.0.0.1:1"}


@dataclass
class Teams:
    shop: str
    shop_prod: str
    billing: str
    doomed: str


@pytest.fixture(scope="module")
def teams(cluster, release):
    shop = cluster.new_namespace()
    cluster.apply("", resource("v1", "Namespace", f"{shop}-prod"))
    teams = Teams(shop, f"{shop}-prod", cluster.new_namespace(), cluster.new_namespace())
    values = {
        "watch": {"namespaces": list(vars(teams).values())},
        "addressTemplate": "https://e.test/{namespace}/{name}",
        "broker": {"enabled": True, "standalone": True},
        # So that what the policy would refuse reaches the controller's own checks.
        "admissionPolicy": {"enabled": False},
    }
    release.install(FEW_KINDS | LOOPBACK_SINKS | values)
    return teams


@pytest.fixture(scope="module")
def edge(release, teams):
    with pod(release, "edge", ready=False) as running:
        yield running


@pytest.fixture
def controller(release, teams):
    with pod(release, "controller") as running:
        yield running


def test_a_damaged_hash_shuts_out_one_password(cluster, teams, controller, edge, sink):
    manifest, secret = source("hashed", sink.url, {"unlucky": make_hash(b"p", "argon2") + '"', "other": "p"})
    cluster.apply(teams.shop, secret, manifest)
    assert (
        "no complete"
        in ready_condition(settled(cluster, teams.shop, manifest, "UnusablePassword"))["message"]
    )
    eventually(lambda: edge.post(f"/{teams.shop}/hashed", login="other:p").status == 202)
    assert edge.post(f"/{teams.shop}/hashed", login="unlucky:p").status == 503


def test_every_blank_guard_closes_its_source_after_kubectl_apply(cluster, teams, controller, edge, sink):
    # The API server itself refuses an empty list.
    specs = [spec for place, spec in BLANK_GUARDS.items() if not place.endswith("needs")]
    manifests = [source(f"blank{number}", sink.url, **spec)[0] for number, spec in enumerate(specs)]
    cluster.shell(f"kubectl apply -n {teams.shop} -f -", input="\n".join(map(json.dumps, manifests)))
    for manifest in manifests:
        assert "empty" in ready_condition(settled(cluster, teams.shop, manifest, "InvalidSpec"))["message"]
        path = f"/{teams.shop}/{manifest['metadata']['name']}"
        eventually(lambda path=path: edge.post(path).status == 503)
    assert sink.received == []


def test_with_the_charts_two_replicas_a_quota_or_deduplication_needs_shared_state(
    cluster, teams, controller, edge, sink
):
    counted, keys = guarded(sink.url, {"basicAuths": [user("a", quota="9/day"), user("b")]}, name="counted")
    (once,) = source("once", sink.url, deduplication={})
    cluster.apply(teams.shop, keys, once, counted)
    for manifest in (counted, once):
        status = settled(cluster, teams.shop, manifest, "NeedsSharedState")
        assert "edge.sharedStateSecret" in ready_condition(status)["message"]
    eventually(lambda: edge.post(f"/{teams.shop}/counted", login="b:p").status == 202)
    assert edge.post(f"/{teams.shop}/counted", login="a:p").outcome == (503, "source_not_ready")
    assert edge.post(f"/{teams.shop}/once").outcome == (503, "source_not_ready")


def test_each_broker_class_gets_a_verdict(cluster, teams, controller):
    verdicts = {"MTChannelBasedBroker": None, "memory": None, "Rediss": "UnknownClass"}
    for written, reason in verdicts.items():
        (manifest,) = broker(written.lower(), written)
        cluster.apply(teams.shop, manifest)
        settled(cluster, teams.shop, manifest, reason) if reason else deployed(cluster, teams.shop, manifest)
    eventually(
        lambda: "'Rediss' is not known" in cluster.http.get(f"/api/v1/namespaces/{teams.shop}/events").text
    )


def test_an_event_policy_closes_the_broker_that_it_covers(cluster, teams, controller):
    (manifest,) = broker("guarded")
    cluster.apply(teams.billing, manifest)
    deployed(cluster, teams.billing, manifest)
    crd = loose_crd("eventing.knative.dev", "EventPolicy", "eventpolicies")
    crd["spec"]["versions"][0]["name"] = "v1alpha1"
    cluster.install_crds(crd)
    policy = resource(
        "eventing.knative.dev/v1alpha1", "EventPolicy", "p", spec={"to": [{"ref": reference_to(manifest)}]}
    )
    cluster.call(
        "POST", f"/apis/eventing.knative.dev/v1alpha1/namespaces/{teams.billing}/eventpolicies", policy
    )
    settled(cluster, teams.billing, manifest, "EventPolicyNotEnforced")


def test_a_topic_never_passes_to_another_namespace(cluster, release, teams):
    older, newer = broker("default", "Kafka", KAFKA), broker("prod-default", "Kafka", KAFKA)
    with pod(release, "controller"):
        cluster.apply(teams.shop_prod, *reversed(older))
        deployed(cluster, teams.shop_prod, older[0])
        cluster.apply(teams.shop, *reversed(newer))
        settled(cluster, teams.shop, newer[0], "NameConflict")
        cluster.apply(teams.shop_prod, older[0] | {"spec": older[0]["spec"] | {"typo": 1}})
        settled(cluster, teams.shop_prod, older[0], "InvalidSpec")
        settled(cluster, teams.shop, newer[0], "NameConflict")
    cluster.call("DELETE", path_of(teams.shop_prod, older[0]))
    with pod(release, "controller"):
        eventually(
            lambda: ready_condition(settled(cluster, teams.shop, newer[0], "NameConflict"))[
                "message"
            ].startswith(f"The namespace {teams.shop_prod} came first")
        )


@contextmanager
def changed_role(cluster, namespace, change):
    """Changes the rules of the controller's Role in a namespace, for a while."""
    roles = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles"
    (role,) = cluster.call("GET", roles)["items"]
    path, merge = f"{roles}/{role['metadata']['name']}", "application/merge-patch+json"
    cluster.call("PATCH", path, {"rules": change(role["rules"])}, merge)
    try:
        yield
    finally:
        cluster.call("PATCH", path, {"rules": role["rules"]}, merge)


def test_a_role_without_event_transforms_or_a_bad_expression_stops_only_their_senders(
    cluster, release, teams, edge, sink, started
):
    here, (hub,) = teams.billing, broker("beside-a-transform")
    slim = transform("slim", '$merge([$, {"data": "slim"}])', sink.url)
    (front,) = source("slimmed", {"ref": reference_to(slim)})

    def as_before_the_kind(rules):
        return [rule for rule in rules if rule["resources"] != ["eventtransforms"]]

    with changed_role(cluster, here, as_before_the_kind):
        controller = started(pod(release, "controller"))
        eventually(lambda: controller.logged("cannot read a kind"))
        cluster.apply(here, hub, slim, front)
        deployed(cluster, here, hub)
    assert "address" not in settled(cluster, here, slim)
    assert settled(cluster, here, front)["sinkUri"] == f"eventtransform://{here}/slim?sink={sink.url}"
    eventually(lambda: edge.post(f"/{here}/slimmed").status == 202)
    assert json.loads(sink.received[0].body)["data"] == "slim"

    cluster.apply(here, transform("slim", "{", sink.url))
    settled(cluster, here, slim, "InvalidExpression")
    eventually(lambda: edge.post(f"/{here}/slimmed").status == 503)


def test_a_secret_that_may_be_watched_but_not_fetched_closes_its_namespace(
    cluster, teams, controller, edge, sink
):
    manifest, secret = source("unfetched", sink.url, {"u": "old"})
    path = f"/{teams.shop_prod}/unfetched"
    cluster.apply(teams.shop_prod, secret, manifest)
    eventually(lambda: edge.post(path, login="u:old").status == 202)

    def is_closed_after_a_change():
        # The Secret changes each time, since the API server may take a moment to apply the new Role.
        cluster.apply(teams.shop_prod, secret | {"stringData": {"user0": "new", "nonce": uuid4().hex}})
        return edge.post(path, login="u:old").status == 503

    def without_get(rule):
        return rule | {"verbs": [verb for verb in rule["verbs"] if verb != "get"]}

    with changed_role(cluster, teams.shop_prod, lambda rules: list(map(without_get, rules))):
        eventually(is_closed_after_a_change, 60)
    eventually(lambda: edge.post(path, login="u:new").status == 202)


def delete_namespace(cluster, name, *contents):
    """With no controller-manager here, the test empties and finalises the namespace as that would."""
    deleted = cluster.call("DELETE", f"/api/v1/namespaces/{name}")
    cluster.call("DELETE", f"/apis/rbac.authorization.k8s.io/v1/namespaces/{name}/rolebindings")
    for manifest in contents:
        cluster.call("DELETE", path_of(name, manifest))
    cluster.call("PUT", f"/api/v1/namespaces/{name}/finalize", deleted | {"spec": {"finalizers": []}})


def test_a_lost_namespace_stops_only_its_own_resources_until_it_is_back(
    cluster, teams, controller, edge, sink
):
    manifest, secret = source("s", sink.url, {"u": "old", "steady": "p"})
    service = resource("v1", "Service", "web", spec={"ports": [{"port": 80}]})
    (by_ref,) = source("by-ref", {"ref": reference_to(service)})
    for team in (teams.shop, teams.billing, teams.doomed):
        cluster.apply(team, secret, manifest)
        eventually(lambda team=team: edge.post(f"/{team}/s", login="u:old").status == 202)
    cluster.apply(teams.shop, service, by_ref)
    settled(cluster, teams.shop, by_ref)

    def unreadable():
        samples = controller.samples()
        return {
            s.labels["watched_namespace"]
            for s in samples
            if s.name == "gateway_controller_namespace_unreadable"
        }

    def change_shops_password(old, new):
        cluster.apply(teams.shop, secret | {"stringData": {"user0": new, "user1": "p"}})
        eventually(lambda: edge.post(f"/{teams.shop}/s", login=f"u:{new}").status == 202)
        assert edge.post(f"/{teams.shop}/s", login=f"u:{old}").status == 401

    bindings = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{teams.billing}/rolebindings"
    with steady_traffic(edge.port, f"/{teams.shop}/s", pause=0.1, login="steady:p") as traffic:
        removed = cluster.call("DELETE", bindings)["items"]
        delete_namespace(cluster, teams.doomed, manifest, secret)
        # The watch that is still open tells of this change, but the Secret can no longer be fetched.
        cluster.apply(teams.billing, secret | {"stringData": {"user0": "unseen", "user1": "p"}})
        change_shops_password("old", "new")
        eventually(lambda: edge.post(f"/{teams.billing}/s", login="u:old").status == 503, 120)
        eventually(lambda: unreadable() == {teams.billing, teams.doomed})
        change_shops_password("new", "newer")
        cluster.apply(teams.shop, by_ref | {"spec": by_ref["spec"] | {"path": "/edited"}})
        settled(cluster, teams.shop, by_ref)

        for binding in removed:
            cluster.call("POST", bindings, binding | {"metadata": {"name": binding["metadata"]["name"]}})
        eventually(lambda: edge.post(f"/{teams.billing}/s", login="u:unseen").status == 202)
        eventually(lambda: unreadable() == {teams.doomed})
    assert not traffic.failures
