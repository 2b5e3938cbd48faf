"""Events that wait on Kafka are offsets, so that any number of them leaves the trigger reading."""

import asyncio
import contextlib
import random
import secrets
import tracemalloc

import pytest

from gateway.plan.model import Capacity, TriggerPlan
from gateway.stores import records
from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.kafka.store import KafkaStore
from gateway.stores.kafka.waiting import WaitingEvents, WaitingMemory, WaitingRow
from gateway.stores.start_notes import StartNotes
from gateway.stores.store import FIRST_POSITION, UNTRIED, Failure, NextEntryTooLarge, Progress
from gateway.values.quantities import KIB, MIB
from tests.support.in_process import event, until

FAILED_ONCE = Progress(1, 5.0)


class Reader:
    """Plays the broker's part for one trigger, whose cache has the smallest size."""

    def __init__(self, servers, folder, memory=None, **trigger):
        self.topic = topic = f"t{secrets.token_hex(4)}"
        self.losses, self.seen = [], []
        self.store = KafkaStore(
            KafkaConfig(client={"bootstrap.servers": servers}, topic=topic, partitions=4),
            (),
            StartNotes(folder, topic),
            lambda events, _cause: self.losses.append(events),
            lambda: 64 * KIB,
            waiting_memory=memory,
        )
        self.plan = TriggerPlan("t", f"{topic}.t", ready=True, **trigger)
        self.store.configure(Capacity(), [self.plan])
        self.queue = self.store.queue(self.plan, lambda _: None)

    @contextlib.asynccontextmanager
    async def reading(self, handle):
        """Give each new entry to `handle`, for the length of the block."""

        async def read():
            while True:
                for entry in await self.store.read(2 * MIB):
                    self.seen.append(id_of(entry))
                    handle(entry)
                    self.store.passed(entry)

        task = asyncio.create_task(read())
        try:
            async with self.queue.open():
                yield
        finally:
            task.cancel()
            await self.store.close()

    async def send(self, ids, key="k", size=0):
        await self.store.append([record(each, key, size) for each in ids])

    def fail(self, entry):
        self.queue.requeue(entry, FAILED_ONCE, 0)

    async def take_all(self):
        taken = []
        while True:
            entries, seconds = await self.queue.take(256, 2 * MIB)
            taken += entries
            for entry in entries:
                self.queue.finish(entry)
            if seconds:
                return taken

    async def usage(self):
        return await self.store.maintain()


def record(event_id, key="k", size=0):
    return records.pack(event(event_id, str(event_id).encode().ljust(size), partitionkey=key), {})


def id_of(entry):
    return records.unpack(entry.record)[0].attributes["id"]


def texts(numbers):
    return [str(each) for each in numbers]


@pytest.fixture
def reader_of(kafka_servers, tmp_path):
    return lambda **more: Reader(kafka_servers, tmp_path, **more)


async def test_scattered_events_come_back_whole_with_their_progress(reader_of):
    reader = reader_of()
    failing = texts([*range(0, 6000, 300), *range(6000, 6020)])
    sent = {}

    def handle(entry):
        if id_of(entry) in failing:
            sent[id_of(entry)] = entry.record
            reader.fail(entry)

    async with reader.reading(handle):
        for number in range(0, 6000, 300):
            await reader.send([number], size=70 * KIB)
            await reader.send(range(number + 1, number + 300))
        await reader.send(range(6000, 6020), key="other", size=10 * KIB)
        await until(lambda: len(reader.seen) == 6020)
        with pytest.raises(NextEntryTooLarge):
            await reader.queue.take(1, KIB)
        taken = await reader.take_all()
    assert {id_of(entry): entry.record for entry in taken} == sent
    assert [entry.progress for entry in taken] == [FAILED_ONCE] * len(failing)


async def test_a_scan_lists_the_waiting_events_of_all_partitions_as_they_were_read(reader_of):
    reader = reader_of(order_by="partitionkey")
    async with reader.reading(lambda entry: reader.queue.requeue(entry, FAILED_ONCE, 3600)):
        for first in range(0, 2000, 100):
            await reader.send(range(first, first + 100), key=str(first))
        await until(lambda: len(reader.seen) == 2000)
        listed, start, are_all = [], FIRST_POSITION, False
        while not are_all:
            entries, are_all = await reader.queue.scan(start, 300, MIB)
            listed += entries
            start = entries[-1].position + 1
        assert (await reader.usage()).backlogs[reader.plan.group].events == 2000
    assert [id_of(entry) for entry in listed] == reader.seen
    assert len({entry.partition for entry in listed}) > 1
    assert all(entry.due_in > 3000 for entry in listed)


