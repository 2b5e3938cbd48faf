"""What the API server lets a team apply, once the chart is installed. No pod of the gateway runs here."""

import json
import re

import pytest
import yaml

from gateway.control.resolver.kinds.table import parse
from gateway.control.resources.faults import InvalidManifest
from gateway.control.resources.model import group_of, shown_kind
from scripts.definitions.kinds import served_kinds
from tests.rigs.cluster import path_of
from tests.rigs.manifests import resource, source, trigger
from tests.support import needs
from tests.support.waiting import eventually

MODELS = {model.shown_kind(): model for model, _ in served_kinds()}
STANDALONE = {"broker": {"enabled": True, "standalone": True}, "kinds": {"TriggerMeshCore": True}}
SINK = "http://a.test"
MERGE = "application/merge-patch+json"
(STORED_INVALID,) = source("stored", SINK, ratelimiter={"requestsPerSecond": 1})


@pytest.fixture(scope="module")
def here(cluster, release):
    """The watched namespace. It holds a misspelt source from before the policy was turned on."""
    here = release.namespace
    release.install(STANDALONE | {"admissionPolicy": {"enabled": False}})
    cluster.apply(here, STORED_INVALID)
    release.install(STANDALONE)
    # The API server compiles a policy in the background.
    eventually(lambda: named_keys(refusal(cluster, here, STORED_INVALID)))
    return here


def kind_of(manifest):
    return shown_kind(group_of(manifest["apiVersion"]), manifest["kind"])


def manifests_in(*files):
    """Those of the kinds that the gateway runs, with their namespaces removed."""
    found = [each for file in files for each in yaml.safe_load_all(file.read_text()) if each]
    ours = [each for each in found if each.get("kind") in MODELS]
    return [each | {"metadata": each["metadata"] | {"namespace": None}} for each in ours]


def every_kind():
    return manifests_in(needs.ROOT / "tests" / "golden" / "every-kind.yaml")


def refusal(cluster, namespace, manifest):
    """Why the API server would not create this, or "" if it would."""
    collection = path_of(namespace, manifest).rpartition("/")[0]
    response = cluster.http.post(f"{collection}?dryRun=All", json=manifest)
    return "" if response.is_success else response.json()["message"]


def named_keys(message):
    found = re.search(r"Not a known key: (.*?)\. Check", message)
    return set(found[1].split(", ")) if found else set()


def mappings_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from mappings_in(inner)


def test_a_misspelt_key_on_a_live_source_is_refused_by_kubectl_apply(cluster, here):
    (live,) = source("live", SINK)
    cluster.shell(f"kubectl apply -n {here} -f -", input=json.dumps(live))
    (misspelt,) = source("live", SINK, ratelimiter={"requestsPerSecond": 5})
    with pytest.raises(RuntimeError, match=r"Not a known key: spec\.ratelimiter\. "):
        cluster.shell(f"kubectl apply -n {here} -f -", input=json.dumps(misspelt))
    assert cluster.call("GET", path_of(here, live))["spec"] == live["spec"]


def test_the_policy_names_the_same_keys_as_the_models_wherever_they_are(cluster, here):
    seen = set()
    for manifest in every_kind():
        for mapping in list(mappings_in([manifest.get("spec")])):
            mapping["oops"] = "x"
        manifest["oops"] = "x"
        # Any key may stand here, and the CRD's schema would refuse this value before the policy sees it.
        manifest.get("spec", {}).get("attributes", {}).pop("oops", None)
        with pytest.raises(ValueError, match="oops") as caught:
            MODELS[kind_of(manifest)].model_validate(manifest)
        places = [error["loc"] for error in caught.value.errors() if error["type"] == "extra_forbidden"]
        expected = {re.sub(r"\.\d+", "[*]", ".".join(map(str, place))) for place in places}
        if manifest["kind"] == "CronJobSource":
            # The model reports the keys of a flat destination under the ref that it makes of them.
            expected = {path.replace("sink.ref.", "sink.") for path in expected}
        assert named_keys(refusal(cluster, here, manifest)) == expected
        seen |= expected
    assert {"oops", "spec.sink.oops", "spec.credentials.basicAuths[*].password.valueFromSecret.oops"} <= seen


