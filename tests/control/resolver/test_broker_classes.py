"""A Broker's class gets the same verdict in files and in a cluster without Knative."""

import pytest

from gateway.control.resolver.settings import ClusterPolicy
from gateway.stores.classes import class_of
from tests.rigs.manifests import broker, trigger
from tests.support.plans import resolved

STANDALONE = ClusterPolicy(standalone=True)
everywhere = pytest.mark.parametrize("cluster", [None, STANDALONE], ids=["files", "standalone"])


@everywhere
@pytest.mark.parametrize(
    ("written", "runs_as"),
    [
        ("MTChannelBasedBroker", "Embedded"),
        ("", "Embedded"),
        ("memory", "Memory"),
        ("KafkaNamespaced", "Kafka"),
    ],
)
def test_a_known_class_runs(cluster, written, runs_as):
    resolution = resolved(broker("b", written, {"bootstrap.servers": "kafka.test"}), cluster=cluster)
    assert (resolution.statuses[0].ready, class_of(resolution.plan.brokers[0].store).name) == (True, runs_as)


@everywhere
def test_a_misspelt_class_is_named(cluster):
    resolution = resolved([*broker("b", "Rediss"), trigger("t", "b", "http://10.0.0.1")], cluster=cluster)
    of_broker, of_trigger = (status.problems[0] for status in resolution.statuses)
    assert (of_broker.reason, of_trigger.reason) == ("UnknownClass", "ParentNotReady")
    assert "'Rediss' is not known" in of_broker.message
    assert not resolution.plan.can_serve


@everywhere
def test_a_broker_that_another_controller_has_given_an_address_is_left_alone(cluster):
    theirs = broker("b", "RabbitMQBroker")[0] | {"status": {"address": {"url": "http://rabbit.test"}}}
    assert resolved([theirs], cluster=cluster).statuses == ()


def test_our_own_address_does_not_hide_a_typo():
    edited = broker("b", "Rediss")[0] | {"status": {"address": {"url": "http://127.0.0.1:8081/default/b"}}}
    assert resolved([edited], cluster=STANDALONE).statuses[0].problems[0].reason == "UnknownClass"


@pytest.mark.parametrize(
    ("written", "is_ours"),
    [
        ("memory", True),
        ("Embedded", True),
        ("", False),
        ("MTChannelBasedBroker", False),
        ("kafka", False),
        ("X", False),
    ],
)
def test_beside_knative_only_our_own_classes_are_ours(written, is_ours):
    assert bool(resolved(broker("b", written), cluster=ClusterPolicy()).statuses) is is_ours
