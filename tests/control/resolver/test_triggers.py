"""What the Plan says about a trigger: its retries, limits and order, and what it keeps while it is paused."""

import pytest

from gateway.control.controller.conditions import render
from gateway.control.feeds.plan_secret import decode_plan
from gateway.control.resolver.annotations import ORDER_BY
from gateway.control.resolver.catalog import Unread
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.kinds.triggers import ORDER_ANNOTATION, TriggerKind
from gateway.control.resolver.settings import ClusterPolicy, PlanSize
from gateway.control.resources.model import ObjectKey
from gateway.plan import codec
from gateway.plan.model import Delivery
from tests.rigs.manifests import broker, reference_to, resource, trigger
from tests.support.plans import after_plan, catalog_of, placed, resolved, settings_with

URL = "http://10.0.0.1"
MISSING = {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "missing"}}
FILTERS = [{"exact": {"type": "a"}}]
ORDERED, BY_KEY = {ORDER_ANNOTATION: "ordered"}, {ORDER_BY: "partitionkey"}
LOST_DEAD_LETTERS = {"retry": 2, "deadLetterSink": MISSING}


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


def limited(kind, **limits):
    """A Trigger or a Subscription with these annotations, after its hub."""
    annotations = {f"cloudevents-gateway/{name.replace('_', '-')}": value for name, value in limits.items()}
    if kind == "Trigger":
        return broker("b") + placed([trigger("t", "b", URL)], annotations=annotations)
    channel = resource("messaging.knative.dev/v1", "Channel", "c")
    spec = {"channel": reference_to(channel), "subscriber": {"uri": URL}}
    return [channel, resource("messaging.knative.dev/v1", kind, "t", annotations, spec=spec)]


@pytest.mark.parametrize("kind", ["Trigger", "Subscription"])
@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, (64, None)),
        ({"max_concurrency": "1", "max_rate": "0.5"}, (1, 0.5)),
        ({"max_concurrency": 1000, "max_rate": 20}, (1000, 20)),
    ],
)
def test_annotations_set_the_limits(kind, limits, expected):
    planned = only_trigger(resolved(limited(kind, **limits)))
    assert planned.ready
    assert (planned.max_concurrency, planned.max_rate) == expected


@pytest.mark.parametrize("kind", ["Trigger", "Subscription"])
@pytest.mark.parametrize(
    ("limits", "fix"),
    [
        *(({"max_concurrency": bad}, "from 1 to 1000") for bad in (0, "1001", "-1", "1.5", "many", True)),
        *(({"max_rate": bad}, "such as 50 or 0.5") for bad in (0, "-1", "inf", "nan", "1e-320", "5/s")),
        ({"max_rat": "5"}, "the nearest is cloudevents-gateway/max-rate"),
        *(
            ({typo: "subject"}, "the nearest is cloudevents-gateway/order-by")
            for typo in ("orderby", "order")
        ),
        *(
            ({"order_by": bad}, "order-by must name one attribute, such as partitionkey")
            for bad in ("", "partitionKey", "ce-subject", "a,b", "data.id", "subject\n", "größe", True)
        ),
        ({"order_by": "data"}, "data is the event's body"),
        *(({"when_full": bad}, "must be refuse or drop-oldest") for bad in ("drop", "drop-newest", True)),
    ],
)
def test_a_bad_annotation_pauses_the_trigger_with_the_fix(kind, limits, fix):
    resolution = resolved(limited(kind, **limits))
    (problem,) = resolution.statuses[-1].problems
    assert fix in problem.message
    assert not only_trigger(resolution).ready


@pytest.mark.parametrize("kind", ["Trigger", "Subscription"])
@pytest.mark.parametrize("name", ["partitionkey", "subject", "2ndkey", "a" * 30])
def test_any_attribute_can_order_a_trigger(kind, name):
    planned = only_trigger(resolved(limited(kind, order_by=name)))
    assert (planned.ready, planned.order_by, planned.ordered) == (True, name, False)