async def test_waiting_events_that_retention_has_removed_are_counted(mock_kafka, tmp_path):
    reader = Reader(mock_kafka.servers, tmp_path)
    async with reader.reading(lambda entry: id_of(entry).startswith("bad") and reader.fail(entry)):
        # The mock keeps 5 MB of a partition.
        for name in ("bad0", "bad1", *range(7), "bad2"):
            await reader.send([name], size=900_000)
            await until(lambda name=name: str(name) in reader.seen)
        assert [id_of(entry) for entry in await reader.take_all()] == ["bad2"]
        assert (await reader.usage()).backlogs[reader.plan.group].events == 0
    assert sum(reader.losses) == 2


async def test_a_blocked_partition_of_an_ordered_trigger_is_not_read_on_and_stops_no_other(reader_of):
    reader = reader_of(ordered=True)

    def handle(entry):
        if id_of(entry).isdecimal():
            reader.queue.requeue(entry, UNTRIED, 0)

    async def finish_a_page():
        for entry in (await reader.queue.scan(FIRST_POSITION, 256, MIB))[0]:
            finished.append(id_of(entry))
            reader.queue.finish(entry)
        return len(finished) == 5000

    async with reader.reading(handle):
        await reader.send(range(5000), key="a")
        await until(lambda: len(reader.seen) >= 1000)
        for number in range(20):
            await reader.send([f"other{number}"], key="d")
            await until(lambda number=number: f"other{number}" in reader.seen)
        assert len(reader.seen) < 1500
        finished = []
        await until(finish_a_page)
    assert finished == texts(range(5000))


async def test_a_burst_is_fetched_only_as_fast_as_it_is_delivered_until_an_attempt_fails(reader_of):
    reader = reader_of()
    ahead, finished = [], []

    async def finish_a_few():
        ahead.append(len(reader.seen) - len(finished))
        for entry in (await reader.queue.take(20, MIB))[0]:
            finished.append(entry)
            reader.queue.finish(entry)
        return len(finished) >= 2000

    async with reader.reading(lambda entry: reader.queue.requeue(entry, UNTRIED, 0)):
        await reader.send(range(6000))
        await until(finish_a_few)
        assert max(ahead) < 1000
        await until(lambda: len(reader.seen) > len(finished))
        (entry,), _ = await reader.queue.take(1, MIB)
        reader.queue.requeue(entry, FAILED_ONCE, 3600)
        await until(lambda: len(reader.seen) == 6000)


async def test_at_the_bound_of_memory_a_trigger_says_so_and_reads_on_as_events_finish(reader_of):
    reader = reader_of(memory=WaitingMemory(400 * KIB))
    finished = []

    async def problem():
        return (await reader.usage()).read_problems.get(reader.plan.group)

    async def finish_all():
        finished.extend(await reader.take_all())
        return len(finished) == 3000

    async with reader.reading(reader.fail):
        await reader.send(range(3000))
        assert "So many of its events wait" in await until(problem)
        assert 1000 < len(reader.seen) < 2000
        await until(finish_all)
    assert sorted(map(id_of, finished)) == sorted(texts(range(3000)))


def test_a_trigger_gets_half_of_the_memory_that_is_left():
    memory = WaitingMemory(1000)
    assert [memory.may_grow("first", used) for used in (499, 500)] == [True, False]
    assert [memory.may_grow("second", used) for used in (249, 250)] == [True, False]
    memory.release("first")
    assert memory.may_grow("second", 499)


def test_waiting_events_stay_in_order_whatever_comes_and_goes():
    chance, waiting, model = random.Random(1), WaitingEvents(), {}
    for step in range(20_000):
        position = chance.randrange(4000)
        assert waiting.pop(position) == model.pop(position, None)
        if chance.random() < (0.9 if step < 12_000 else 0.05):
            model[position] = WaitingRow(
                position, position + 7, chance.random(), 1.5, step, step % 2 == 0, UNTRIED
            )
            waiting.add(model[position])
        if step % 500 == 0:
            assert list(waiting.rows_from(position)) == sorted(
                row for row in model.values() if row.position >= position
            )
            due = [row for block in waiting.blocks if block.due <= 0.01 for row in block.due_rows(0.01)]
            assert sorted(due) == sorted(row for row in model.values() if row.due <= 0.01)
            assert (len(waiting), waiting.overflow) == (
                len(model),
                sum(r.is_overflow for r in model.values()),
            )


@pytest.mark.parametrize(
    "progress",
    [
        lambda _: UNTRIED,
        lambda number: Progress(1, number / 7),
        lambda number: Progress(1, number / 7, Failure(f"status {number}", 500, bytes(200))),
    ],
    ids=["untried", "failed", "on its way to the dead-letter sink"],
)
def test_waiting_events_take_no_more_memory_than_they_are_charged(progress):
    tracemalloc.start()
    try:
        waiting = WaitingEvents()
        for number in range(10_000):
            waiting.add(WaitingRow(number, number, 0, 0, 100, False, progress(number)))
        used, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert used <= waiting.memory < 1.5 * used
