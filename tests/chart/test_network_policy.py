"""Who may reach the pods, under the default policy and under the strict one."""

import pytest

from tests.support.helm import rendered

WATCHING = {"watch": {"namespaces": ["shop"]}, "broker": {"enabled": True}}
INTERNAL = 8081
OWN_LABELS = {"app.kubernetes.io/name": "cloudevents-gateway", "app.kubernetes.io/instance": "gateway"}


def policy_for(network_values):
    return rendered(WATCHING | {"networkPolicy": network_values})["NetworkPolicy", "gateway"]["spec"]


@pytest.fixture(scope="module")
def default():
    return policy_for({})


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        (labels.get(each["key"]) in each["values"]) == (each["operator"] == "In")
        for each in selector.get("matchExpressions", ())
    )


def lets_in(policy, namespace, port, protocol="TCP", labels=None, knows_ranges=True):
    """Whether a pod may connect, by the rules in Kubernetes' reference for NetworkPolicy."""

    def has_port(entry):
        last = entry.get("endPort" if knows_ranges else "port", entry.get("port", 65535))
        return entry["protocol"] == protocol and entry.get("port", 1) <= port <= last

    def has_pod(peer):
        own = {"matchLabels": {"kubernetes.io/metadata.name": "events"}}
        in_namespace = selects(peer.get("namespaceSelector", own), {"kubernetes.io/metadata.name": namespace})
        return in_namespace and selects(peer.get("podSelector", {}), labels or {})

    return any(
        any(map(has_port, rule["ports"])) and any(map(has_pod, rule.get("from", [{"namespaceSelector": {}}])))
        for rule in policy["ingress"]
    )


def test_by_default_the_internal_port_is_for_watched_namespaces_and_the_gateways_own_pods(default):
    assert [each for each in ("shop", "events", "other") if lets_in(default, each, INTERNAL)] == ["shop"]
    assert lets_in(default, "events", INTERNAL, labels=OWN_LABELS)
    assert not lets_in(default, "other", INTERNAL, labels=OWN_LABELS)


def test_the_default_covers_only_the_pods_that_have_an_internal_port(default):
    assert [
        component
        for component in ("edge", "broker", "controller", "test")
        if selects(default["podSelector"], OWN_LABELS | {"app.kubernetes.io/component": component})
    ] == ["edge", "broker"]


@pytest.mark.parametrize("protocol", ["TCP", "UDP", "SCTP"])
def test_the_default_restricts_no_other_port_such_as_a_sidecars(default, protocol):
    assert all(lets_in(default, "other", port, protocol) for port in (1, 8080, 8082, 9464, 15090, 65535))


def test_the_gateways_other_ports_stay_open_under_a_plugin_that_ignores_ranges(default):
    assert all(lets_in(default, "other", port, knows_ranges=False) for port in (8080, 9464))


def test_the_default_restricts_no_egress(default):
    assert (default["policyTypes"], "egress" in default) == (["Ingress"], False)


@pytest.mark.parametrize("is_strict", [False, True], ids=["default", "strict"])
def test_a_namespace_can_be_let_in_without_being_watched(is_strict):
    policy = policy_for({"enabled": is_strict, "extraInternalNamespaces": ["knative-eventing"]})
    senders = ["shop", "knative-eventing", "other"]
    assert [each for each in senders if lets_in(policy, each, INTERNAL)] == senders[:2]


def test_listed_peers_take_the_place_of_the_watched_namespaces():
    policy = policy_for({"internalFrom": [{"podSelector": {"matchLabels": {"app": "relay"}}}]})
    assert lets_in(policy, "events", INTERNAL, labels={"app": "relay"})
    assert lets_in(policy, "events", INTERNAL, labels=OWN_LABELS)
    assert not lets_in(policy, "shop", INTERNAL)


def test_the_strict_policy_also_closes_the_other_ports_and_restricts_egress(everything):
    policy = everything["NetworkPolicy", "gateway"]["spec"]
    assert [port for port in (8080, 9464, 15090) if lets_in(policy, "other", port)] == [8080]
    assert policy["policyTypes"] == ["Ingress", "Egress"]


def test_the_strict_policy_lets_prometheus_reach_only_the_admin_port(everything):
    prometheus = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}
    rules = everything["NetworkPolicy", "gateway"]["spec"]["ingress"]
    ports = [rule["ports"] for rule in rules if prometheus in rule.get("from", ())]
    assert ports == [[{"port": 9464, "protocol": "TCP"}]]


def test_the_default_can_be_turned_off():
    assert ("NetworkPolicy", "gateway") not in rendered({"networkPolicy": {"restrictInternalPort": False}})