@pytest.mark.parametrize("order", ["ordered", "unordered"])
def test_order_by_takes_the_place_of_delivery_order(order):
    both = placed([trigger("t", "b", URL)], annotations=BY_KEY | {ORDER_ANNOTATION: order})
    planned = only_trigger(resolved([*broker("b"), *both]))
    assert (planned.ready, planned.order_by, planned.ordered) == (True, "partitionkey", False)


def test_a_bad_order_by_pauses_only_its_trigger_which_keeps_its_filters():
    bad = placed([trigger("bad", "b", URL, filters=FILTERS)], annotations={ORDER_BY: "Key"})
    (hub,) = resolved([*broker("b"), *bad, trigger("good", "b", URL)]).plan.brokers
    paused, other = hub.triggers
    assert (paused.ready, paused.filters_while_paused, list(paused.filters)) == (False, True, FILTERS)
    assert other.ready


def test_the_mark_in_a_triggers_status_is_not_taken_for_a_misspelt_annotation():
    marked = trigger("t", "b", URL) | {"status": {"annotations": {"cloudevents-gateway/served": "true"}}}
    assert only_trigger(resolved([*broker("b"), marked])).ready


@pytest.mark.parametrize(("of_broker", "own"), [(LOST_DEAD_LETTERS, {}), ({}, LOST_DEAD_LETTERS)])
def test_a_trigger_runs_without_its_unresolved_dead_letter_sink(of_broker, own):
    resolution = resolved([*broker("b", delivery=of_broker), trigger("t", "b", URL, delivery=own)])
    planned = only_trigger(resolution)
    assert (planned.ready, planned.delivery) == (True, Delivery(retries=2))
    conditions = {each["type"]: each for each in render(resolution.statuses[-1], 1, {}, "now")["conditions"]}
    assert conditions["DeadLetterSinkResolved"]["status"] == "False"
    assert "Meanwhile delivery goes on" in conditions["DeadLetterSinkResolved"]["message"]


def test_an_unresolved_subscriber_beside_the_dead_letter_sink_still_pauses():
    manifests = [*broker("b"), trigger("t", "b", MISSING, delivery=LOST_DEAD_LETTERS)]
    assert not only_trigger(resolved(manifests)).ready


@pytest.mark.parametrize("is_first_listing", [True, False])
def test_a_trigger_waits_only_for_the_first_look_at_its_dead_letter_sink(is_first_listing):
    catalog = catalog_of([*broker("b"), trigger("t", "b", URL, delivery=LOST_DEAD_LETTERS)])
    key = ObjectKey("serving.knative.dev", "Service", "default", "missing")
    catalog.unread_sinks = {key: Unread("Not listed.", is_transient=True, is_first_listing=is_first_listing)}
    assert only_trigger(resolve(catalog, settings_with())).ready is not is_first_listing


def in_cluster(manifests, previous=None, **plan_size):
    """Resolve as a controller does, which may have read the last Plan back from its Secret."""
    policy = ClusterPolicy(standalone=True, plan_size=PlanSize(**plan_size))
    before = previous and decode_plan(codec.encode(previous.plan))
    settings = settings_with(cluster=policy)
    return resolve(catalog_of(manifests), settings, after_plan(before, settings))


def filters_while_paused(resolution):
    planned = only_trigger(resolution)
    assert not planned.ready
    return list(planned.filters) if planned.filters_while_paused else None


VALID = [*broker("b"), trigger("t", "b", URL, filters=FILTERS)]
INVALID = [*broker("b"), trigger("t", "b", URL, filtres=FILTERS)]


