"""The values that shape pods."""

import re

import pytest

from tests.support import needs
from tests.support.helm import DEPLOYMENT, POD, POD_SPEC, rendered

COMPONENTS = ("edge", "controller", "broker", "test")
RESTRICTED = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


def pod_of(objects, component):
    if component == "test":
        return objects["Pod", "gateway-test"]
    return objects["Deployment", f"gateway-{component}"]["spec"]["template"]


def pod_contexts(objects):
    return {component: pod_of(objects, component)["spec"]["securityContext"] for component in COMPONENTS}


def test_by_default_only_the_broker_names_an_id_so_that_its_volume_is_writable(with_brokers):
    expected = dict.fromkeys(COMPONENTS, RESTRICTED) | {"broker": RESTRICTED | {"fsGroup": 65532}}
    assert pod_contexts(with_brokers) == expected


@pytest.mark.parametrize(
    ("storage", "flags"),
    [({}, ["--api-versions=security.openshift.io/v1"]), ({"setFsGroup": False}, [])],
    ids=["openshift", "turned-off"],
)
def test_no_pod_names_an_id_where_the_platform_assigns_them(storage, flags):
    objects = rendered({"broker": {"enabled": True, "storage": storage}}, *flags)
    assert pod_contexts(objects) == dict.fromkeys(COMPONENTS, RESTRICTED)


def test_a_security_context_replaces_only_the_keys_that_it_gives():
    ids = dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), 1000680000)
    given = {"podSecurityContext": ids, "securityContext": {"readOnlyRootFilesystem": False}}
    objects = rendered(dict.fromkeys(COMPONENTS, given) | {"broker": given | {"enabled": True}})
    assert pod_contexts(objects) == dict.fromkeys(COMPONENTS, RESTRICTED | ids)
    for component in COMPONENTS:
        assert pod_of(objects, component)["spec"]["containers"][0]["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": False,
        }


def group_of(objects, component):
    spec = pod_of(objects, component)["spec"]
    return (spec["securityContext"] | spec["containers"][0]["securityContext"]).get("runAsGroup")


def test_the_images_user_has_an_account_from_which_a_runtime_takes_its_group():
    dockerfile = (needs.ROOT / "Dockerfile").read_text()
    user, group = re.search(r"^USER (\d+):([1-9]\d*)$", dockerfile, re.MULTILINE).groups()
    assert re.search(rf":x:{user}:{group}:.* >> /etc/passwd", dockerfile)


@pytest.mark.parametrize(
    ("flags", "group"),
    [([], 65532), (["--api-versions=security.openshift.io/v1"], None)],
    ids=["", "openshift"],
)
def test_another_user_does_not_get_roots_group_unless_the_platform_assigns_it(flags, group):
    user = {"runAsUser": 20000}
    values = {
        "edge": {"podSecurityContext": user},
        "controller": {"securityContext": user},
        "test": {"securityContext": user, "podSecurityContext": {"runAsUser": 30000, "runAsGroup": 30000}},
    }
    objects = rendered(values, *flags)
    assert [group_of(objects, component) for component in values] == [group, group, 30000]


@pytest.mark.parametrize("component", ["edge", "controller", "broker"])
def test_a_pod_has_ten_minutes_to_start_and_five_seconds_for_each_answer(with_brokers, component):
    probe = pod_of(with_brokers, component)["spec"]["containers"][0]["startupProbe"]
    assert (probe["periodSeconds"] * probe["failureThreshold"], probe["timeoutSeconds"]) == (600, 5)


def test_a_probes_values_replace_only_the_keys_that_they_give(with_brokers):
    probes = {name: {"failureThreshold": 7} for name in ("startupProbe", "livenessProbe", "readinessProbe")}
    values = {"edge": probes, "controller": probes, "broker": probes | {"enabled": True}}
    objects = rendered(values)
    for component in values:
        given, usual = (pod_of(each, component)["spec"]["containers"][0] for each in (objects, with_brokers))
        assert given == usual | {name: usual[name] | probes[name] for name in probes}


@pytest.mark.parametrize("component", COMPONENTS)
def test_every_pod_takes_the_usual_values(everything, component):
    pod = pod_of(everything, component)
    (container,) = pod["spec"]["containers"]
    assert POD_SPEC.items() <= pod["spec"].items()
    assert POD["podLabels"].items() < pod["metadata"]["labels"].items()
    assert POD["podAnnotations"].items() <= pod["metadata"]["annotations"].items()
    assert container["envFrom"] == POD["extraEnvFrom"]
    assert container["env"][-1:] == POD["extraEnv"]
    assert container["volumeMounts"][-1:] == POD["extraVolumeMounts"]
    assert pod["spec"]["volumes"][-1:] == POD["extraVolumes"]


@pytest.mark.parametrize(
    ("component", "variables", "volumes"),
    [
        ("edge", ["GATEWAY_SHARED_STATE"], ["data", "tls", "trust-bundle-0", "trust-bundle-1"]),
        ("broker", [], ["data", "trust-bundle-0", "trust-bundle-1"]),
        ("test", ["URL", "PASSWORD"], []),
    ],
)
def test_extra_variables_and_volumes_leave_the_charts_own_in_place(everything, component, variables, volumes):
    spec = pod_of(everything, component)["spec"]
    assert [each["name"] for each in spec["containers"][0]["env"][:-1]] == variables
    assert [each["name"] for each in spec["containers"][0]["volumeMounts"][:-1]] == volumes
    assert [each["name"] for each in spec["volumes"][:-1]] == volumes


@pytest.mark.parametrize("component", ["edge", "controller", "broker"])
def test_every_deployment_takes_the_usual_values(everything, component):
    deployment, account = (
        everything[kind, f"gateway-{component}"] for kind in ("Deployment", "ServiceAccount")
    )
    assert deployment["metadata"]["annotations"] == DEPLOYMENT["deploymentAnnotations"]
    assert account["metadata"]["annotations"] == DEPLOYMENT["serviceAccountAnnotations"]
    assert pod_of(everything, component)["spec"]["topologySpreadConstraints"] == [
        each | {"labelSelector": deployment["spec"]["selector"]}
        for each in DEPLOYMENT["topologySpreadConstraints"]
    ]


def test_common_labels_are_on_everything_but_the_crds(everything):
    objects = [*everything.values(), *(pod_of(everything, component) for component in COMPONENTS)]
    without = {each["kind"] for each in objects if each["metadata"]["labels"].get("team") != "platform"}
    assert without == {"CustomResourceDefinition"}


def test_the_edge_has_bounded_room_at_the_images_data_folder(everything):
    folder = re.search(r"GATEWAY_DATA_DIR=(\S+)", (needs.ROOT / "Dockerfile").read_text())[1]
    spec = pod_of(everything, "edge")["spec"]
    assert {"name": "data", "mountPath": folder} in spec["containers"][0]["volumeMounts"]
    assert {"name": "data", "emptyDir": {"sizeLimit": "256Mi"}} in spec["volumes"]


@pytest.mark.parametrize("component", ["edge", "broker"])
def test_probes_and_scrapes_can_reach_the_admin_port(everything, component):
    assert "--admin-host=::" in pod_of(everything, component)["spec"]["containers"][0]["args"]
