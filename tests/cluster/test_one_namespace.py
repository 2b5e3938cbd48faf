"""The chart with its default scope."""

import base64
import gzip
import json
import os
import re
import time

import pytest
import yaml

from tests.rigs.cluster import path_of
from tests.rigs.manifests import loose_crd, source
from tests.rigs.release import CHART, LOOPBACK_SINKS
from tests.support import needs
from tests.support.cluster import pod, ready_condition, settled
from tests.support.process import run
from tests.support.producers import bearer, from_secret, guarded, user
from tests.support.sink import RecordingSink
from tests.support.triggermesh import WEBHOOK_CRD
from tests.support.waiting import eventually
from tests.support.webhooks import from_github, github_source, keys


@pytest.fixture(scope="module")
def notes(release):
    # One edge pod may keep quotas by itself. Without the policy, a misspelt source reaches the controller.
    edge = LOOPBACK_SINKS["edge"] | {"replicas": 1}
    return release.install({"edge": edge, "admissionPolicy": {"enabled": False}})


@pytest.fixture(scope="module")
def controller(release, notes):
    with pod(release, "controller") as running_pod:
        yield running_pod


@pytest.fixture(scope="module")
def edge(release, controller):
    with pod(release, "edge") as running_pod:
        yield running_pod


@pytest.fixture
def here(release, edge):
    return release.namespace


def addressable(api_version, kind, name):
    manifest = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}
    return manifest, {"ref": {"apiVersion": api_version, "kind": kind, "name": name}}


def stored_plan(cluster, namespace):
    secret = cluster.call("GET", f"/api/v1/namespaces/{namespace}/secrets/gateway-plan")
    return gzip.decompress(base64.b64decode(secret["data"]["plan.json.gz"])).decode()


def test_the_sample_says_what_it_lacks_until_its_broker_has_an_address(cluster, here, edge, sink):
    sample = needs.shared("samples/cloudevents-source.yaml")
    knative = yaml.safe_load(needs.shared("data/knative-crds/broker.yaml").read_text())
    manifest, (broker, _) = (
        next(yaml.safe_load_all(sample.read_text())),
        addressable("eventing.knative.dev/v1", "Broker", "default"),
    )

    def waits_for(words):
        eventually(
            lambda: words in ready_condition(settled(cluster, here, manifest, "SinkNotFound"))["message"]
        )

    cluster.shell(f"kubectl apply -n {here} -f {sample}")
    waits_for("no namespaced kind Broker.eventing.knative.dev")
    cluster.install_crds(knative)
    waits_for(f"Broker {here}/default does not exist")
    cluster.apply(here, broker)
    waits_for("has no address in its status")
    eventually(lambda: edge.post("/mypath", login="user2:pw2").status == 503)

    cluster.set_status(here, broker, {"address": {"url": sink.url}})
    settled(cluster, here, manifest)
    url = f"http://gateway.{here}.svc.cluster.local/mypath"
    assert cluster.shell(f"kubectl get cloudeventssource sample -n {here}").split()[6:10] == [
        "sample",
        "True",
        url,
        sink.url,
    ]
    line = re.search(r"curl .*?'\n", sample.read_text(), re.DOTALL)[0].replace("\n#", "\n")
    eventually(lambda: cluster.shell(line.replace("8080", str(edge.port))) == "")
    assert (sink.only.id, sink.only.body) == ("1234-abcd-x", b'{"Hello":"world"}')

    def events():
        found = cluster.call("GET", f"/api/v1/namespaces/{here}/events")["items"]
        return {
            (each["type"], each["reason"]) for each in found if each["involvedObject"]["name"] == "sample"
        }

    eventually(lambda: events() >= {("Warning", "SinkNotFound"), ("Normal", "Ready")})
    sent = run(
        "send", "--to", f"broker:default:{here}", env=os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
    )
    assert (sent.returncode, len(sink.received)) == (0, 2)


def test_each_change_takes_effect_on_an_open_connection(cluster, here, edge, sink):
    target, ref = addressable("messaging.knative.dev/v1", "Channel", "moving")
    cluster.install_crds(loose_crd("messaging.knative.dev", "Channel", "channels"))
    manifest, secret = source("changing", ref, {"u": "first password"}, path="/changing")
    cluster.apply(here, manifest, secret, target)
    cluster.set_status(here, target, {"address": {"url": f"{sink.url}/one"}})
    with edge.connect() as wire:

        def answers(password, status):
            eventually(lambda: wire.post("/changing", login=f"u:{password}").status == status)

        answers("first password", 202)
        assert not re.search("first password|Zmlyc3QgcGFzc3dvcm", stored_plan(cluster, here))
        cluster.apply(here, secret | {"stringData": {"user0": "second"}})
        answers("second", 202)
        answers("first password", 401)

        cluster.set_status(here, target, {"address": {"url": f"{sink.url}/two"}})
        eventually(lambda: answers("second", 202) or sink.received[-1].target == "/two")

        cluster.call("DELETE", path_of(here, secret))
        answers("second", 503)
        assert (
            f"Secret {here}/changing is missing"
            in ready_condition(settled(cluster, here, manifest, "SecretNotFound"))["message"]
        )
        cluster.call("DELETE", path_of(here, manifest))
        answers("second", 404)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("misspelt", {"spec": {"credentails": {"basicAuths": []}}}, "did you mean 'credentials'?"),
        ("blank", {"spec": {"credentials": None}}, "spec.credentials is empty"),
        (
            "blank-allow",
            {"spec": {"credentials": {"basicAuths": [user("u", allow=None)]}}},
            "allow is empty",
        ),
        ("outdented", {"credentials": {"basicAuths": []}}, "it belongs under spec"),
    ],
)
def test_a_slip_in_credentials_is_not_pruned_into_an_open_source(
    cluster, here, edge, sink, name, change, message
):
    (manifest,) = source(name, sink.url, path=name)
    manifest |= change | {"spec": manifest["spec"] | change.get("spec", {})}
    cluster.shell(f"kubectl apply -n {here} -f -", input=json.dumps(manifest))
    assert message in ready_condition(settled(cluster, here, manifest, "InvalidSpec"))["message"]
    eventually(lambda: edge.post(f"/{name}").status == 503)
    assert sink.received == []


