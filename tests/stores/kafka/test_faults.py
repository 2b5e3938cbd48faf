"""The Kafka store through restarts, and through each error that Kafka can give to each of our requests.

A group takes the mock nine seconds to join again. So one gateway has a broker and a mock for each case, and
all cases run at once.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from enum import IntEnum

import pytest
from confluent_kafka import KafkaError

from tests.rigs.stores import MockKafka
from tests.support import needs
from tests.support.brokers import Kit, ids_at
from tests.support.waiting import eventually


class Request(IntEnum):
    PRODUCE = 0
    FETCH = 1
    LIST_OFFSETS = 2
    METADATA = 3
    OFFSET_COMMIT = 8
    OFFSET_FETCH = 9
    FIND_COORDINATOR = 10
    JOIN_GROUP = 11
    HEARTBEAT = 12
    LEAVE_GROUP = 13
    SYNC_GROUP = 14
    INIT_PRODUCER_ID = 22


# _TRANSPORT makes the mock close the connection.
OF_A_LEADER = (
    "_TRANSPORT",
    "UNKNOWN_TOPIC_OR_PART",
    "LEADER_NOT_AVAILABLE",
    "NOT_LEADER_FOR_PARTITION",
    "REQUEST_TIMED_OUT",
    "KAFKA_STORAGE_ERROR",
    "TOPIC_AUTHORIZATION_FAILED",
)
OF_EPOCHS = ("FENCED_LEADER_EPOCH", "UNKNOWN_LEADER_EPOCH", "OFFSET_NOT_AVAILABLE", "REPLICA_NOT_AVAILABLE")
OF_A_COORDINATOR = (
    "_TRANSPORT",
    "COORDINATOR_LOAD_IN_PROGRESS",
    "COORDINATOR_NOT_AVAILABLE",
    "NOT_COORDINATOR",
)
OF_A_GROUP = (*OF_A_COORDINATOR, "GROUP_AUTHORIZATION_FAILED")
OF_A_MEMBER = (*OF_A_GROUP, "UNKNOWN_MEMBER_ID", "REBALANCE_IN_PROGRESS")
ERRORS = {
    Request.PRODUCE: (*OF_A_LEADER, "NOT_ENOUGH_REPLICAS", "NOT_ENOUGH_REPLICAS_AFTER_APPEND", "INVALID_MSG"),
    Request.FETCH: (*OF_A_LEADER, *OF_EPOCHS),
    Request.LIST_OFFSETS: (*OF_A_LEADER, *OF_EPOCHS),
    Request.METADATA: ("UNKNOWN_TOPIC_OR_PART", "LEADER_NOT_AVAILABLE", "TOPIC_AUTHORIZATION_FAILED"),
    Request.OFFSET_COMMIT: (
        *OF_A_MEMBER,
        "ILLEGAL_GENERATION",
        "REQUEST_TIMED_OUT",
        "TOPIC_AUTHORIZATION_FAILED",
    ),
    Request.OFFSET_FETCH: (*OF_A_GROUP, "UNSTABLE_OFFSET_COMMIT", "TOPIC_AUTHORIZATION_FAILED"),
    Request.FIND_COORDINATOR: OF_A_GROUP,
    Request.JOIN_GROUP: (*OF_A_MEMBER, "INCONSISTENT_GROUP_PROTOCOL"),
    Request.HEARTBEAT: (*OF_A_MEMBER, "ILLEGAL_GENERATION"),
    Request.LEAVE_GROUP: OF_A_GROUP,
    Request.SYNC_GROUP: (*OF_A_MEMBER, "ILLEGAL_GENERATION"),
    Request.INIT_PRODUCER_ID: (*OF_A_COORDINATOR, "CLUSTER_AUTHORIZATION_FAILED"),
}


class Case:
    """A broker with one trigger, on a mock of its own."""

    def __init__(self, request, started, sink):
        self.mock = started(closing(MockKafka()))
        self.kit = kit = Kit(request, "Kafka", {"bootstrap.servers": self.mock.servers})
        self.mock.create_topic(kit.topic, 2)
        self.trigger = kit.trigger("t", f"{sink.url}/{kit.name}")
        self.manifests = [*kit.broker(), self.trigger]
        self._sink = sink
        self._accepted = set()

    def post(self, gateway, event_id):
        eventually(lambda: self.kit.post(gateway, event_id) == 202)
        self._accepted.add(event_id)

    def is_delivered(self):
        return self._accepted <= set(ids_at(self._sink, f"/{self.kit.name}"))

    def problem(self, gateway):
        return gateway.row_of(self.kit.label("t"))["cannot_read"] or ""


@pytest.fixture
def case(request, started, sink):
    needs.second_tier("Kafka")
    return Case(request, started, sink)


def is_well(gateway, brokers):
    totals = dict.fromkeys(["store_up", "trigger_blocked", "trigger_backlog_events", "lost_events_total"], 0)
    for sample in gateway.samples():
        if (name := sample.name.removeprefix("gateway_")) in totals:
            totals[name] += sample.value
    return totals == {
        "store_up": brokers,
        "trigger_blocked": 0,
        "trigger_backlog_events": 0,
        "lost_events_total": 0,
    }


@pytest.mark.timeout(300)
@pytest.mark.second_tier
def test_no_error_of_any_request_loses_an_event_or_lasts(request, started, serve, sink):
    cases = {
        (kind, error): Case(request, started, sink) for kind, errors in ERRORS.items() for error in errors
    }

    def inject():
        for (kind, error), case in cases.items():
            if kind is Request.METADATA:
                case.mock.fail_topic(case.kit.topic, getattr(KafkaError, error))
            else:
                case.mock.fail_next(kind, getattr(KafkaError, error), times=2)

    def post_to_all(event_id):
        time.sleep(2)
        for case in cases.values():
            case.mock.fail_topic(case.kit.topic, 0)
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(lambda case: case.post(gateway, event_id), cases.values()))

    def wait_for_deliveries():
        give_up = time.monotonic() + 100
        while late := [key for key, case in cases.items() if not case.is_delivered()]:
            assert time.monotonic() < give_up, late
            time.sleep(0.2)

    # First the errors meet a store that is starting.
    for case in cases.values():
        case.mock.count_requests()
    inject()
    gateway = serve([manifest for case in cases.values() for manifest in case.manifests])
    post_to_all("at the start")
    wait_for_deliveries()

    # Then one that is running, and whose trigger leaves its group and joins again for an edit.
    inject()
    post_to_all("while running")
    for case in cases.values():
        case.trigger["spec"]["delivery"] = {"retry": 3}
    gateway.reload([manifest for case in cases.values() for manifest in case.manifests])
    post_to_all("after an edit")
    wait_for_deliveries()
    eventually(lambda: is_well(gateway, len(cases)))
    assert [key for key, case in cases.items() if key[0] not in case.mock.requests_seen()] == []
    gateway.terminate()


def test_the_store_recovers_each_time_that_kafka_restarts(serve, case):
    gateway = serve(case.manifests)
    for restart in range(4):
        case.post(gateway, f"before restart {restart}")
        case.mock.set_up(False)
        if restart == 0:
            eventually(lambda: gateway.metric("gateway_store_up") == 0)
        time.sleep(0.3)
        case.mock.set_up(True)
    case.post(gateway, "after")
    eventually(lambda: case.is_delivered() and is_well(gateway, 1))
    gateway.terminate()


def test_the_first_event_of_a_new_broker_waits_for_its_leaders(serve, case):
    case.mock.fail_next(Request.LIST_OFFSETS, KafkaError.NOT_LEADER_FOR_PARTITION, times=6)
    gateway = serve(case.manifests)
    assert case.kit.post(gateway, "first") == 202
    assert not gateway.logged("store is down")


def test_a_new_trigger_whose_group_is_denied_waits_alone_and_misses_nothing(serve, sink, case):
    gateway = serve(case.manifests)
    case.post(gateway, "before")
    eventually(case.is_delivered)
    # Only a consumer that has not joined yet asks for its group's offsets.
    case.mock.fail_next(Request.OFFSET_FETCH, KafkaError.GROUP_AUTHORIZATION_FAILED, times=1000)
    gateway.reload([*case.manifests, case.kit.trigger("new", f"{sink.url}/new")])
    assert case.kit.post(gateway, "meanwhile") == 202
    (line,) = eventually(lambda: gateway.logged("trigger cannot read"))
    assert f"denies Read on the group {case.kit.group('new')}. Add that ACL" in line["problem"]
    assert gateway.row_of(case.kit.label("new"))["cannot_read"] == line["problem"]
    assert gateway.metric("gateway_trigger_blocked") == gateway.metric("gateway_store_up") == 1
    eventually(lambda: "meanwhile" in sink.ids and case.kit.held(gateway, "new") == (1, 0))

    case.mock.stop_failing(Request.OFFSET_FETCH)
    eventually(lambda: ids_at(sink, "/new") == ["meanwhile"] and is_well(gateway, 1))


@pytest.mark.parametrize(
    ("kind", "error", "cause"),
    [
        (Request.JOIN_GROUP, KafkaError.INCONSISTENT_GROUP_PROTOCOL, "such as Knative's dispatcher"),
        (Request.FETCH, KafkaError.TOPIC_AUTHORIZATION_FAILED, "denies Read on the topic"),
    ],
)
def test_a_trigger_that_cannot_read_says_why(serve, case, kind, error, cause):
    case.mock.fail_next(kind, error, times=1000)
    gateway = serve(case.manifests)
    case.post(gateway, "kept")
    eventually(lambda: cause in case.problem(gateway))
    assert cause in gateway.logged("trigger cannot read")[0]["problem"]
    assert not gateway.logged("store is down")


def test_with_no_rights_on_the_parked_topic_only_parking_fails(serve, sink, case):
    parked_topic = f"{case.kit.topic}.parked"
    case.mock.fail_topic(parked_topic, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    sink.answer = lambda received: 400 if received.id == "bad" else 202
    gateway = serve(case.manifests)
    case.post(gateway, "bad")
    case.post(gateway, "good")
    problem = eventually(lambda: gateway.row_of(case.kit.label("t"))["cannot_park"])
    assert f"{parked_topic}. Add ACLs" in problem
    assert gateway.metric("gateway_trigger_blocked", step="parking") == 1
    assert any(parked_topic in alert for alert in gateway.status()["alerts"])
    eventually(lambda: case.is_delivered() and case.kit.held(gateway, "t") == (1, 0))
    assert gateway.parked_events() == []
    assert not gateway.logged("store is down")
