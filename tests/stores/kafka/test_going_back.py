"""A partition that comes back shorter, as after an unclean election, is counted and read again from there."""

import asyncio
import contextlib

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from gateway.plan.model import Capacity, TriggerPlan
from gateway.stores.kafka.admin import KafkaAdmin
from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.kafka.store import KafkaStore
from gateway.stores.start_notes import StartNotes
from gateway.values.quantities import MIB
from tests.rigs.stores import MockKafka
from tests.stores.kafka.test_waiting import FAILED_ONCE, id_of, record
from tests.support.in_process import until


class Case:
    """One trigger on a topic of one partition. It finishes only the events whose ids start with `new`."""

    def __init__(self, front, spare, folder):
        self.losses, self.seen = [], []
        self.topic_id = "first"
        self._front, self._spare, self._folder = front, spare, folder

    @contextlib.asynccontextmanager
    async def running(self, *, ready=True):
        config = KafkaConfig(client={"bootstrap.servers": self._front.servers}, topic="t", partitions=1)
        notes = StartNotes(self._folder, "t")
        self.store = KafkaStore(config, (), notes, lambda *loss: self.losses.append(loss), lambda: MIB)
        plan = TriggerPlan("t", "g", ready=ready)
        self.store.configure(Capacity(), [plan])
        self._queue = self.store.queue(plan, lambda _: None)
        try:
            async with self._queue.open():
                yield
        finally:
            await self.store.close()

    async def send(self, name, count):
        await self.store.append([record(f"{name}{number}") for number in range(count)])

    async def read_until(self, last):
        def has_seen_it():
            for entry in list(self._queue.fetched):
                self.seen.append(id_of(entry))
                if not id_of(entry).startswith("new"):
                    self._queue.requeue(entry, FAILED_ONCE, 3600)
                self.store.passed(entry)
            return last in self.seen

        await until(has_seen_it)

    def go_back_to(self, end):
        """Hand the partition to a leader that has only this many records."""
        self._spare.create_topic("t", 1)
        producer = Producer({"bootstrap.servers": self._spare.servers})
        for number in range(end):
            producer.produce(
                "t",
                headers={"ce_specversion": "1.0", "ce_id": f"old{number}", "ce_source": "s", "ce_type": "t"},
            )
        assert producer.flush(30) == 0
        self._front.leader = self._spare

    def replace_the_topic(self, records):
        self.go_back_to(records)
        self.topic_id = "second"

    @property
    def counts(self):
        return [events for events, _ in self.losses if events != 0]


@pytest.fixture
def case(kafka_front, started, tmp_path, monkeypatch):
    made = Case(kafka_front, started(contextlib.closing(MockKafka())), tmp_path)

    async def id_of_the_topic(*_):
        return made.topic_id

    # The stand-in's version of the protocol has no ids.
    monkeypatch.setattr(KafkaAdmin, "id_of", id_of_the_topic)
    return made


async def test_a_measurement_counts_the_events_that_are_gone_once(case):
    async with case.running(ready=False):
        await case.send("old", 10)
        case.go_back_to(3)
        await case.store.maintain()
        assert (await case.store.maintain()).backlogs["g"].events == 3
    assert case.counts == [7]
    assert "partition 0 of the topic t went back from offset 10 to 3" in case.losses[0][1]


async def test_new_events_that_fill_the_gap_hide_no_loss_and_are_all_read(case):
    async with case.running():
        await case.send("old", 10)
        await case.read_until("old9")
        case.go_back_to(3)
        await case.send("new", 20)
        await case.read_until("new19")
        await case.store.maintain()
        assert (await case.store.maintain()).backlogs["g"].events == 3
    assert {f"new{number}" for number in range(20)} <= set(case.seen)
    assert case.counts == [7]


async def test_a_loss_while_the_gateway_is_stopped_is_counted_at_its_start(case):
    async with case.running(ready=False):
        await case.send("old", 10)
    case.go_back_to(0)
    async with case.running(ready=False):
        await case.store.maintain()
    assert case.counts == [10]


async def test_events_that_reach_a_replaced_topic_before_a_measurement_are_no_loss(case):
    async with case.running(ready=False):
        await case.send("old", 10)
        await case.store.maintain()
        case.replace_the_topic(records=0)
        for _ in range(2):
            await case.send("new", 2)
        assert (await case.store.maintain()).backlogs["g"].events == 4
    assert case.counts == [10]


async def test_a_topic_that_is_replaced_and_filled_while_the_gateway_is_stopped_is_counted_once(case):
    async with case.running(ready=False):
        await case.send("old", 10)
    case.replace_the_topic(records=20)
    for _ in range(2):
        async with case.running(ready=False):
            await case.store.maintain()
    assert case.counts == [10]


async def test_finished_events_are_no_loss_and_a_paused_trigger_skips_no_new_ones(case, kafka_front):
    settings = {"bootstrap.servers": kafka_front.servers, "group.id": "g"}
    with contextlib.closing(Consumer(settings)) as consumer:
        async with case.running(ready=False):
            await case.send("old", 10)
        consumer.commit(offsets=[TopicPartition("t", 0, 10)], asynchronous=False)
        async with case.running(ready=False):
            await case.store.maintain()
            case.go_back_to(3)
            await case.send("new", 20)
            await until(lambda: consumer.committed([TopicPartition("t", 0)], 30)[0].offset == 3)
    assert case.counts == []


async def test_appends_and_measurements_that_overlap_are_no_loss(case):
    async def measure():
        for _ in range(20):
            await case.store.maintain()

    async def send():
        for _ in range(50):
            await case.send("old", 3)

    async with case.running(ready=False):
        await asyncio.gather(measure(), send(), send(), send())
    assert case.counts == []