def test_a_producers_record_works_in_the_cluster_and_its_token_is_not_in_the_plan(cluster, here, edge, sink):
    token = {
        "name": "grid",
        "token": from_secret("t"),
        "allow": [{"not": {"exact": {"id": "banned"}}}],
        "quota": "9/day",
    }
    issuer = {"name": "ci", "audience": "a", "claims": {"admin": True, "team": "x"}}
    schemas = [{"type": "lab.ping", "schema": {"required": ["n"], "properties": {"n": {"const": None}}}}]
    features = {"path": "/record", "stampIdentity": True, "deduplication": {}, "schemas": schemas}
    resources = guarded(sink.url, {"bearerTokens": [token]}, {"t": "s3cret"}, "record", **features)
    cluster.apply(here, *resources)
    eventually(lambda: edge.post("/record", bearer("s3cret"), b'{"n": null}').status == 202)
    sent = [({}, b'{"n": null}'), ({}, b'{"n": 1}'), ({"ce-id": "banned"}, b"{}")]
    assert [edge.post("/record", bearer("s3cret") | more, body).status for more, body in sent] == [
        202,
        422,
        403,
    ]
    assert (sink.only.headers["ce-authid"], "s3cret" in stored_plan(cluster, here)) == ("grid", False)
    resources[0]["spec"]["credentials"]["jwts"] = [
        issuer | {"issuer": f"http://127.0.0.1:{sink.server_port}"}
    ]
    cluster.apply(here, resources[0])
    settled(cluster, here, resources[0])


def test_the_api_server_validates_and_explains(cluster, here):
    with pytest.raises(RuntimeError, match="should be greater than or equal to 0"):
        cluster.apply(here, *source("negative", "http://a.test", rateLimiter={"requestsPerSecond": -1}))
    assert "Events a second" in cluster.shell("kubectl explain cloudeventssource.spec.rateLimiter")


def test_a_kind_is_read_once_a_role_with_knatives_label_allows_it(cluster, here, edge, sink):
    target, ref = addressable("example.test/v1", "Inbox", "mail")
    (manifest,) = source("custom", ref, path="/custom")
    cluster.install_crds(loose_crd("example.test", "Inbox", "inboxes"))
    cluster.apply(here, manifest, target)
    cluster.set_status(here, target, {"addresses": [{"name": "http", "url": sink.url}]})
    eventually(
        lambda: (
            "rbac.sinkRules" in ready_condition(settled(cluster, here, manifest, "SinkNotFound"))["message"]
        )
    )

    role = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "inboxes", "labels": {"duck.knative.dev/addressable": "true"}},
        "rules": [
            {"apiGroups": ["example.test"], "resources": ["inboxes"], "verbs": ["get", "list", "watch"]}
        ],
    }
    cluster.apply("", role)
    cluster.aggregate_roles()
    eventually(lambda: edge.post("/custom").status == 202, 150)


def test_the_edges_token_reads_its_plan_and_can_do_nothing_else(cluster, release, here):
    cluster.apply(here, *source("private", "http://a.test", {"u": "p"}, path="/private"))
    secrets, sources = (
        f"/api/v1/namespaces/{here}/secrets",
        f"/apis/sources.triggermesh.io/v1alpha1/namespaces/{here}/cloudeventssources",
    )
    with cluster.client(release.token("edge")) as client:
        assert client.get(f"{secrets}?fieldSelector=metadata.name=gateway-plan").status_code == 200
        denied = [
            *(("GET", path) for path in (secrets, f"{secrets}/private", "/api/v1/secrets", sources)),
            ("GET", f"{secrets}?watch=true&fieldSelector=metadata.name=private"),
            *((method, f"{secrets}/gateway-plan") for method in ("PUT", "PATCH", "DELETE")),
            *(("POST", path) for path in (secrets, sources, f"/api/v1/namespaces/{here}/events")),
        ]
        assert [client.request(*call, json={}).status_code for call in denied] == [403] * len(denied)

        review = client.post(
            "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", json={"spec": {"namespace": here}}
        )
        rules = [
            rule
            for rule in review.json()["status"]["resourceRules"]
            if "selfsubject" not in rule["resources"][0]
        ]
        assert [(rule["verbs"], rule["resourceNames"]) for rule in rules] == [
            (["list", "watch"], ["gateway-plan"])
        ]
    with cluster.client(release.token("controller")) as client:
        assert client.get("/api/v1/namespaces/default/secrets").status_code == 403
        assert (
            client.delete(f"{secrets}/private").status_code
            == client.post(secrets, json={}).status_code
            == 403
        )


