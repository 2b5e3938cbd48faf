"""The Plan that a TriggerMesh broker's config becomes."""

import pytest

from gateway.cli.triggermesh.config import BrokerConfig, plan_for
from gateway.plan.model import BrokerPlan, Delivery, Endpoint

URL = "http://a.test"


def planned(trigger):
    plan, _ = plan_for(BrokerConfig.model_validate({"triggers": {"t": trigger}}), BrokerPlan("b"), b"key")
    return plan.brokers[0].triggers[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (None, Delivery(outlasts_outages=True)),
        ({"deadLetterURL": ""}, Delivery(retries=0, outlasts_outages=True)),
        ({"backoffPolicy": "linear"}, Delivery(retries=0, policy="linear", outlasts_outages=True)),
        ({"retry": 0}, Delivery(retries=0, policy="constant")),
        ({"deadLetterURL": URL}, Delivery(retries=0, policy="constant", dead_letter=Endpoint(URL))),
    ],
)
def test_only_retry_or_a_dead_letter_url_ends_retries_before_a_day(options, expected):
    assert planned({"target": {"url": URL}, "deliveryOptions": options}).delivery == expected


def test_a_trigger_with_no_target_keeps_its_filters():
    filters = [{"exact": {"type": "a"}}]
    trigger = planned({"filters": filters})
    assert (trigger.ready, trigger.filters_while_paused, list(trigger.filters)) == (False, True, filters)
