"""The history that a new trigger takes on causes no refusal, and the cap still bounds the store."""

import pytest

from gateway.errors import Refusal
from gateway.plan.model import Capacity, Start
from gateway.stores.kafka.admin import KafkaAdmin
from tests.support.in_process import Log, event, until

CAP = 100
A_DAY_BACK = Start(age=86400)


@pytest.fixture(autouse=True)
def _kafka_finds_any_time_at_the_start(monkeypatch):
    """The mock cannot find an offset by time. Every record here is younger than any start."""
    monkeypatch.setattr(KafkaAdmin, "first_since", lambda admin, topic, _time: admin.starts(topic))


async def with_history(rig, events, **trigger):
    """Add a trigger whose subscriber is down, and wait until the history is its backlog."""
    rig.capacity = Capacity(max_events=CAP, retention=86400)
    rig.configure(rig.trigger("other", filters=({"exact": {"type": "other"}},)))
    await rig.broker.send_batch([event(f"old{each}") for each in range(events)], {})
    await until(lambda: has_backlog(rig, 0))
    rig.clock.advance(60)
    log = Log(rig, 503)
    rig.configure(*rig.triggers, rig.trigger("new", start=A_DAY_BACK, **trigger))
    await until(lambda: has_backlog(rig, events))
    return log


async def has_backlog(rig, events):
    return await rig.backlog() == events


async def accepted_until_full(rig):
    for count in range(4 * CAP):
        try:
            await rig.send(f"live{count}")
        except Refusal:
            return count
    return 4 * CAP


@pytest.mark.parametrize("rig", ["Embedded", "Redis", "Kafka"], indirect=True)
async def test_a_trigger_that_holds_history_has_the_whole_cap_for_new_events(rig):
    await with_history(rig, 40)
    for count in range(CAP):
        await rig.send(f"live{count}")


@pytest.mark.parametrize("rig", ["Embedded"], indirect=True)
async def test_events_that_are_delivered_meanwhile_use_up_none_of_that_room(rig):
    log = await with_history(rig, 80, filters=({"exact": {"type": "t"}},))
    log.status = lambda event_id: 202 if event_id == "other" else 503
    for _ in range(3):
        await rig.broker.send_batch([event("other", type="other")] * (CAP // 2), {})
        await until(lambda: has_backlog(rig, 80))
    assert await accepted_until_full(rig) >= CAP


@pytest.mark.parametrize("rig", ["Embedded"], indirect=True)
async def test_restarts_do_not_make_room_without_end(rig):
    await with_history(rig, 40)
    for _ in range(4):
        await accepted_until_full(rig)
        await rig.stop()
        rig.clock.advance(1)
        rig.start()
    assert await accepted_until_full(rig) == 0
    assert await rig.backlog() == 3 * CAP


@pytest.mark.parametrize("rig", ["Kafka"], indirect=True)
async def test_kafka_delivers_the_history(rig):
    log = await with_history(rig, 3)
    log.status = 202
    await until(lambda: rig.clock.advance(1) or len(set(log.delivered)) == 3)