def test_a_deleted_plan_is_published_again_and_is_served_meanwhile(cluster, here, edge, sink):
    cluster.apply(here, *source("lasting", sink.url, {"u": "p"}, path="/lasting"))
    eventually(lambda: edge.post("/lasting", login="u:p").status == 202)
    before, path = stored_plan(cluster, here), f"/api/v1/namespaces/{here}/secrets/gateway-plan"
    cluster.call("DELETE", path)
    assert edge.post("/lasting", login="u:p").status == 202
    eventually(lambda: cluster.http.get(path).is_success)
    assert (
        json.loads(stored_plan(cluster, here))["plan"]["password_key"]
        == json.loads(before)["plan"]["password_key"]
    )


def test_the_commands_in_the_notes_work(cluster, notes, here, edge):
    cluster.shell(re.search(r"kubectl create secret.*?\nEOF\n", notes, re.DOTALL)[0])
    hello, _ = addressable("sources.triggermesh.io/v1alpha1", "CloudEventsSource", "hello")
    settled(cluster, here, hello, "SinkNotFound")
    service, _ = addressable("v1", "Service", "event-display")
    cluster.apply(here, service | {"spec": {"ports": [{"port": 80}]}})
    assert settled(cluster, here, hello)["sinkUri"] == f"http://event-display.{here}.svc.cluster.local"

    # There is no cluster DNS, so the event goes to a sink of the test's.
    with RecordingSink() as sink:
        patch = {"spec": {"sink": {"ref": None, "uri": sink.url}}}
        cluster.call("PATCH", path_of(here, hello), patch, "application/merge-patch+json")
        eventually(lambda: sink.url in stored_plan(cluster, here))
        cluster.apply(here, *source("later", sink.url, path="/later"))
        eventually(lambda: edge.post("/later", method="OPTIONS").status == 200)
        line = re.search(r"curl .*?'\n\n", notes, re.DOTALL)[0].replace("8080", str(edge.port))
        assert "202 Accepted" in cluster.shell(line)
        assert sink.only.headers["ce-type"] == "hello"


def test_an_idle_cluster_gets_no_writes_but_the_leases(cluster, here, controller):
    def writes():
        counts = re.findall(
            r'^apiserver_request_total\{(.*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*)\} (\d+)',
            cluster.http.get("/metrics").text,
            re.M,
        )
        return {labels: count for labels, count in counts if 'resource="leases"' not in labels}

    def renewals(count):
        path = f"/apis/coordination.k8s.io/v1/namespaces/{here}/leases/gateway-plan"
        seen = set()
        eventually(
            lambda: (
                time.sleep(0.2)
                or seen.add(cluster.call("GET", path)["spec"]["renewTime"])
                or len(seen) > count
            )
        )

    (manifest,) = source("idle", "http://a.test", path="/idle")
    cluster.apply(here, manifest)
    settled(cluster, here, manifest)
    renewals(2)
    ours = {
        labels: count
        for labels, count in writes().items()
        if re.search('"(secrets|events|cloudeventssources)"', labels)
    }
    counted = controller.metric("gateway_controller_writes_total")
    renewals(2)
    assert ours
    assert ours.items() <= writes().items()
    assert controller.metric("gateway_controller_writes_total") == counted


def test_a_signed_github_delivery_reaches_the_sink(cluster, here, edge, sink):
    manifest, body = github_source("github", sink.url), b'{"action": "opened"}'
    cluster.apply(here, keys(), manifest)
    settled(cluster, here, manifest)
    eventually(lambda: edge.post("/github", from_github(body, "issues"), body).status == 200)
    assert edge.post("/github", from_github(body, "issues"), body + b" ").status == 401
    assert (sink.only.headers["ce-type"], sink.only.body) == ("com.github.issues.opened", body)


def test_a_missing_crd_stops_only_its_own_kind_and_is_reported(cluster, here, controller, edge, sink):
    cluster.call("DELETE", WEBHOOK_CRD)
    try:
        eventually(
            lambda: any("no CRD" in line["problem"] for line in controller.logged("cannot read a kind"))
        )
        cluster.apply(here, *source("meanwhile", sink.url, {"only": "p"}, path="/meanwhile"))
        eventually(lambda: edge.post("/meanwhile", login="only:p").status == 202)
        assert controller.metric("gateway_controller_behind") == 1
    finally:
        cluster.install_crds(yaml.safe_load((CHART / "definitions" / "webhooksources.yaml").read_text()))
    eventually(lambda: controller.metric("gateway_controller_behind") == 0)
