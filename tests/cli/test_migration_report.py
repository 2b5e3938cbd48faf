"""The end of `gateway check`, for an export of a namespace."""

import json

import pytest

from tests.rigs.manifests import broker, resource, source, transform, trigger
from tests.support.channels import kafka_channel
from tests.support.plans import placed
from tests.support.process import run
from tests.support.targets import BASIC, target, to
from tests.support.webhooks import keys, webhook_source

CORE = "eventing.triggermesh.io/v1alpha1"


def at(url, manifest):
    return manifest | {"status": {"address": {"url": url}}}


def core_trigger(name, hub, destination):
    parent = {"group": "eventing.triggermesh.io", "kind": hub["kind"], "name": hub["metadata"]["name"]}
    return resource(CORE, "Trigger", name, spec={"broker": parent, "target": destination})


def exported_namespace():
    hub = at("http://hub-mb-broker.shop.svc", resource(CORE, "MemoryBroker", "hub"))
    idle = at("http://idle-rb-broker.shop.svc", resource(CORE, "RedisBroker", "idle"))
    partner = at("http://adapter.shop.svc", target("partner", "https://api.test", BASIC))
    slack = at(
        "http://slack.shop.svc", resource("targets.triggermesh.io/v1alpha1", "SlackTarget", "slack", spec={})
    )
    sources = "sources.triggermesh.io/v1alpha1"
    return [
        hub,
        idle,
        partner,
        slack,
        keys(password="hunter2"),
        webhook_source("hook", to(hub), eventType="t"),
        webhook_source("half", to(hub), eventType="t", basicAuthUsername="u"),
        *source("across", "http://audit.security.svc", path="/across"),
        core_trigger("to-partner", hub, to(partner)),
        core_trigger("to-slack", hub, to(slack)),
        resource(sources, "AWSSQSSource", "queue", spec={"sink": to(hub)}),
        resource(sources, "AWSS3Source", "bucket", spec={"sink": to(partner)}),
        core_trigger("by-url", hub, {"uri": "http://adapter.shop.svc/"}),
        resource("apps/v1", "Deployment", "hub-mb-broker"),
    ]


def report_on(manifests):
    """The result of `check`, and each group of its report as a mapping from object to reason."""
    export = {"apiVersion": "v1", "kind": "List", "items": placed(manifests, namespace="shop", uid="1")}
    result = run("check", "-f", "-", input=json.dumps(export))
    groups = {}
    for group in result.stdout.split("\n\n")[-3:]:
        title, *lines = group.splitlines()
        groups[title] = {line.strip().partition(": ")[0]: line.partition(": ")[2] for line in lines}
    return result, groups


@pytest.fixture(scope="module")
def triggermesh():
    return report_on(exported_namespace())


def test_each_object_that_handles_events_is_in_one_group(triggermesh):
    _, groups = triggermesh
    assert {title: {name.partition("/")[2] for name in members} for title, members in groups.items()} == {
        "Runs here: 5": {"hub", "partner", "hook", "to-partner", "to-slack"},
        "Stays with the original: 3": {"idle", "slack", "queue"},
        "Needs a change: 4": {"half", "across", "bucket", "by-url"},
    }


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("RedisBroker shop/idle", "but not a trigger"),
        ("AWSSQSSource shop/queue", "does not run this kind. Its sink MemoryBroker shop/hub moves"),
        ("Trigger.eventing.triggermesh.io shop/by-url", "the old address of CloudEventsTarget shop/partner"),
        ("WebhookSource shop/half", "needs both basicAuthUsername and basicAuthPassword"),
        ("CloudEventsSource shop/across", "not in a cluster. The sink is in the namespace security"),
        ("AWSS3Source shop/bucket", "CloudEventsTarget shop/partner, which has no address here"),
    ],
)
def test_an_object_that_does_not_simply_run_has_its_reason(triggermesh, name, reason):
    _, groups = triggermesh
    assert reason in next(members[name] for members in groups.values() if name in members)


def test_an_invalid_object_fails_the_check_with_its_place_and_no_secret(triggermesh):
    result, _ = triggermesh
    assert (result.returncode, "/dev/stdin:1" in result.stderr) == (2, True)
    assert "hunter2" not in result.stdout + result.stderr


