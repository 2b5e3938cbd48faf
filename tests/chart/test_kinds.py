"""What the chart makes from its table of kinds."""

import shutil

import pytest
import yaml

from tests.rigs.release import CHART
from tests.support.helm import rendered

STANDALONE = {"enabled": True, "standalone": True}
OF_BROKERS = {"brokers", "triggers"}
OF_STANDALONE = {
    "channels",
    "inmemorychannels",
    "kafkachannels",
    "subscriptions",
    "pingsources",
    "cronjobsources",
}


def allowed(role, verb):
    return {name for rule in role["rules"] if verb in rule["verbs"] for name in rule["resources"]}


def checked(objects):
    """The kinds that the admission policy covers."""
    policy = objects.get(("ValidatingAdmissionPolicy", "events.gateway"))
    rules = policy["spec"]["matchConstraints"]["resourceRules"] if policy else []
    return {name for rule in rules for name in rule["resources"]}


@pytest.mark.parametrize(
    ("broker", "served"),
    [
        ({}, set()),
        ({"enabled": True}, OF_BROKERS),
        (STANDALONE, OF_BROKERS | OF_STANDALONE),
    ],
    ids=["edge", "brokers", "standalone"],
)
def test_the_controller_may_write_the_status_of_only_what_it_serves(broker, served):
    role = rendered({"broker": broker})["Role", "events:gateway:watch"]
    written = {name.removesuffix("/status") for name in allowed(role, "patch")}
    assert "cloudeventssources" in written
    assert written & (OF_BROKERS | OF_STANDALONE | {"eventpolicies"}) == served
    assert written <= allowed(role, "watch")
    assert ("eventpolicies" in allowed(role, "watch")) is bool(broker)


def test_a_new_kind_needs_no_edit_of_a_template(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    row = {"group": "example.test", "plural": "taps", "servedWith": "edge", "name": "Tap", "isDefault": True}
    with (chart / "definitions" / "kinds.yaml").open("a") as file:
        yaml.safe_dump({"taps.example.test": row}, file)
    objects = rendered({}, chart=chart)
    assert "taps/status" in allowed(objects["Role", "events:gateway:watch"], "patch")
    assert "taps" in allowed(objects["ClusterRole", "events:gateway:edit"], "create")
    assert "taps" in checked(objects)


@pytest.mark.parametrize(
    ("values", "covered"),
    [
        ({"broker": {"enabled": True}}, {"cloudeventssources"}),
        ({"broker": STANDALONE, "crds": {"eventing": False}}, {"cloudeventssources"}),
        ({"broker": STANDALONE, "crds": {"install": False}}, {"cloudeventssources"}),
        ({"broker": STANDALONE, "admissionPolicy": {"enabled": False}}, set()),
    ],
    ids=["beside-knative", "knatives-crds", "no-crds", "off"],
)
def test_no_policy_covers_a_knative_kind_whose_crd_is_not_ours(values, covered):
    assert checked(rendered(values)) & (OF_BROKERS | OF_STANDALONE | {"cloudeventssources"}) == covered


def test_without_its_crd_a_kafka_channel_is_served_but_gets_no_policy_or_user_role():
    objects = rendered({"broker": STANDALONE, "crds": {"kafkaChannel": False}})
    assert ("CustomResourceDefinition", "kafkachannels.messaging.knative.dev") not in objects
    for covered in (checked(objects), allowed(objects["ClusterRole", "events:gateway:edit"], "create")):
        assert OF_STANDALONE - covered == {"kafkachannels"}
    assert "kafkachannels/status" in allowed(objects["Role", "events:gateway:watch"], "patch")


def test_beside_knative_a_kafka_channel_can_be_read_as_a_sink():
    assert "kafkachannels" in allowed(rendered({})["Role", "events:gateway:watch"], "watch")


def test_releases_of_one_name_in_two_namespaces_share_no_object():
    def identities(namespace):
        objects = rendered({"broker": STANDALONE}, namespace=namespace)
        return {(*key, each["metadata"].get("namespace")) for key, each in objects.items()}

    assert {kind for kind, _, _ in identities("one") & identities("two")} == {"CustomResourceDefinition"}
