"""The topic and group that Knative recorded in a status are used, and never give a team another's."""

import pytest

from gateway.control.controller.conditions import render
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.names.kafka import NamePattern
from gateway.control.resolver.settings import ClusterPolicy
from gateway.stores.kafka.store_class import EXTERNAL_TOPIC_ANNOTATION
from tests.rigs.manifests import broker, resource, trigger
from tests.support.plans import catalog_of, placed, settings_with

SERVERS = {"bootstrap.servers": "kafka.test"}
SHARED = placed(
    [resource("v1", "ConfigMap", "kafka-broker-config", data=SERVERS)], namespace="knative-eventing"
)
UID, OTHER_UID = "0b1d6a52-7c1e-4f0a-9d53-2f6f3c1a9e01", "5e7c9f10-3a2b-4c8d-8e61-b4a0d2c7f302"
FILES = None


def cluster(topics=(), groups=()):
    topics, groups = (tuple(map(NamePattern.parse, written)) for written in (topics, groups))
    return ClusterPolicy(standalone=True, kafka_topics=topics, kafka_groups=groups)


def team(namespace, topic=None, group=None, config=None):
    """A Kafka Broker and its Trigger, with these names in their statuses."""
    hub, *config_map = broker("b", "Kafka", config)
    hub["status"] = {"annotations": {"default.topic": topic}}
    reader = trigger("t", "b", "http://10.0.0.1") | {"status": {"annotations": {"group.id": group}}}
    return placed([hub, *config_map, *placed([reader], uid=UID)], namespace=namespace)


def after(*steps):
    """Resolve each pair of a policy and manifests in turn, and return the last resolution."""
    holdings = None
    for policy, manifests in steps:
        last = resolve(catalog_of(SHARED + manifests), settings_with(cluster=policy), holdings)
        holdings = last.holdings
    return last


def names(resolution):
    running = [each for each in resolution.plan.brokers if each.store]
    return {
        each.name.split("/")[1]: (each.store.topic, *(t.group for t in each.triggers)) for each in running
    }


def reasons(resolution):
    return {str(status.key): status.problems[0].reason for status in resolution.statuses if status.problems}


@pytest.mark.parametrize(
    ("policy", "topic", "group", "config"),
    [
        (FILES, "any", "other", None),
        (cluster(), "knative-broker-shop-b", UID, None),
        (cluster(), "any", "other", SERVERS),
        (cluster(["acme.{namespace}.{name}"], ["acme-{uid}"]), "acme.shop.b", f"acme-{UID}", None),
        (cluster(["shop/any"], [f"shop/{OTHER_UID}"]), "any", OTHER_UID, None),
    ],
    ids=["files", "own uid", "own credentials", "patterns", "single names"],
)
def test_recorded_names_are_used(policy, topic, group, config):
    assert names(after((policy, team("shop", topic, group, config)))) == {"shop": (topic, group)}


def test_a_note_names_what_was_used_without_the_record():
    of_broker, of_trigger = after((FILES, team("shop", "any", "other"))).statuses
    assert "under knative-broker-shop-b, remove default.topic" in of_broker.notes[0]
    assert "under knative-trigger-shop-t, remove group.id" in of_trigger.notes[0]


def test_an_external_topic_wins_over_the_record():
    manifests = team("shop", "recorded", config=SERVERS | {EXTERNAL_TOPIC_ANNOTATION: "external"})
    assert names(after((FILES, manifests)))["shop"][0] == "external"


def test_the_record_means_nothing_to_another_store():
    manifests = [*broker("b"), team("default", group="knative-trigger-shop-t")[-1]]
    assert after((cluster(), manifests)).plan.brokers[0].triggers[0].group == "t"


@pytest.mark.parametrize(
    ("topic", "config"),
    [
        ("payroll", None),
        ("acme.shop.b", None),
        ("acme.shop.b", SERVERS),
        ("shops-own.parked", SERVERS),
        ("knative-broker-shop-b", SERVERS),
        ("knative-messaging-kafka.shop.c", SERVERS),
    ],
)
def test_a_status_cannot_name_another_teams_topic(topic, config):
    policy = cluster(["acme.{namespace}.{name}", "shop/shops-own"])
    resolution = after((policy, team("older", topic, config=config) + team("shop")))
    assert reasons(resolution) == {"Broker older/b": "TopicNotAllowed", "Trigger older/t": "ParentNotReady"}
    assert f"add older/{topic} to the chart's" in resolution.statuses[0].problems[0].message
    assert list(names(resolution)) == ["shop"]


@pytest.mark.parametrize("topic", ["knative-messaging-kafka.shop.c", "acme.shop.b", "acme.shop"])
def test_nor_can_an_external_topic(topic):
    manifests = team("other", config=SERVERS | {EXTERNAL_TOPIC_ANNOTATION: topic})
    resolution = after((cluster(["acme.{namespace}.{name}"]), manifests))
    assert reasons(resolution)["Broker other/b"] == "TopicNotAllowed"


@pytest.mark.parametrize(
    ("group", "config"),
    [
        ("payroll", None),
        (OTHER_UID, SERVERS),
        ("knative-trigger-shop-t", SERVERS),
        ("kafka.shop.c.s", SERVERS),
    ],
)
def test_a_status_cannot_name_another_teams_group(group, config):
    resolution = after((cluster(), team("older", group=group, config=config) + team("shop")))
    assert reasons(resolution) == {"Trigger older/t": "GroupNotAllowed"}
    assert names(resolution)["older"] == ("knative-broker-older-b",)


@pytest.mark.parametrize("policy", [FILES, cluster()], ids=["files", "cluster"])
@pytest.mark.parametrize(
    ("recorded", "refused"), [({"topic": "x"}, "Broker other/b"), ({"group": "x"}, "Trigger other/t")]
)
def test_a_recorded_name_stays_with_its_namespace(policy, recorded, refused):
    first = team("shop", **recorded, config=SERVERS)
    second = team("other", **recorded, config={"bootstrap.servers": "alias.test"})
    assert reasons(after((policy, first), (policy, second)))[refused] == "NameConflict"


def test_the_operator_can_take_names_from_a_team_that_recorded_them_falsely():
    both = team("older", "x", "y", SERVERS) + team("shop", "x", "y", SERVERS)
    assert names(after((cluster(), both))) == {"older": ("x", "y")}
    assert names(after((cluster(), both), (cluster(["shop/x"], ["shop/y"]), both))) == {"shop": ("x", "y")}


def test_a_recorded_name_that_kafka_would_refuse_is_reported():
    problem = after((FILES, team("shop", "two words"))).statuses[0].problems[0]
    assert problem.message.startswith("default.topic in status.annotations is 'two words'")


def test_a_status_that_is_not_ready_still_has_the_record():
    manifests = team("shop", "refused", "refused-too")
    for manifest, status in zip(manifests, after((cluster(), manifests)).statuses, strict=True):
        written = render(status, 1, manifest["status"], "now")
        assert manifest["status"]["annotations"].items() <= written["annotations"].items()


@pytest.mark.parametrize("text", ["orders", "acme.{name}", "{{ .Namespace }}", "shop/"])
def test_a_pattern_must_tie_its_names_to_a_namespace(text):
    with pytest.raises(ValueError, match="namespace"):
        NamePattern.parse(text)
