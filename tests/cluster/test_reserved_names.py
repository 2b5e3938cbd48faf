"""The record of reserved Kafka names, which the controller keeps in a Secret."""

from tests.rigs.cluster import path_of
from tests.rigs.manifests import broker, loose_crd, resource
from tests.rigs.release import FEW_KINDS, Release
from tests.support.cluster import pod, ready_condition, settled
from tests.support.conditions import deployed

RECORD = "gateway-broker-plan-reserved-names"


def install(release, *other_namespaces):
    # The chart's own CRDs would take the API server most of a test's time.
    release.cluster.install_crds(loose_crd("eventing.knative.dev", "Broker", "brokers"))
    values = {
        "broker": {"enabled": True, "standalone": True},
        "crds": {"install": False, "eventing": False},
        "watch": {"namespaces": [release.namespace, *other_namespaces]},
        "addressTemplate": "http://edge.test/{namespace}/{name}",
        "admissionPolicy": {"enabled": False},
    }
    release.install(FEW_KINDS | values)


def on_kafka(name):
    return broker(name, "Kafka", {"bootstrap.servers": "kafka.test"})


def test_a_topic_stays_with_its_namespace_after_the_chart_is_installed_again(cluster, release):
    # Both Brokers spell the topic knative-broker-HERE-prod-default.
    here, there = release.namespace, f"{release.namespace}-prod"
    older, newer = on_kafka("prod-default"), on_kafka("default")
    cluster.apply("", resource("v1", "Namespace", there))
    install(release, there)
    cluster.apply(here, *older)
    with pod(release, "controller"):
        deployed(cluster, here, older[0])
    cluster.call("DELETE", path_of(here, older[0]))
    cluster.shell(f"helm uninstall gateway -n {here}")

    install(release, there)
    cluster.apply(there, *newer)
    with pod(release, "controller"):
        settled(cluster, there, newer[0], "NameConflict")


def test_a_record_that_may_not_be_written_holds_up_only_kafka_and_only_until_it_may(cluster):
    release = Release(cluster, here := cluster.new_namespace())
    install(release)
    role = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{here}/roles/gateway-controller"
    rules = cluster.call("GET", role)["rules"]
    narrowed = [
        rule | {"resourceNames": [name for name in rule["resourceNames"] if name != RECORD]} for rule in rules
    ]
    cluster.call("PATCH", role, {"rules": narrowed}, "application/merge-patch+json")
    kafka, (first,), (later,) = on_kafka("k"), broker("first"), broker("later")
    cluster.apply(here, first)
    with pod(release, "controller"):
        deployed(cluster, here, first)
        cluster.apply(here, *kafka, later)
        deployed(cluster, here, later)
        assert RECORD in ready_condition(settled(cluster, here, kafka[0], "CannotReserve"))["message"]
        cluster.call("PATCH", role, {"rules": rules}, "application/merge-patch+json")
        deployed(cluster, here, kafka[0])
