"""What the Plan says about a trigger: its retries, its limits, and what it keeps while it is paused."""

import pytest

from tests.rigs.manifests import broker, trigger
from tests.support.plans import resolved

URL = "http://10.0.0.1"


def only_trigger(resolution):
    (found,) = (each for hub in resolution.plan.brokers for each in hub.triggers)
    return found


@pytest.mark.parametrize("on_broker", [False, True])
@pytest.mark.parametrize(
    ("delivery", "outlasts_outages"),
    [
        ({}, True),
        ({"timeout": "PT1S", "backoffDelay": "PT1S", "format": "json"}, True),
        ({"retry": 0}, False),
        ({"retry": 3}, False),
        ({"deadLetterSink": {"uri": URL}}, False),
    ],
)
def test_only_retry_or_a_dead_letter_sink_ends_retries_before_a_day(delivery, outlasts_outages, on_broker):
    of_broker, own = (delivery, {}) if on_broker else ({}, delivery)
    planned = only_trigger(resolved([*broker("b", delivery=of_broker), trigger("t", "b", URL, delivery=own)]))
    assert planned.delivery.outlasts_outages is outlasts_outages
    if not outlasts_outages:
        assert planned.delivery.retries == delivery.get("retry", 0)
