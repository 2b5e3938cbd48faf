"""Senders' tokens, from the real API server to a subscriber that checks them as Knative does."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import jwt
import pytest

from tests.rigs.cluster import path_of
from tests.rigs.manifests import reference_to, resource, source
from tests.rigs.release import FEW_KINDS, LOOPBACK_SINKS
from tests.support.cluster import pod, ready_condition, settled
from tests.support.sink import RecordingSink
from tests.support.waiting import eventually

AUDIENCE = "eventing.knative.dev/broker/shop/default"
VALUES = LOOPBACK_SINKS | {
    "oidc": {"enabled": True, "tokenSeconds": 600},
    "addressTemplate": "https://events.example.com/{name}",
    # These are slow to install, and have no part in this.
    "admissionPolicy": {"enabled": False},
    "rbac": {"aggregateAddressables": False},
    **FEW_KINDS,
}


def account_of(name):
    return f"{name}-oidc-sources.triggermesh.io-cloudeventssource"


def token_in(received):
    return received.headers.get("authorization", "").removeprefix("Bearer ")


@pytest.fixture(scope="module")
def team(cluster, release):
    """An edge pod, and a subscriber that takes only tokens for AUDIENCE, by the API server's own keys."""
    release.install(VALUES)
    issuer = cluster.call("GET", "/.well-known/openid-configuration")["issuer"]
    (key,) = jwt.PyJWKSet.from_dict(cluster.call("GET", "/openid/v1/jwks")).keys

    def claims_of(received):
        return jwt.decode(token_in(received), key, [key.algorithm_name], audience=AUDIENCE, issuer=issuer)

    def check(received):
        try:
            return claims_of(received) and 202
        except jwt.InvalidTokenError:
            return 401

    def add(name, audience=AUDIENCE):
        (manifest,) = source(name, {"uri": f"{sink.url}/{name}", "audience": audience})
        cluster.apply(release.namespace, manifest)
        return manifest

    def lead(*flags):
        """Replace the controller."""
        controllers.close()
        team.controller = controllers.enter_context(pod(release, "controller", *flags))
        eventually(lambda: team.controller.logged("leading"))

    with RecordingSink() as sink, ExitStack() as controllers, pod(release, "edge", ready=False) as edge:
        sink.answer = check
        team = SimpleNamespace(sink=sink, edge=edge, issuer=issuer, claims_of=claims_of, add=add, lead=lead)
        lead()
        edge.wait_until_ready()
        yield team


def delivered(team, name):
    eventually(lambda: team.edge.post(f"/{name}").status == 202)
    return team.sink.at(f"/{name}")[-1]


def test_each_source_sends_under_an_account_that_it_owns(cluster, release, team):
    here = release.namespace
    for name in ("orders", "returns"):
        manifest = team.add(name)
        status = settled(cluster, here, manifest)
        assert (status["auth"], status["sinkAudience"]) == (
            {"serviceAccountName": account_of(name)},
            AUDIENCE,
        )
        claims = team.claims_of(delivered(team, name))
        assert claims["sub"] == f"system:serviceaccount:{here}:{account_of(name)}"
        assert claims["exp"] - claims["iat"] == 600
        account = cluster.call("GET", f"/api/v1/namespaces/{here}/serviceaccounts/{account_of(name)}")
        (owner,) = account["metadata"]["ownerReferences"]
        assert owner["uid"] == cluster.call("GET", path_of(here, manifest))["metadata"]["uid"]


def test_no_token_is_given_for_the_api_servers_audience(cluster, release, team):
    settled(cluster, release.namespace, team.add("greedy", team.issuer), "AudienceNotAllowed")
    eventually(lambda: team.edge.post("/greedy").status == 503)
    assert team.sink.at("/greedy") == []


