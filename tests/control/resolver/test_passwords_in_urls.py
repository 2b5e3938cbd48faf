"""A password in a manifest's URL gets a note, because whoever may read the resource can read it."""

import pytest

from tests.rigs.manifests import broker, reference_to, resource, source, trigger
from tests.support.plans import resolved

URL = "https://u:hunter2@a.test"
SINK = {"uri": URL}
(BROKER,) = broker("b", "Memory")
CHANNEL = resource("messaging.knative.dev/v1", "InMemoryChannel", "c", spec={})
CORE = "eventing.triggermesh.io/v1alpha1"
CORE_BROKER = resource(CORE, "MemoryBroker", "m", spec={})

WITH_A_PASSWORD = [
    ("sink.uri", source("s", URL)),
    ("sink.uri", source("s", "https://hunter2@a.test")),
    (
        "sink.uri",
        [resource("sources.knative.dev/v1", "PingSource", "s", spec={"schedule": "* * * * *", "sink": SINK})],
    ),
    ("subscriber.uri", [BROKER, trigger("s", "b", URL)]),
    (
        "delivery.deadLetterSink.uri",
        [*broker("s", "Memory", delivery={"deadLetterSink": SINK}), trigger("t", "s", "http://a.test")],
    ),
    (
        "reply.uri",
        [
            CHANNEL,
            resource(
                "messaging.knative.dev/v1",
                "Subscription",
                "s",
                spec={"channel": reference_to(CHANNEL), "reply": SINK},
            ),
        ],
    ),
    (
        "target.uri",
        [
            CORE_BROKER,
            resource(
                CORE, "Trigger", "s", spec={"broker": {"kind": "MemoryBroker", "name": "m"}, "target": SINK}
            ),
        ],
    ),
    (
        "endpoint",
        [resource("targets.triggermesh.io/v1alpha1", "CloudEventsTarget", "s", spec={"endpoint": URL})],
    ),
]


def password_notes(manifests):
    statuses = resolved(manifests).statuses
    assert all(status.ready for status in statuses)
    return [(s.key.name, note) for s in statuses for note in s.notes if "CloudEventsTarget" in note]


@pytest.mark.parametrize(("place", "manifests"), WITH_A_PASSWORD)
def test_the_resource_that_holds_the_password_gets_a_note(place, manifests):
    ((name, note),) = password_notes(manifests)
    assert (name, note.split()[0]) == ("s", f"spec.{place}")
    assert "hunter2" not in note


def test_an_at_sign_in_a_path_is_no_password():
    assert password_notes(source("s", "https://a.test/@shop")) == []
