"""Kafka's retention cannot be prevented. The operator is warned before it, and told what it took."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from gateway.plan.model import Capacity, TriggerPlan
from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.kafka.store import KafkaStore
from gateway.stores.records import Parked
from gateway.stores.start_notes import StartNotes
from gateway.values.quantities import MIB
from tests.stores.kafka.test_waiting import FAILED_ONCE, record
from tests.support.brokers import NO_ADDRESS, Kit
from tests.support.in_process import ManualClock, until
from tests.support.waiting import eventually

DAY = 24 * 3600
# The mock keeps five of them in a partition.
LARGE = 900_000


class Case:
    """A store of one partition, whose triggers read nothing."""

    def __init__(self, front, folder):
        self.clock, self.losses = ManualClock(), []
        config = KafkaConfig(client={"bootstrap.servers": front.servers}, topic="t", partitions=1)
        self.store = KafkaStore(
            config,
            (),
            StartNotes(folder, "t"),
            lambda events, _cause: self.losses.append(events),
            lambda: MIB,
            self.clock.for_the_broker(),
        )

    def configure(self, *names):
        self.store.configure(Capacity(), [TriggerPlan(name, name, ready=False) for name in names])

    async def send(self, count, size=0):
        for number in range(count):
            await self.store.append([record(number, size=size)])

    async def park(self, count, size=0):
        for number in range(count):
            await self.store.parked.add(Parked("a", "why", 0, record(number, size=size)))

    async def near_retention(self):
        """Measure until the store has had a new look at the records' times."""
        await self.store.maintain()
        self.clock.advance(60)
        return set((await self.store.maintain()).near_retention)

    async def until_near(self, *names):
        async def is_so():
            return await self.near_retention() == set(names)

        await until(is_so)


@pytest.fixture
async def case(kafka_front, tmp_path):
    made = Case(kafka_front, tmp_path)
    made.configure("a")
    await made.store.maintain()
    yield made
    await made.store.close()


def test_the_log_the_page_and_a_metric_warn_until_the_backlog_is_delivered(request, serve, sink, mock_kafka):
    config = {"bootstrap.servers": mock_kafka.servers, "default.topic.config.retention.ms": "100"}
    kit = Kit(request, "Kafka", config)
    gateway = serve([*kit.broker(), kit.trigger("t", NO_ADDRESS)])
    assert kit.post(gateway, "waiting") == 202
    (line,) = eventually(lambda: gateway.logged("store needs attention"))
    assert f"will soon remove the oldest unfinished events of {kit.label('t')}" in line["problem"]
    assert any(line["problem"] in alert for alert in gateway.status()["alerts"])
    eventually(lambda: gateway.metric("gateway_trigger_near_retention", trigger=kit.label("t")) == 1)
    gateway.reload([*kit.broker(), kit.trigger("t", sink.url)])
    eventually(lambda: not (gateway.metric("gateway_trigger_near_retention") or gateway.status()["alerts"]))


async def test_the_warning_goes_by_the_topics_own_retention_and_the_time_that_has_passed(case, kafka_front):
    kafka_front.topics["t"].settings["retention.ms"] = str(100 * DAY * 1000)
    await case.send(1)
    case.configure("a", "with no backlog")
    case.clock.advance(70 * DAY)
    case.clock.step = 1000 * DAY
    assert await case.near_retention() == set()
    case.clock.advance(6 * DAY)
    await case.until_near("a")
    case.configure()
    assert await case.near_retention() == {"a"}
    kafka_front.topics["t"].settings["retention.ms"] = "-1"
    await case.until_near()


async def test_only_the_trigger_whose_backlog_nearly_fills_retention_bytes_is_named(case, kafka_front):
    kafka_front.topics["t"].settings["retention.bytes"] = "400000"
    await case.store.append([record(number, size=1000) for number in range(300)])
    case.configure("a", "later")
    await case.send(30, size=1000)
    await case.until_near("a")


async def test_parked_events_are_at_risk_only_in_a_topic_that_is_not_compacted(case, kafka_front):
    await case.park(1)
    case.clock.advance(6 * DAY)
    assert await case.near_retention() == set()
    kafka_front.topics["t.parked"].settings["cleanup.policy"] = "delete"
    await case.until_near("a")
    (warning,) = (await case.store.maintain()).warnings
    assert "parked events of a from the topic t.parked" in warning


async def test_what_a_paused_trigger_loses_is_counted_as_it_goes(case):
    async with case.store.queue(TriggerPlan("a", "a", ready=False), lambda _: None).open():
        for lost in (3, 11):
            await case.send(8, LARGE)
            await case.store.maintain()
            assert (await case.store.maintain()).backlogs["a"].events == 5
            assert sum(case.losses) == lost


async def test_the_warning_stays_while_removed_events_wait_in_memory(case):
    queue = case.store.queue(TriggerPlan("a", "a", ready=True), lambda _: None)
    async with queue.open():
        await case.send(1)
        await until(lambda: queue.fetched)
        queue.requeue(entry := queue.fetched[0], FAILED_ONCE, 3600)
        case.store.passed(entry)
        await case.send(8, LARGE)
        usage = await case.store.maintain()
        assert usage.near_retention == ["a"]
        assert "has removed unfinished events of a from the topic t" in usage.warnings[0]
        queue.finish(entry)
        while queue.fetched:
            case.store.passed(queue.fetched[0])
        assert (await case.store.maintain()).warnings == []


async def test_failed_events_that_a_paused_trigger_has_lost_leave_its_backlog(case, kafka_front):
    async def has_counted_a_loss():
        await case.store.maintain()
        return case.losses

    await case.send(2, LARGE)
    with closing(Consumer({"bootstrap.servers": kafka_front.servers, "group.id": "b"})) as consumer:
        consumer.commit(offsets=[TopicPartition("t", 0, 0, "gateway 2 2")], asynchronous=False)
    case.configure("b")
    async with case.store.queue(TriggerPlan("b", "b", ready=False), lambda _: None).open():
        await case.send(6, LARGE)
        await until(has_counted_a_loss)
        usage = await case.store.maintain()
    assert (usage.backlogs["b"].events, case.losses) == (5, [3])


async def test_what_a_removed_trigger_loses_is_counted(case):
    await case.send(4, LARGE)
    case.configure()
    await case.store.maintain()
    await case.send(4, LARGE)
    assert (await case.store.maintain()).removed["a"].backlog.events == 1
    assert case.losses == [3]


async def test_parked_events_that_retention_removes_are_counted(case):
    await case.park(4, LARGE)
    await case.store.maintain()
    await case.park(4, LARGE)
    assert (await case.store.maintain()).parked["a"].events == 5
    assert case.losses == [3]


async def test_a_parked_topic_that_is_missing_for_more_than_a_moment_is_a_loss(case, mock_kafka):
    unknown_topic = 3
    await case.park(2)
    await case.store.maintain()
    for error, seconds in ((unknown_topic, 1), (0, 1000), (unknown_topic, 1000)):
        mock_kafka.fail_topic("t.parked", error)
        await case.store.maintain()
        assert case.losses == []
        case.clock.advance(seconds)
    await case.store.maintain()
    assert case.losses == [2]
