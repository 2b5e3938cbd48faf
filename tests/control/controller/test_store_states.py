"""From the health of a pod's stores, through its report, to the statuses."""

import asyncio
import importlib.util

import msgspec
import pytest

from gateway.broker.brokers import Brokers, StoreHealth
from gateway.broker.services import BrokerServices
from gateway.control.controller.conditions import render
from gateway.control.controller.store_states import ReceivedReports
from gateway.control.feeds.store_reports import ReportDrafter, StoreReport, store_id
from gateway.control.resolver.settings import ClusterPolicy
from gateway.http.server.limits import Limits
from gateway.plan.model import BrokerPlan
from gateway.stores.data_dir import DataDir
from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.redis.config import RedisConfig, SentinelConfig
from gateway.stores.sqlite.store_class import SqliteConfig
from gateway.stores.store_class import StoreEnvironment
from gateway.telemetry.outputs import Telemetry
from tests.rigs.manifests import broker, reference_to, resource, source, trigger
from tests.support.channels import channel_config, channel_with_kafka_template, kafka_channel
from tests.support.in_process import until
from tests.support.plans import placed, resolved
from tests.support.triggermesh import core_broker, redis_broker

WORKS = ("True", None)
FAILS = ("False", "StoreUnavailable")
NOT_REPORTED = ("Unknown", "StoreNotReported")
NO_POD = ("False", "NoBrokerPod")
EMBEDDED = BrokerPlan("b", SqliteConfig())


def test_a_stores_id_is_the_one_that_pods_of_other_versions_report():
    on_redis = resolved(placed(broker("r", "Redis", {"redis.stream": "s"}), namespace="shop-prod")).plan
    assert [store_id(each) for each in (*on_redis.brokers, EMBEDDED)] == ["2otlRDH8-9jO", "ej76Q04mP9C8"]


class Controller:
    """Resolves some manifests, and hears the reports of pods."""

    def __init__(self, *manifests, **policy):
        self.resolution = resolved(manifests or broker("b"), cluster=ClusterPolicy(standalone=True, **policy))
        self.received, self.texts = ReceivedReports(0), {}

    def hear(self, pod, problem=None, *, at=0, is_last=False):
        ids = tuple(store_id(each) for each in self.resolution.plan.brokers if each.store)
        found = {"failing": {problem: ids}} if problem else {"working": ids}
        report = StoreReport(pod, is_last=is_last, written_at=str(at), **found)
        self.texts[pod] = msgspec.json.encode(report).decode()
        self.received.update(self.texts, at)

    def statuses(self, at=0):
        statuses = self.received.states(at).added_to(self.resolution.statuses, self.resolution.plan)
        return {(each.key.kind, each.key.name): render(each, 1, {}, "now") for each in statuses}

    def condition(self, name="Ready", of=("Broker", "b"), at=0):
        return next(each for each in self.statuses(at)[of]["conditions"] if each["type"] == name)

    def verdict(self, *args, **kwargs):
        condition = self.condition(*args, **kwargs)
        return condition["status"], condition.get("reason")


def test_every_kind_with_a_store_shows_its_state_and_keeps_its_address():
    controller = Controller(
        *broker("b"),
        resource("messaging.knative.dev/v1", "Channel", "c"),
        resource("messaging.knative.dev/v1", "InMemoryChannel", "m"),
        channel_config("kafka.test"),
        channel_with_kafka_template("k"),
        kafka_channel("k"),
        core_broker("MemoryBroker", "mb"),
        redis_broker("rb", "redis.test:6379"),
    )
    assert len(hubs := controller.statuses()) == 7
    for problem, verdict in ((None, WORKS), ("it is down", FAILS), (None, WORKS)):
        controller.hear("pod", problem)
        assert {controller.verdict(name, hub) for hub in hubs for name in ("Ready", "StoreReady")} == {
            verdict
        }
        assert {controller.verdict("Deployed", hub) for hub in hubs} == {WORKS}
        assert all(status["address"]["url"] for status in controller.statuses().values())


def test_an_outage_gives_its_cause_and_leaves_sources_and_triggers_as_they_are():
    (hub,) = broker("b")
    controller = Controller(hub, *source("s", {"ref": reference_to(hub)}), trigger("t", "b", "http://a.test"))
    controller.hear("pod")
    before = controller.statuses()
    controller.hear("pod", "Redis: Connection refused.")
    assert [key for key, status in controller.statuses().items() if status != before[key]] == [
        ("Broker", "b")
    ]
    assert controller.condition()["message"].startswith("The store fails: Redis: Connection refused. ")


def test_a_failing_store_comes_before_another_problem_and_an_untried_one_after_it():
    missing = {"ref": {"apiVersion": "v1", "kind": "Service", "name": "missing"}}
    controller = Controller(*broker("b", delivery={"deadLetterSink": missing}))
    assert (controller.verdict(), controller.verdict("StoreReady")) == (
        ("False", "SinkNotFound"),
        NOT_REPORTED,
    )
    controller.hear("pod", "it is down")
    assert controller.verdict() == FAILS


def test_with_two_replicas_only_the_broker_whose_store_lives_in_one_pod_is_not_ready():
    controller = Controller(
        *broker("b"), *broker("r", "Redis", {"redis.address": "a.test"}), broker_replicas=2
    )
    controller.hear("pod")
    assert controller.verdict() == ("False", "NeedsOneReplica")
    assert "Set the chart's broker.replicas to 1" in controller.condition()["message"]
    assert controller.verdict(of=("Broker", "r")) == WORKS


