"""Knative's and TriggerMesh's kinds that the gateway does not run."""

import pytest

from tests.rigs.manifests import broker, reference_to, resource, source, write
from tests.support.plans import placed, resolved
from tests.support.process import run

SEQUENCE = resource("flows.knative.dev/v1", "Sequence", "steps", spec={"steps": []})
BROKER = {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker"}


def policy(**spec):
    return resource("eventing.knative.dev/v1alpha1", "EventPolicy", "p", spec=spec)


def not_ready(manifests, **settings):
    return {s.key.name: s.problems[0].reason for s in resolved(manifests, **settings).statuses if s.problems}


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [
        ("flows.knative.dev/v1", "Parallel"),
        ("messaging.knative.dev/v1beta1", "NatsJetStreamChannel"),
        ("sources.knative.dev/v1", "ApiServerSource"),
        ("routing.triggermesh.io/v1alpha1", "Filter"),
        ("flow.triggermesh.io/v1alpha1", "Transformation"),
    ],
)
def test_a_kind_that_would_handle_events_is_not_ready(api_version, kind):
    assert not_ready([resource(api_version, kind, "x")]) == {"x": "UnsupportedKind"}


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [
        ("apps/v1", "Deployment"),
        ("serving.knative.dev/v1", "Service"),
        ("eventing.knative.dev/v1beta2", "EventType"),
    ],
)
def test_other_kinds_are_skipped(api_version, kind):
    assert resolved([resource(api_version, kind, "x")]).statuses == ()


def test_a_sink_that_runs_elsewhere_is_only_an_address():
    sender = source("s", {"ref": reference_to(SEQUENCE)})
    exported = SEQUENCE | {"status": {"address": {"url": "http://steps.test"}}}
    assert not_ready([*sender, exported]) == {}
    assert not_ready([*sender, SEQUENCE], given_addresses={"sequence/steps": "http://steps.test"}) == {}
    assert not_ready([*sender, SEQUENCE]) == {"s": "SinkNotFound", "steps": "UnsupportedKind"}


@pytest.mark.parametrize(
    ("to", "covered"),
    [
        (None, "a b c"),
        ([{"ref": BROKER | {"name": "a"}}], "a"),
        ([{"selector": BROKER}], "a b"),
        ([{"selector": {"matchLabels": {"tier": "gold"}}}], "b"),
        ([{"selector": BROKER | {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}}], "a"),
        (
            [{"selector": {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["gold"]}]}}],
            "a c",
        ),
        ([{"reff": BROKER | {"name": "a"}}], "a b c"),
        ("unclear", "a b c"),
    ],
)
def test_a_hub_that_an_event_policy_covers_is_not_ready(to, covered):
    manifests = [
        *broker("a"),
        *placed(broker("b"), labels={"tier": "gold"}),
        resource("messaging.knative.dev/v1", "Channel", "c"),
        *placed(broker("elsewhere"), namespace="other"),
        policy(to=to),
    ]
    assert not_ready(manifests) == {"p": "UnsupportedKind"} | dict.fromkeys(
        covered.split(), "EventPolicyNotEnforced"
    )


def test_check_fails_and_names_them(tmp_path):
    result = run("check", "-f", write(tmp_path / "a.yaml", [*broker("b"), policy(), SEQUENCE]))
    assert result.returncode == 2
    for name in ("Broker default/b", "EventPolicy default/p", "Sequence default/steps"):
        assert f"{name}: not Ready" in result.stdout


def test_serve_warns_and_the_guarded_broker_takes_no_event(serve):
    gateway = serve([*broker("guarded"), *broker("free"), policy(to=[{"ref": BROKER | {"name": "guarded"}}])])
    assert [gateway.post_inside(f"/default/{name}").status for name in ("guarded", "free")] == [503, 202]
    levels = {line["resource"]: line["level"] for line in gateway.logged("resource not ready")}
    assert levels == {"Broker default/guarded": "error", "EventPolicy default/p": "warning"}
