"""What a KafkaChannel and its Subscriptions resolve to."""

import pytest

from gateway.control.resolver.driver import resolve
from gateway.control.resolver.kinds.triggers import ORDER_ANNOTATION
from gateway.control.resolver.scope import Scope
from gateway.control.resolver.settings import ClusterPolicy
from gateway.control.resolver.steps.selection import references
from tests.rigs.manifests import broker, reference_to, resource, source
from tests.support.channels import (
    channel_config,
    channel_with_kafka_template,
    kafka_channel,
    subscription,
    with_recorded,
)
from tests.support.plans import catalog_of, placed, resolved, settings_with

STANDALONE = ClusterPolicy(standalone=True)
CONFIG, CHANNEL, SINK = channel_config("kafka.test"), kafka_channel("c"), "http://10.0.0.1"
FRONT = channel_with_kafka_template("c")


def reasons(manifests, **settings):
    statuses = resolve(catalog_of(manifests), settings_with(**settings)).statuses
    return {status.key.kind: status.problems[0].reason for status in statuses if status.problems}


def with_secret(**keys):
    config = channel_config("kafka.test", {"auth.secret.ref.name": "s", "auth.secret.ref.namespace": "vault"})
    return [config, CHANNEL, *placed([resource("v1", "Secret", "s", stringData=keys)], namespace="vault")]


def test_the_spec_gives_the_topics_settings():
    channel = kafka_channel("c", numPartitions=6, replicationFactor=3, retentionDuration="PT2H")
    store = resolved([CONFIG, channel]).plan.brokers[0].store
    assert (store.partitions, store.replicas, store.topic_config) == (6, 3, {"retention.ms": "7200000"})


def test_without_a_uid_a_subscriptions_name_ends_its_group():
    (hub,) = resolved([CONFIG, CHANNEL, subscription("s", CHANNEL, SINK)]).plan.brokers
    assert hub.triggers[0].group == "kafka.default.c.s"


def test_a_subscription_is_ordered_unless_it_says_otherwise():
    unordered = subscription("u", CHANNEL, SINK, {ORDER_ANNOTATION: "unordered"})
    (hub,) = resolved([CONFIG, CHANNEL, subscription("s", CHANNEL, SINK), unordered]).plan.brokers
    assert [each.ordered for each in hub.triggers] == [True, False]


def test_order_by_takes_the_place_of_a_subscriptions_default_order():
    by_key = subscription("s", CHANNEL, SINK, {"cloudevents-gateway/order-by": "subject"})
    (hub,) = resolved([CONFIG, CHANNEL, by_key]).plan.brokers
    assert [(each.ordered, each.order_by) for each in hub.triggers] == [(False, "subject")]


@pytest.mark.parametrize(
    ("keys", "protocol", "mechanism"),
    [
        ({"protocol": "SASL_SSL", "user": "u", "password": "p"}, "SASL_SSL", "PLAIN"),
        ({"username": "u", "password": "p", "saslType": "SCRAM-SHA-512"}, "SASL_PLAINTEXT", "SCRAM-SHA-512"),
        ({"user": "u", "password": "p", "tls.enabled": "true"}, "SASL_SSL", "PLAIN"),
        ({"ca.crt": "PEM"}, "SSL", None),
    ],
)
def test_the_secret_may_have_either_of_knatives_forms(keys, protocol, mechanism):
    client = resolved(with_secret(**keys), cluster=STANDALONE).plan.brokers[0].store.client
    assert (client["security.protocol"], client.get("sasl.mechanism")) == (protocol, mechanism)
    assert client.get("sasl.username") == (mechanism and "u")


@pytest.mark.parametrize("keys", [{"protocl": "SSL"}, {"password": "p"}])
def test_a_secret_that_is_incomplete_is_refused(keys):
    assert reasons(with_secret(**keys)) == {"KafkaChannel": "InvalidConfig"}


def test_the_controller_fetches_the_secret_from_the_namespace_that_is_named():
    named = references(Scope(catalog_of(with_secret()), settings_with(cluster=STANDALONE)))
    assert sorted(key.path for key in named) == ["knative-eventing/kafka-channel-config", "vault/s"]