def test_a_forged_owner_and_a_bound_role_gain_a_team_nothing(cluster, release, team):
    here = release.namespace
    cluster.apply(here, *source("forger", team.sink.url))
    uid = cluster.call("GET", path_of(here, source("forger", "")[0]))["metadata"]["uid"]
    owner = reference_to(source("forger", "")[0]) | {"uid": uid, "controller": True}
    accounts = [resource("v1", "ServiceAccount", name) for name in ("admin", account_of("forger"))]
    for account in accounts:
        account["metadata"]["ownerReferences"] = [owner]
    binding = resource(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        "forger",
        roleRef={"kind": "ClusterRole", "name": "cluster-admin"},
        subjects=[{"kind": "ServiceAccount", "name": each["metadata"]["name"]} for each in accounts],
    )
    cluster.apply(here, *accounts, binding)
    settled(cluster, here, team.add("forger"))
    eventually(lambda: team.edge.post("/forger") and team.sink.at("/forger"))
    received = team.sink.at("/forger")[-1]
    assert team.claims_of(received)["sub"].endswith(f":{account_of('forger')}")
    with cluster.client(token_in(received)) as thief:
        assert thief.get(f"/api/v1/namespaces/{here}/secrets").status_code == 401


def test_a_source_that_is_made_again_waits_for_an_account_of_its_own(cluster, release, team):
    here = release.namespace
    manifest = team.add("again")
    first = team.claims_of(delivered(team, "again"))
    cluster.call("DELETE", path_of(here, manifest))
    team.add("again")
    assert "auth" not in settled(cluster, here, manifest, "ServiceAccountTaken")
    eventually(lambda: team.edge.post("/again").status == 503)
    # No garbage collector runs here.
    cluster.call("DELETE", f"/api/v1/namespaces/{here}/serviceaccounts/{account_of('again')}")
    second = team.claims_of(delivered(team, "again"))
    assert second["kubernetes.io"]["serviceaccount"]["uid"] != first["kubernetes.io"]["serviceaccount"]["uid"]


def test_a_quota_on_accounts_stops_only_the_sender_that_needs_a_new_one(cluster, release, team, request):
    here = release.namespace
    settled(cluster, here, team.add("early"))
    none = {"count/serviceaccounts": "0"}
    quota = resource("v1", "ResourceQuota", "accounts", spec={"hard": none})
    cluster.apply(here, quota)
    request.addfinalizer(lambda: cluster.call("DELETE", path_of(here, quota)))
    cluster.set_status(here, quota, {"hard": none, "used": none})
    probe = f"/api/v1/namespaces/{here}/serviceaccounts?dryRun=All"
    eventually(lambda: cluster.http.post(probe, json={"metadata": {"name": "probe"}}).status_code == 403)
    status = settled(cluster, here, team.add("late"), "ServiceAccountNotCreated")
    assert "exceeded quota" in ready_condition(status)["message"]
    assert settled(cluster, here, team.add("early", "changed"))["sinkAudience"] == "changed"


def test_a_new_leader_reuses_the_tokens_in_the_plan(cluster, release, team):
    here = release.namespace
    team.add("kept")
    before = token_in(delivered(team, "kept"))
    team.lead()
    settled(cluster, here, team.add("after"))
    delivered(team, "after")
    assert token_in(delivered(team, "kept")) == before


def test_events_flow_across_a_renewal_and_no_token_is_shown(cluster, release, team):
    here = release.namespace
    team.add("steady")
    subject = team.claims_of(delivered(team, "steady"))["sub"]
    team.lead("--oidc-renew-after=2s")

    def has_been_renewed():
        assert team.edge.post("/steady").status == 202
        return len({token_in(each) for each in team.sink.at("/steady")}) > 1

    eventually(has_been_renewed)
    assert {team.claims_of(each)["sub"] for each in team.sink.at("/steady")} == {subject}
    assert 0.3 < team.edge.metric("gateway_token_life_left_ratio") < 1

    objects = (f"/api/v1/namespaces/{here}/events", path_of(here, source("", "")[0]))
    shown = json.dumps([team.edge.status(), *(cluster.call("GET", path) for path in objects)])
    shown += "".join(log.read_text() for log in cluster.folder.glob(f"{here}-*.log"))
    assert '"leading"' in shown
    signatures = {token_in(each).rpartition(".")[2] for each in team.sink.received} - {""}
    assert [each for each in signatures if each in shown] == []