def test_a_store_that_fails_in_one_of_two_pods_fails_and_that_pod_is_named():
    controller = Controller()
    controller.hear("one")
    controller.hear("two", "no route to host")
    assert "in 1 of 2 broker pods, such as two: no route to host" in controller.condition()["message"]


def test_the_report_of_a_pod_that_is_gone_expires_and_one_that_is_renewed_does_not():
    controller = Controller()
    controller.hear("gone", "it is down")
    controller.hear("alive")
    controller.hear("alive", at=40)
    assert [controller.verdict(at=at) for at in (44, 45, 84, 85)] == [FAILS, WORKS, WORKS, NO_POD]
    assert controller.received.expired(45) == ["gone"]


def test_a_stopping_pods_report_counts_until_its_replacement_has_tried_the_store():
    controller = Controller()
    controller.hear("old", "it is down", is_last=True)
    assert controller.verdict() == FAILS
    controller.hear("new")
    assert controller.verdict() == WORKS


def test_a_store_is_unknown_until_the_first_report_is_overdue():
    controller = Controller()
    controller.received.expect_no_report(100)
    assert [controller.verdict(at=at) for at in (144, 145)] == [NOT_REPORTED, NO_POD]


def test_no_report_expires_while_the_controller_cannot_watch():
    controller = Controller()
    controller.hear("pod")
    controller.received.restart_timeouts(600)
    assert controller.verdict(at=601) == WORKS


def test_a_report_on_a_brokers_former_store_says_nothing_about_its_new_one():
    before, after = (
        Controller(*broker("b", "Redis", {"redis.address": host})) for host in ("a.test", "b.test")
    )
    before.hear("pod")
    after.received.update(before.texts, 0)
    assert after.verdict() == NOT_REPORTED


@pytest.mark.parametrize("text", ["", "[]", '{"pod": 1}', '{"more": ' + "[" * 100_000], ids=len)
def test_a_report_that_cannot_be_read_is_left_out(text):
    controller = Controller()
    controller.texts["odd"] = text
    controller.hear("pod")
    assert controller.verdict() == WORKS


def test_a_store_that_flaps_fails_at_once_and_works_only_after_ten_good_seconds():
    drafter = ReportDrafter("pod")
    problems = [None, *["down", None, None] * 20, *[None] * 20]
    reports = [drafter.draft([StoreHealth(EMBEDDED, True, each)], now) for now, each in enumerate(problems)]
    assert [now for now in range(1, len(reports)) if reports[now] != reports[now - 1]] == [1, 68]
    assert reports[-1] == StoreReport("pod", working=(store_id(EMBEDDED),))


def test_a_cause_that_keeps_changing_is_reported_twice_a_minute():
    drafter = ReportDrafter("pod")
    reports = [drafter.draft([StoreHealth(EMBEDDED, True, f"error {now}")], now) for now in range(61)]
    assert {cause for report in reports for cause in report.failing} == {"error 0", "error 30", "error 60"}


def test_a_store_that_has_not_been_tried_is_left_out():
    assert ReportDrafter("pod").draft([StoreHealth(EMBEDDED, False, None)], 0) == StoreReport("pod")


def test_two_thousand_stores_with_long_causes_all_fit_in_a_small_report():
    stores = [StoreHealth(BrokerPlan(f"b{n}", SqliteConfig()), True, f"{n} {'é' * 500}") for n in range(2000)]
    report = ReportDrafter("pod").draft(stores, 0)
    assert sum(map(len, report.failing.values())) == 2000
    assert len(msgspec.json.encode(report)) < 48_000


@pytest.mark.parametrize(
    "store",
    [
        RedisConfig((("a.test", 1),), "s", password="very\nsecret-and-long"),
        RedisConfig((("a.test", 1),), "s", sentinel=SentinelConfig("m", password="very secret")),
        KafkaConfig({"bootstrap.servers": "a.test", "sasl.password": "very secret"}, "t"),
    ],
)
def test_a_password_that_the_server_repeats_stays_out_of_the_report(store):
    health = StoreHealth(BrokerPlan("b", store), True, "unknown command 'AUTH', with args: 'very secret-a'")
    (cause,) = ReportDrafter("pod").draft([health], 0).failing
    assert cause == "unknown command 'AUTH', with args: '[the rest may hold a password]"


async def health_of(store, folder):
    environment = StoreEnvironment(
        data_dir=DataDir(folder), instance_name="pod", denied_networks=(), bytes_for_each_trigger=lambda: 1
    )
    brokers = Brokers(environment, BrokerServices(Limits()), Telemetry())
    async with asyncio.TaskGroup() as tasks:
        brokers.apply([BrokerPlan("b", store), BrokerPlan("paused")], lambda _: None, tasks)
        (health,) = await until(lambda: [each for each in brokers.health() if each.was_tried])
        await brokers.drain(0)
    return health


async def test_a_store_that_cannot_be_opened_has_its_cause_too(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    health = await health_of(KafkaConfig({"bootstrap.servers": "a.test"}, "t"), tmp_path)
    assert "needs the Kafka client" in health.problem


async def test_what_a_server_that_is_no_redis_says_stays_out_of_the_report(tmp_path):
    def greet(_reader, writer):
        writer.write(b"220 private banner\r\n")
        connections.append(writer)

    connections = []
    async with await asyncio.start_server(greet, "127.0.0.1") as server:
        health = await health_of(RedisConfig((server.sockets[0].getsockname(),), "s"), tmp_path)
        for each in connections:
            each.close()
    (cause,) = ReportDrafter("pod").draft([health], 0).failing
    assert ("protocol error" in cause.lower(), "banner" in cause) == (True, False)