def test_a_broker_cannot_use_the_channels_config_map_or_name_a_secrets_namespace():
    (borrowing,) = broker("b", "Kafka")
    borrowing["spec"]["config"] = reference_to(CONFIG) | {"namespace": "knative-eventing"}
    assert reasons([CONFIG, borrowing], cluster=STANDALONE) == {"Broker": "ConfigInOtherNamespace"}
    naming = broker("b", "Kafka", with_secret()[0]["data"])
    assert reasons(naming, cluster=STANDALONE) == {"Broker": "InvalidConfig"}


def test_a_recorded_topic_is_used_in_files_but_needs_the_operator_in_a_cluster():
    manifests = [CONFIG, with_recorded(CHANNEL, {"default.topic": "older"})]
    assert resolved(manifests).plan.brokers[0].store.topic == "older"
    assert reasons(manifests, cluster=STANDALONE) == {"KafkaChannel": "TopicNotAllowed"}


def test_no_channel_can_spell_anothers_topic_of_parked_events():
    assert reasons([CONFIG, CHANNEL, kafka_channel("c.parked")]) == {"KafkaChannel": "NameConflict"}


@pytest.mark.parametrize(
    ("status", "settings"),
    [
        ({"address": {"url": "http://theirs.test"}}, {"cluster": ClusterPolicy()}),
        ({"address": {"url": "http://theirs.test"}}, {}),
        (None, {"given_addresses": {"kafkachannel/c": "http://theirs.test"}}),
    ],
    ids=["beside knative", "files", "given address"],
)
def test_one_that_runs_elsewhere_is_only_a_sink(status, settings):
    manifests = [CHANNEL | {"status": status}, *source("front", {"ref": reference_to(CHANNEL)})]
    assert [each.sink_url for each in resolved(manifests, **settings).statuses] == ["http://theirs.test"]


@pytest.mark.parametrize("cluster", [None, STANDALONE], ids=["files", "standalone"])
def test_a_channel_and_its_backing_kafka_channel_are_one_hub_under_either_name(cluster):
    readers = [subscription("of-front", FRONT, SINK), subscription("of-backing", CHANNEL, SINK)]
    sender = source("sender", {"ref": reference_to(CHANNEL)})
    resolution = resolved([CONFIG, CHANNEL, FRONT, *readers, *sender], cluster=cluster)
    (hub,) = resolution.plan.brokers
    assert (hub.name, hub.store.topic) == ("channel/default/c", "knative-messaging-kafka.default.c")
    assert [each.group for each in hub.triggers] == ["kafka.default.c.of-front", "kafka.default.c.of-backing"]
    of_sender, of_front, of_backing, *_ = resolution.statuses
    assert of_sender.sink_url == of_front.url == of_backing.url == "http://127.0.0.1:8081/default/c"
    assert all(status.ready for status in resolution.statuses)


@pytest.mark.parametrize(
    "pair",
    [[FRONT, kafka_channel("c", numPartitions=0)], [channel_with_kafka_template("c", typo=1), CHANNEL]],
    ids=["backing", "front"],
)
def test_an_invalid_one_of_the_two_closes_both(pair):
    assert reasons([CONFIG, *pair]) == {"Channel": "InvalidSpec", "KafkaChannel": "InvalidSpec"}


def test_an_event_policy_on_the_backing_kafka_channel_closes_both():
    policy = resource(
        "eventing.knative.dev/v1alpha1", "EventPolicy", "p", spec={"to": [{"ref": reference_to(CHANNEL)}]}
    )
    found = reasons([CONFIG, FRONT, CHANNEL, policy], cluster=STANDALONE)
    assert found == dict.fromkeys(("Channel", "KafkaChannel"), "EventPolicyNotEnforced")


def test_a_delivery_that_only_the_backing_kafka_channel_has_is_pointed_out():
    of_front = resolved([CONFIG, FRONT, kafka_channel("c", delivery={"retry": 1})]).statuses[0]
    assert "delivery of KafkaChannel default/c is not applied" in of_front.notes[0]
