"""Where the annotation `start-at` has a new trigger begin."""

from datetime import UTC, datetime

import pytest

from gateway.control.resolver.driver import resolve
from gateway.control.resolver.settings import ClusterPolicy
from gateway.plan.model import Start
from tests.rigs.manifests import broker, trigger
from tests.support.brokers import NO_ADDRESS
from tests.support.channels import subscription
from tests.support.plans import catalog_of, placed, settings_with

KEY = "cloudevents-gateway/start-at"
HOUR = 3600


def annotated(annotations, subscriber="http://sink.test", **spec):
    return placed([trigger("t", "b", subscriber, **spec)], annotations=annotations)


def created(manifests, hour):
    return placed(manifests, creationTimestamp=datetime.fromtimestamp(hour * HOUR, UTC).isoformat())


def one_pass(manifests, before=None, **settings):
    return resolve(catalog_of(manifests), settings_with(**settings), before and before.holdings)


def triggers_in(resolution):
    return resolution.plan.brokers[0].triggers


@pytest.mark.parametrize(
    ("value", "start"),
    [
        ("24h", Start(age=24 * HOUR)),
        ("P1D", Start(age=24 * HOUR)),
        ("1970-01-01T00:00:00Z", Start(since=0)),
        ("1970-01-01 03:00:00+01:00", Start(since=2 * HOUR)),
    ],
)
def test_in_files_the_plan_does_not_depend_on_the_clock(value, start):
    assert triggers_in(one_pass(broker("b") + annotated({KEY: value})))[0].start == start


def test_a_subscription_takes_it_too():
    channel = {"apiVersion": "messaging.knative.dev/v1", "kind": "Channel", "metadata": {"name": "c"}}
    reader = placed([subscription("s", channel, "http://sink.test")], annotations={KEY: "1h"})
    assert triggers_in(one_pass([channel, *reader]))[0].start == Start(age=HOUR)


@pytest.mark.parametrize(
    ("value", "broker_created", "hour"),
    [
        ("2h", 1, 8),
        ("1970-01-01T05:00:00Z", 1, 5),
        ("2999-01-01T00:00:00Z", 1, 10),
        ("24h", 7, 7),
        ("24h", 11, 10),
    ],
)
def test_in_a_cluster_it_lies_between_the_brokers_creation_and_the_triggers(value, broker_created, hour):
    manifests = created(broker("b"), broker_created) + created(annotated({KEY: value}), 10)
    (planned,) = triggers_in(one_pass(manifests, cluster=ClusterPolicy(standalone=True)))
    assert planned.start.as_of(99 * HOUR) == Start(hour * HOUR)


@pytest.mark.parametrize(
    "mistaken",
    [
        annotated({KEY: "1h"}, NO_ADDRESS),
        annotated({KEY: "1h", "cloudevents-gateway/max-rate": "fast"}),
        annotated({KEY: "1h"}, filtres=[]),
    ],
)
def test_a_new_trigger_that_another_mistake_pauses_has_its_start(mistaken):
    (planned,) = triggers_in(one_pass(broker("b") + mistaken))
    assert (planned.ready, planned.start) == (False, Start(age=HOUR))


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        ({KEY: "24"}, "start-at is not a time with a zone"),
        ({KEY: "2031-02-03T04:05:06"}, "start-at is not a time with a zone"),
        ({"cloudevents-gateway/startAt": "1h"}, f"the nearest is {KEY}"),
    ],
)
def test_a_bad_value_holds_a_new_trigger_back_and_pauses_any_other(annotations, cause):
    mistaken = broker("b") + annotated(annotations)
    new = one_pass(mistaken, one_pass(broker("b")))
    assert (new.statuses[0].ready, triggers_in(new), triggers_in(one_pass(mistaken, new))) == (True, (), ())
    assert cause in new.statuses[1].problems[0].message

    existing, unknown = one_pass(mistaken, one_pass(broker("b") + annotated({}))), one_pass(mistaken)
    assert [each.ready for each in triggers_in(existing) + triggers_in(unknown)] == [False, False]