@pytest.mark.parametrize(("depth", "is_refused"), [(6, True), (7, False)])
def test_filters_are_checked_down_to_the_stated_depth(cluster, here, depth, is_refused):
    nested, path = {"exat": {"type": "a"}}, "exat"
    for level in range(depth - 1):
        nested, path = (
            ({"not": nested}, f"not.{path}") if level % 2 else ({"any": [nested]}, f"any[*].{path}")
        )
    message = refusal(cluster, here, trigger("t", "b", SINK, filters=[nested]))
    assert named_keys(message) == {f"spec.filters[*].{path}"} if is_refused else message == ""


def test_the_operands_of_a_data_filter_are_kept_exactly_or_refused(cluster, here):
    def filters(manifest):
        return [each.plain() for each in parse(manifest).spec.filters]

    def written_and_stored(number):
        tests = {"path": "/a", "in": [number, 0.1, 1e-7, "1", None, True], "gte": 1.1}
        written = trigger("exact", "b", SINK, filters=[{"data": tests}])
        return written, cluster.call(
            "POST", f"{path_of(here, written).rpartition('/')[0]}?dryRun=All", written
        )

    written, stored = written_and_stored(2**53 - 1)
    assert filters(stored) == filters(written)
    # This is also what `kubectl apply` makes of 2**53 + 1 in an update.
    written, stored = written_and_stored(2**53)
    assert filters(written)
    with pytest.raises(InvalidManifest, match=r"in\[0\] cannot be kept exactly in a cluster"):
        parse(stored)


def test_a_misspelt_key_is_found_among_hundreds_of_producers(cluster, here):
    manifest, _ = source("large", SINK, {f"user{number}": "p" for number in range(500)})
    for entry in manifest["spec"]["credentials"]["basicAuths"]:
        entry["allow"] = [{"any": [{"exact": {"type": "a"}}, {"not": {"prefix": {"type": "b"}}}]}]
    entry["qouta"] = "1/day"
    assert named_keys(refusal(cluster, here, manifest)) == {"spec.credentials.basicAuths[*].qouta"}


@pytest.mark.parametrize("folder", ["examples", "tests/golden", "samples"])
def test_valid_manifests_are_accepted(cluster, here, folder):
    files = (needs.shared(folder) if folder == "samples" else needs.ROOT / folder).glob("*.yaml")
    assert {refusal(cluster, here, manifest) for manifest in manifests_in(*files)} == {""}


def test_a_namespace_that_is_not_watched_is_left_alone(cluster, here):
    assert refusal(cluster, cluster.new_namespace(), STORED_INVALID) == ""


def test_only_the_spec_of_a_source_that_is_already_invalid_is_held_back(cluster, here):
    path = path_of(here, STORED_INVALID)
    with pytest.raises(RuntimeError, match=r"spec\.ratelimiter"):
        cluster.call("PATCH", path, {"spec": {"path": "/moved"}}, MERGE)
    cluster.call("PATCH", f"{path}?dryRun=All", {"spec": {"ratelimiter": None}}, MERGE)
    cluster.set_status(here, STORED_INVALID, {"observedGeneration": 1})
    cluster.call("PATCH", path, {"metadata": {"labels": {"a": "b"}, "finalizers": ["a.test/hold"]}}, MERGE)
    cluster.call("DELETE", path)
    cluster.call("PATCH", path, {"metadata": {"finalizers": None}}, MERGE)
    assert cluster.http.get(path).status_code == 404


@pytest.mark.parametrize(("role", "may_write"), [("admin", True), ("edit", True), ("view", False)])
def test_kubernetes_own_roles_cover_every_kind_that_the_chart_brings(cluster, here, role, may_write):
    binding = resource(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        role,
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        subjects=[{"kind": "ServiceAccount", "name": role, "namespace": here}],
    )
    cluster.apply(here, resource("v1", "ServiceAccount", role), binding)
    cluster.aggregate_roles()
    one_of_each = {kind_of(each): each for each in every_kind()}
    assert one_of_each.keys() == MODELS.keys()
    expected = {(200, 201 if may_write else 403, 403)}

    def list_create_and_set_status(manifest):
        path = path_of(here, manifest)
        collection = path.rpartition("/")[0]
        return (
            user.get(collection).status_code,
            user.post(f"{collection}?dryRun=All", json=manifest).status_code,
            user.patch(f"{path}/status", json={}, headers={"content-type": MERGE}).status_code,
        )

    with cluster.client(cluster.token_of(here, role)) as user:
        eventually(lambda: set(map(list_create_and_set_status, one_of_each.values())) == expected, 150)
