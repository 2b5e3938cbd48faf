"""How one broker pod, or each of several, is replaced."""

import pytest

from tests.support.helm import rendered


def broker_of(objects):
    return objects["Deployment", "gateway-broker"]["spec"]


def seconds_before_sigterm(objects):
    return broker_of(objects)["template"]["spec"]["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]


@pytest.fixture(scope="module")
def several():
    return rendered({"broker": {"enabled": True, "replicas": 3}})


def test_only_a_single_pod_has_a_volume(with_brokers, several):
    claim = "PersistentVolumeClaim", "gateway-broker"
    assert (claim in with_brokers, claim in several) == (True, False)


def test_only_a_standalone_release_has_knatives_crds(everything, several):
    crd = "CustomResourceDefinition", "brokers.eventing.knative.dev"
    assert (crd in everything, crd in several) == (True, False)


def test_a_single_pods_replacement_starts_at_once_and_need_not_be_ready_for_the_old_to_stop(with_brokers):
    assert broker_of(with_brokers)["strategy"] == {
        "type": "RollingUpdate",
        "rollingUpdate": {"maxUnavailable": 1, "maxSurge": 1},
    }


def test_a_single_pod_serves_while_its_replacement_starts_and_then_has_time_to_drain(with_brokers):
    assert seconds_before_sigterm(with_brokers) == 15
    assert broker_of(with_brokers)["template"]["spec"]["terminationGracePeriodSeconds"] > 15 + 35


@pytest.mark.parametrize("value", ["handoverSeconds", "preStopSeconds"])
def test_a_single_pod_serves_for_longer_if_either_value_asks(value):
    assert seconds_before_sigterm(rendered({"broker": {"enabled": True, value: 40}})) == 40


def test_the_replacement_prefers_the_node_that_has_the_volume(with_brokers):
    broker = broker_of(with_brokers)
    term = {"labelSelector": broker["selector"], "topologyKey": "kubernetes.io/hostname"}
    preferred = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]
    }
    assert broker["template"]["spec"]["affinity"] == {"podAffinity": preferred}
    assert "topologySpreadConstraints" not in broker["template"]["spec"]


def test_the_replacement_is_seen_to_be_ready_within_a_second(with_brokers):
    assert (
        broker_of(with_brokers)["template"]["spec"]["containers"][0]["readinessProbe"]["periodSeconds"] == 1
    )


def test_several_pods_are_spread_and_each_stays_until_its_replacement_is_ready(several):
    broker = broker_of(several)
    assert broker["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert "affinity" not in broker["template"]["spec"]
    assert len(broker["template"]["spec"]["topologySpreadConstraints"]) == 2
    assert seconds_before_sigterm(several) == 5
