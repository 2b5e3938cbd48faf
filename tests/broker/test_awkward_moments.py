"""A crash, an edit or a shortage of memory that falls between two steps of a delivery."""

import asyncio
import sqlite3

import pytest

from gateway.broker import workers
from gateway.broker.brokers import Brokers
from gateway.plan.model import BrokerPlan
from gateway.stores.data_dir import DataDir
from gateway.stores.sqlite.store_class import SqliteConfig
from gateway.stores.sqlite.waiting import Waiting
from gateway.stores.store_class import StoreEnvironment
from gateway.telemetry.outputs import Telemetry
from tests.support.in_process import Log, event, until

pytestmark = pytest.mark.parametrize("rig", ["Embedded"], indirect=True)


def runner_of(rig, name):
    return rig.broker.dispatcher.runners[name]


async def is_drained(rig):
    await rig.advance(10)
    return await rig.backlog() == 0


async def test_an_event_in_flight_is_delivered_after_its_trigger_crashes_with_an_idle_worker(
    rig, monkeypatch
):
    monkeypatch.setattr(workers, "IDLE_SECONDS", 3600)
    log = Log(rig, lambda _: asyncio.Event().wait() if log.ids == ["slow"] else 202)
    rig.configure(rig.trigger("t"))
    runner = runner_of(rig, "t")
    await rig.send("slow")
    await until(lambda: log.attempts)
    await rig.send("fast")
    await until(lambda: log.delivered and runner.attempts_in_flight == 1)

    with monkeypatch.context() as patch:
        patch.setattr(runner.queue, "take", lambda *_: 1 / 0)
        runner.refill.expect(rig.clock.steady())
        await until(lambda: rig.crashes)
    await until(lambda: is_drained(rig))
    await until(rig.is_at_rest)
    held = rig.services.memory.events.used
    assert (log.ids, held, rig.crashes.pop()) == (["slow", "fast", "slow"], 0, "the trigger t")


async def test_a_store_that_is_replaced_twice_in_a_second_stays_open_with_its_events(rig, tmp_path):
    Log(rig, 503)
    environment = StoreEnvironment(
        data_dir=DataDir(tmp_path / "data"),
        instance_name="me",
        denied_networks=(),
        bytes_for_each_trigger=lambda: 1,
    )
    brokers = Brokers(environment, rig.services, Telemetry())
    async with asyncio.TaskGroup() as tasks:

        async def use_store(*, in_memory):
            plan = BrokerPlan(
                "b", SqliteConfig(in_memory=in_memory), triggers=(rig.trigger("t", reply=None),)
            )
            brokers.apply([plan], rig.sink_at, tasks)
            await asyncio.sleep(0)
            return brokers.running["b"]

        first = await use_store(in_memory=True)
        await first.send(event("e"), {})
        await use_store(in_memory=False)
        await use_store(in_memory=True)
        await first.monitor.measure_again()
        await use_store(in_memory=False)
        # The first replacement's check of the former store comes after a second.
        await asyncio.sleep(1.1)
        is_open = first in brokers.former.values()
        await brokers.drain(0)
    assert is_open


async def test_adding_a_trigger_does_not_repeat_the_event_that_another_has_in_flight(rig):
    gate = asyncio.Event()

    async def respond(_name):
        await gate.wait()
        return 202

    log = Log(rig, respond)
    rig.configure(busy := rig.trigger("t"))
    runner = runner_of(rig, "t")
    await rig.usage()
    await rig.send("e")
    await until(lambda: log.attempts)
    rig.configure(busy, rig.trigger("new"))
    entries, _ = await runner.queue.take(10, 10_000)
    gate.set()
    assert entries == []


async def test_a_removed_triggers_events_are_listed_after_the_files_first_page_was_destroyed(rig, tmp_path):
    rig.configure(rig.trigger("t", ready=False))
    await rig.usage()
    thread = rig.broker.store.thread

    def destroy_the_first_page(_database):
        thread.close_database()
        with (tmp_path / "events.db").open("r+b") as file:
            file.write(bytes([255]) * 4096)

    await thread.call(destroy_the_first_page)
    await rig.send("e")
    rig.configure()
    await rig.usage()
    assert [each[:2] for each in await rig.listed("stranded")] == [("t", "e")]


async def test_a_restored_trigger_gets_its_gap_after_a_read_of_that_failed(rig, monkeypatch):
    log, without_a_row, reads = Log(rig, 202), Waiting.without_a_row, []

    def fail_once(*arguments):
        reads.append(None)
        if len(reads) == 1:
            raise sqlite3.OperationalError("too late")
        return without_a_row(*arguments)

    rig.configure(trigger := rig.trigger("t"))
    await rig.usage()
    rig.configure()
    await rig.send("e")
    await until(lambda: rig.broker.store.reader.cursor > 1)
    monkeypatch.setattr(Waiting, "without_a_row", fail_once)
    rig.configure(trigger)
    assert (await until(lambda: log.ids), len(reads)) == (["e"], 2)
