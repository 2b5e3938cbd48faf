"""Which former stores are open, and for how long they keep their events."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from gateway.broker import former_stores
from gateway.broker.brokers import Brokers
from gateway.plan.model import BrokerPlan, TriggerPlan
from gateway.stores.data_dir import DataDir
from gateway.stores.redis.config import RedisConfig
from gateway.stores.sqlite.store_class import SqliteConfig
from gateway.stores.store_class import StoreEnvironment
from gateway.telemetry.outputs import Telemetry
from tests.rigs.programs import free_port
from tests.support.in_process import event, until

pytestmark = pytest.mark.parametrize("rig", ["Embedded"], indirect=True)


@pytest.fixture
def telemetry():
    return Telemetry()


@pytest.fixture
def process(rig, tmp_path, monkeypatch, telemetry):
    """Runs the brokers of one process, and yields them with a function that applies plans."""
    monkeypatch.setattr(former_stores, "CHECK_SECONDS", 0.01)

    @asynccontextmanager
    async def run():
        environment = StoreEnvironment(
            data_dir=DataDir(tmp_path / "data"),
            instance_name="me",
            denied_networks=(),
            bytes_for_each_trigger=lambda: 1,
        )
        brokers = Brokers(environment, rig.services, telemetry)
        async with asyncio.TaskGroup() as tasks:
            yield brokers, lambda *plans: brokers.apply(plans, lambda _: None, tasks)
            await brokers.drain(0)

    return run


def paused(name, *, in_memory=False):
    return BrokerPlan(f"broker/{name}", SqliteConfig(in_memory=in_memory), triggers=(TriggerPlan("t", "t"),))


async def fill(brokers):
    await asyncio.gather(*(each.send(event("e"), {}) for each in brokers.running.values()))


async def test_a_team_that_deletes_many_memory_brokers_ends_only_its_own_former_stores(process):
    names = ["quiet/b", *(f"busy/b{number}" for number in range(10))]
    async with process() as (brokers, apply):
        apply(*(paused(name, in_memory=True) for name in names))
        await fill(brokers)
        apply()
        await until(lambda: len(brokers.former) == 8)
        assert "broker/quiet/b (former Memory)" in brokers.former


async def test_the_count_of_lost_events_outlasts_the_store_that_lost_them(process, telemetry):
    async with process() as (brokers, apply):
        apply(paused("a/b", in_memory=True))
        await fill(brokers)
        apply()
    samples = [each for family in telemetry.metrics.registry.collect() for each in family.samples]
    assert [each.value for each in samples if each.name == "gateway_lost_events_total"] == [1]


async def test_a_former_store_that_was_down_for_long_is_found_again(process, monkeypatch):
    monkeypatch.setattr(former_stores, "LONGEST_DOWN_SECONDS", 0.1)
    nobody = (("127.0.0.1", free_port()),)
    old, new = (BrokerPlan(f"broker/a/{name}", RedisConfig(nobody, name)) for name in ("old", "new"))
    async with process() as (brokers, apply):
        apply(old, new)
        apply(new)
        await until(lambda: not brokers.former)
    async with process() as (brokers, apply):
        apply(new)
        assert list(brokers.former) == ["broker/a/old (former Redis)"]


async def test_a_former_store_beyond_the_limit_is_opened_when_another_is_empty(process, monkeypatch):
    monkeypatch.setattr(former_stores, "MOST_OPEN", 1)
    async with process() as (brokers, apply):
        apply(paused("a/full"))
        await fill(brokers)
        apply(paused("a/full"), paused("z/empty"))
        await brokers.running["broker/z/empty"].monitor.measure_again()
    async with process() as (brokers, apply):
        apply()
        assert list(brokers.former) == ["broker/z/empty (former Embedded)"]
        await until(lambda: list(brokers.former) == ["broker/a/full (former Embedded)"])


async def test_the_store_of_a_broker_that_is_not_ready_is_no_former_store(process):
    async with process() as (brokers, apply):
        apply(paused("a/b"))
        await fill(brokers)
    async with process() as (brokers, apply):
        apply(BrokerPlan("broker/a/b"))
        assert not brokers.former
        apply()
        assert list(brokers.former) == ["broker/a/b (former Embedded)"]


async def test_the_stores_of_another_running_process_are_left_alone(process):
    async with process() as (brokers, apply), process() as (others, apply_to_others):
        apply(paused("a/b"))
        await fill(brokers)
        apply_to_others()
        assert not others.former


async def test_the_note_of_a_shared_store_has_no_password_and_borrows_none_from_another_team(
    process, tmp_path
):
    def on_redis(name):
        return BrokerPlan(f"broker/{name}", RedisConfig((("127.0.0.1", 1),), name, password="hush"))

    async with process() as (_, apply):
        apply(on_redis("a/old"), on_redis("b/old"))
    notes = [each.read_text() for each in (tmp_path / "data").rglob("*.json")]
    assert ["hush" in each for each in notes] == [False, False]
    async with process() as (brokers, apply):
        apply(on_redis("a/new"))
        assert list(brokers.former) == ["broker/a/old (former Redis)"]


async def test_a_broker_that_is_restored_after_weeks_keeps_its_backlogs_until_its_triggers_follow(rig):
    rig.configure(rig.trigger("t", ready=False))
    await rig.send("e")
    rig.broker.retire()
    await rig.usage()
    await rig.advance(14 * 24 * 3600)
    await rig.usage()
    rig.configure()
    await rig.usage()
    await rig.usage()
    assert ([each[:2] for each in await rig.listed("stranded")], rig.losses) == ([("t", "e")], [])