@pytest.mark.parametrize(
    "manifests",
    [
        [*broker("b"), trigger("t", "b", MISSING, filters=FILTERS)],
        [*broker("b"), trigger("t", "b", MISSING, filter={"attributes": {"type": "a"}})],
        [*broker("b", "Redis"), trigger("t", "b", URL, filters=FILTERS)],
        [*broker("b"), trigger("t", "b", f"{URL}/{'x' * 40_000}", filters=FILTERS)],
    ],
    ids=["no subscriber", "attributes filter", "broker not Ready", "too large"],
)
def test_a_paused_trigger_has_the_filters_of_its_spec(manifests):
    assert filters_while_paused(in_cluster(manifests)) == FILTERS


@pytest.mark.parametrize("hub", [broker("b"), broker("b", "Redis")], ids=["Ready", "not Ready"])
def test_an_invalid_trigger_keeps_its_last_filters_through_every_resolve(hub):
    first = in_cluster([*hub, INVALID[-1]], in_cluster(VALID))
    assert filters_while_paused(first) == FILTERS
    assert in_cluster([*hub, INVALID[-1]], first) == first


def test_a_trigger_that_was_never_valid_keeps_every_event():
    first = in_cluster(INVALID)
    assert (filters_while_paused(first), filters_while_paused(in_cluster(INVALID, first))) == (None, None)


def test_a_new_trigger_does_not_inherit_the_filters_of_a_deleted_namesake():
    before = in_cluster(placed(VALID, creationTimestamp="2031-01-01T00:00:00Z"))
    after = in_cluster(placed(INVALID, creationTimestamp="2031-01-02T00:00:00Z"), before)
    assert filters_while_paused(after) is None


def test_a_trigger_whose_filters_cannot_be_encoded_stays_in_the_plan(monkeypatch):
    monkeypatch.setattr(TriggerKind, "filters", lambda *_: ({"exact": {"type": "\ud800"}},))
    assert filters_while_paused(in_cluster(VALID)) is None


@pytest.mark.parametrize("limit", [{"total": 8000}, {"namespace": 4000}])
def test_paused_filters_take_only_spare_room(limit):
    def teams(**more):
        large = [{"exact": {"type": "x" * 1000}}]
        paused = [trigger(f"p{number}", "b", MISSING, filters=large, **more) for number in range(8)]
        team = [*broker("b"), *paused, trigger("working", "b", URL)]
        return placed(team, namespace="one") + placed(team, namespace="two")

    first = in_cluster(teams(), **limit)
    triggers = [each for hub in first.plan.brokers for each in hub.triggers]
    assert len(triggers) == 18
    assert [each.name for each in triggers if each.ready] == ["one/working", "two/working"]
    assert 0 < sum(each.filters_while_paused for each in triggers) < 16
    assert sum(map(codec.size_of, (*first.plan.sources, *first.plan.brokers))) <= 8000
    rejected = in_cluster(teams(misspelt=1), first, **limit)
    assert rejected.plan.without_not_ready() == first.plan.without_not_ready()


@pytest.mark.parametrize(
    ("class_name", "replicas", "annotations", "is_ready"),
    [
        *(("Redis", 2, each, False) for each in (ORDERED, BY_KEY, ORDERED | BY_KEY)),
        *(("Redis", 1, each, True) for each in (ORDERED, BY_KEY)),
        ("Redis", 2, {}, True),
        *(("Kafka", 2, each, True) for each in (ORDERED, BY_KEY)),
    ],
)
def test_an_ordered_trigger_is_paused_where_replicas_would_break_its_order(
    class_name, replicas, annotations, is_ready
):
    config = {"redis.address": "redis:6379"} if class_name == "Redis" else {"bootstrap.servers": "kafka:9092"}
    manifests = [*broker("b", class_name, config), *placed([trigger("t", "b", URL)], annotations=annotations)]
    resolution = resolved(manifests, cluster=ClusterPolicy(standalone=True, broker_replicas=replicas))
    problems = [problem for status in resolution.statuses for problem in status.problems]
    assert only_trigger(resolution).ready is is_ready
    assert [each.reason for each in problems] == ([] if is_ready else ["NeedsOneReplica"])
    assert all(each.message.endswith(f"or remove {' and '.join(annotations)}.") for each in problems)