def test_knatives_policy_and_the_broker_that_it_covers_need_a_change():
    policy = resource("eventing.knative.dev/v1alpha1", "EventPolicy", "only-us", spec={})
    sequence = resource("flows.knative.dev/v1", "Sequence", "steps", spec={})
    _, groups = report_on([*broker("b", "MTChannelBasedBroker"), policy, sequence])
    assert [list(members) for members in groups.values()] == [
        [],
        ["Sequence shop/steps"],
        ["Broker shop/b", "EventPolicy shop/only-us"],
    ]


def test_what_the_original_generated_stays_with_it():
    channel = resource("messaging.knative.dev/v1", "InMemoryChannel", "steps-kn-sequence-0")
    channel["metadata"]["ownerReferences"] = [
        {"apiVersion": "flows.knative.dev/v1", "kind": "Sequence", "name": "steps"}
    ]
    _, groups = report_on([channel])
    (reason,) = groups["Stays with the original: 1"].values()
    assert "made it for Sequence 'steps'" in reason


def test_a_target_whose_secret_is_not_exported_stays():
    _, groups = report_on([at("http://adapter.shop.svc", target("partner", "https://api.test", BASIC))])
    assert "but not its Secrets" in groups["Stays with the original: 1"]["CloudEventsTarget shop/partner"]


def test_a_transform_stays_while_it_has_an_address_and_else_has_none_for_what_stays():
    (hub,) = broker("b", "MTChannelBasedBroker")
    staying, moving = (
        at("http://a-jsonata.shop.svc", transform("a", sink=to(hub))),
        transform("b", sink=to(hub)),
    )
    watcher = resource("sources.knative.dev/v1", "ApiServerSource", "w", spec={"sink": to(moving)})
    runs, stays, changes = report_on([hub, staying, moving, watcher])[1].values()
    assert "EventTransform shop/b" in runs
    assert (
        "remove its status, or its --resolve. Its sink Broker shop/b moves" in stays["EventTransform shop/a"]
    )
    assert "EventTransform shop/b, which has no address here" in changes["ApiServerSource shop/w"]


def test_an_export_that_moves_whole_passes():
    hub = broker("b", "MTChannelBasedBroker")
    result, groups = report_on([*hub, trigger("t", "b", to(resource("v1", "Service", "web")))])
    assert result.returncode == 0
    assert list(groups) == ["Runs here: 2", "Stays with the original: nothing", "Needs a change: nothing"]


@pytest.mark.parametrize("kind", ["Broker", "KafkaChannel"])
def test_a_kafka_login_with_oauthbearer_fails_the_check_before_a_takeover(kind):
    login = {
        "protocol": "SASL_SSL",
        "sasl.mechanism": "OAUTHBEARER",
        "tokenProvider": "MSKAccessTokenProvider",
    }
    settings = {"bootstrap.servers": "kafka.test", "auth.secret.ref.name": "login"}
    shared = [
        resource("v1", "Secret", "login", stringData=login),
        resource("v1", "ConfigMap", "kafka-broker-config", data=settings),
        resource("v1", "ConfigMap", "kafka-channel-config", data=settings),
    ]
    of_kafka = {"eventing.knative.dev/broker.class": "Kafka"}
    hub = resource("eventing.knative.dev/v1", "Broker", "hub", of_kafka, spec={})
    items = [
        *placed([hub if kind == "Broker" else kafka_channel("hub")], namespace="shop", uid="1"),
        *placed(shared, namespace="knative-eventing"),
    ]
    result = run("check", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    assert result.returncode == 2
    assert "knative-eventing/login, sasl.mechanism is OAUTHBEARER, which is not supported" in result.stdout


@pytest.mark.parametrize(
    ("of_the_source", "of_its_secret", "flags", "has_a_report"),
    [
        ({}, {}, [], False),
        ({"creationTimestamp": None}, {"uid": "1", "creationTimestamp": "2030-01-02T03:04:05Z"}, [], False),
        ({}, {}, ["--migration"], True),
        ({"creationTimestamp": "2030-01-02T03:04:05Z"}, {}, [], True),
    ],
)
def test_only_an_export_gets_the_report_unasked(of_the_source, of_its_secret, flags, has_a_report):
    items = source("s", "http://127.0.0.1:1", {"u": "p"})
    items[0]["metadata"] |= of_the_source
    items[1]["metadata"] |= of_its_secret
    result = run("check", "-f", "-", *flags, input="\n---\n".join(map(json.dumps, items)))
    assert (result.returncode, "Runs here: 1" in result.stdout) == (0, has_a_report)
