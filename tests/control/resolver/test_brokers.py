import pytest
from confluent_kafka import Producer

from gateway.control.feeds.plan_secret import decode_plan
from gateway.control.resolver.settings import ClusterPolicy
from gateway.plan import codec
from gateway.plan.model import Delivery
from gateway.stores.kafka.client import properties
from gateway.stores.kafka.store_class import EXTERNAL_TOPIC_ANNOTATION
from tests.rigs.manifests import broker, reference_to, resource, source, trigger
from tests.support.plans import placed, resolved

KAFKA = {"bootstrap.servers": "kafka.test:9092"}
STANDALONE = ClusterPolicy(standalone=True)
SHARED_CONFIG = placed(
    [resource("v1", "ConfigMap", "kafka-broker-config", data=KAFKA)], namespace="knative-eventing"
)


def reasons(manifests, **settings):
    return {str(s.key): s.problems[0].reason for s in resolved(manifests, **settings).statuses if s.problems}


def test_a_triggers_delivery_replaces_the_brokers_whole():
    own = {"backoffDelay": "PT1S", "timeout": "PT2S"}
    manifests = [*broker("b", delivery={"retry": 5, "backoffPolicy": "linear"}), *broker("bare")]
    manifests += [trigger("own", "b", "http://a.test", delivery=own), trigger("heir", "b", "http://a.test")]
    plan = resolved([*manifests, trigger("neither", "bare", "http://a.test")]).plan
    assert [each.delivery for found in plan.brokers for each in found.triggers] == [
        Delivery(retries=0, delay=1, timeout=2, outlasts_outages=True),
        Delivery(retries=5, policy="linear"),
        Delivery(policy="exponential", delay=0.2, outlasts_outages=True),
    ]
    assert decode_plan(codec.encode(plan)) == plan


def test_an_exported_broker_is_only_an_address_unless_its_triggers_are_there_too():
    (exported,) = broker("b", "MTChannelBasedBroker")
    manifests = [
        exported | {"status": {"address": {"url": "http://real.test"}}},
        *source("s", {"ref": reference_to(exported)}),
    ]
    assert resolved(manifests).plan.sources[-1].sink.url == "http://real.test"
    assert (
        resolved([*manifests, trigger("t", "b", "http://a.test")]).plan.sources[-1].sink.broker
        == "broker/default/b"
    )


def test_names_that_would_share_a_topic_a_group_or_an_address_conflict():
    def team(namespace, name, trigger_name):
        return placed(
            [*broker(name, "Kafka", KAFKA), trigger(trigger_name, name, "http://a.test")], namespace=namespace
        )

    assert reasons(team("a-b", "c", "t") + team("a", "b-c", "u")) == {
        "Broker a/b-c": "NameConflict",
        "Trigger a/u": "ParentNotReady",
    }
    assert reasons(team("a-b", "x", "c") + team("a", "y", "b-c")) == {"Trigger a/b-c": "NameConflict"}
    assert reasons(broker("a", "Kafka", KAFKA) + broker("a.parked", "Kafka", KAFKA)) == {
        "Broker default/a.parked": "NameConflict"
    }
    assert reasons([*broker("same"), resource("messaging.knative.dev/v1", "Channel", "same")]) == {
        "Channel default/same": "NameConflict"
    }


@pytest.mark.parametrize(
    ("manifests", "reason"),
    [
        (broker("b", "Kafka"), None),
        (broker("b", "Kafka", KAFKA | {EXTERNAL_TOPIC_ANNOTATION: "orders"}), None),
        (broker("b", "Redis", {"redis.stream": "default.mine"}), None),
        (broker("b", "Redis", {"redis.stream": "other.b"}), "InvalidConfig"),
        (broker("b", "Kafka", {EXTERNAL_TOPIC_ANNOTATION: "orders"}), "TopicNotAllowed"),
        (
            broker("b", "Kafka", KAFKA | {EXTERNAL_TOPIC_ANNOTATION: "knative-broker-other-b"}),
            "TopicNotAllowed",
        ),
        (broker("b", "Redis", {"auth.secret.ref.name": "theirs"}), "SecretNotFound"),
        (broker("b", "Redis", {"auth.secret.ref.namespace": "other"}), "InvalidConfig"),
        (broker("b", "Memory", {"cloudevents-gateway/max-size": "1Gi"}), "InvalidConfig"),
        (
            [
                broker("b", "Redis")[0]
                | {"spec": {"config": reference_to(SHARED_CONFIG[0]) | {"namespace": "knative-eventing"}}}
            ],
            "ConfigInOtherNamespace",
        ),
    ],
)
def test_one_namespace_cannot_name_its_way_into_anothers_stream_topic_config_or_secret(manifests, reason):
    theirs = placed([resource("v1", "Secret", "theirs", stringData={"password": "p"})], namespace="other")
    assert reasons(manifests + SHARED_CONFIG + theirs, cluster=STANDALONE).get("Broker default/b") == reason


def test_a_subscription_cannot_take_another_namespaces_channel():
    (channel,) = placed([resource("messaging.knative.dev/v1", "Channel", "c")], namespace="other")
    spec = {
        "channel": reference_to(channel) | {"namespace": "other"},
        "subscriber": {"uri": "http://10.0.0.1"},
    }
    resolution = resolved(
        [channel, resource("messaging.knative.dev/v1", "Subscription", "s", spec=spec)], cluster=STANDALONE
    )
    assert (resolution.plan.brokers[0].triggers, resolution.statuses[-1].ready) == ((), False)


def test_a_namespace_has_a_bounded_number_of_brokers():
    manifests = [manifest for number in range(17) for manifest in broker(f"b{number}")]
    assert (reasons(manifests, cluster=STANDALONE), reasons(manifests)) == (
        {"Broker default/b16": "TooMany"},
        {},
    )


@pytest.mark.parametrize(
    ("secret", "expected"),
    [
        (
            {"protocol": "SASL_PLAINTEXT", "user": "u", "password": "p\n"},
            {"sasl.mechanism": "PLAIN", "sasl.password": "p"},
        ),
        (
            {"protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512", "user": "u", "password": "p"},
            {"sasl.username": "u"},
        ),
        ({"protocol": "SSL", "user.skip": "true"}, {"security.protocol": "SSL"}),
        ({"protocol": "SSL"}, "needs the key user.crt"),
        ({"protocol": "SASL_SSL", "sasl.mechanism": "GSSAPI"}, "sasl.mechanism must be"),
        ({"user": "u", "password": "p"}, "protocol must be"),
    ],
)
def test_kafkas_auth_secret_becomes_properties_that_the_client_takes(secret, expected):
    config = {"bootstrap.servers": "kafka.test:9092", "auth.secret.ref.name": "a"}
    resolution = resolved([*broker("b", "Kafka", config), resource("v1", "Secret", "a", stringData=secret)])
    if isinstance(expected, str):
        assert expected in resolution.statuses[0].problems[0].message
    else:
        client = resolution.plan.brokers[0].store.client
        assert client.items() >= expected.items()
        Producer(properties(client | {"bootstrap.servers": ""}))


def test_a_trigger_that_outgrows_the_plan_is_paused_and_not_removed():
    huge = trigger("t", "b", "http://10.0.0.1", filters=[{"exact": {"type": "x" * 40_000}}])
    (kept,) = resolved([*broker("b"), huge], cluster=STANDALONE).plan.brokers[0].triggers
    assert (kept.group, kept.ready, kept.filters) == ("t", False, ())


def test_a_subscription_shows_its_reply_also_when_that_is_its_own_channel():
    channel = resource("messaging.knative.dev/v1", "Channel", "c")
    spec = {
        "channel": reference_to(channel),
        "subscriber": {"uri": "http://a.test"},
        "reply": {"ref": reference_to(channel)},
    }
    of_channel, of_subscription = resolved(
        [channel, resource("messaging.knative.dev/v1", "Subscription", "s", spec=spec)]
    ).statuses
    assert of_channel.url
    assert of_subscription.reply_url == of_channel.url


@pytest.mark.parametrize("cluster", [None, STANDALONE])
@pytest.mark.parametrize(
    ("annotations", "cap"), [({}, 2**62), ({"cloudevents-gateway/max-size": "5Gi"}, 5 * 2**30)]
)
def test_kafka_has_no_cap_unless_an_annotation_sets_one(cluster, annotations, cap):
    plan = resolved(broker("b", "Kafka", KAFKA | annotations), cluster=cluster).plan
    (found,) = decode_plan(codec.encode(plan)).brokers
    assert (found.capacity.max_bytes, found.capacity.max_events) == (cap, None)


@pytest.mark.parametrize(
    ("store", "annotations", "seconds"),
    [
        ("Embedded", {}, 24 * 3600),
        ("Memory", {}, 60),
        ("Embedded", {"cloudevents-gateway/retention": "0s"}, 0),
    ],
)
def test_only_the_embedded_store_keeps_a_day_of_history_by_default(store, annotations, seconds):
    (found,) = decode_plan(codec.encode(resolved(broker("b", store, annotations)).plan)).brokers
    assert found.capacity.retention == seconds
