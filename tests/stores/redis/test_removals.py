"""What a removed trigger's backlog holds on Redis, after restarts and beside other replicas."""

import pytest

from gateway.plan.model import Capacity
from tests.support.in_process import Log, event, until

pytestmark = pytest.mark.parametrize("rig", ["Redis"], indirect=True)

DAY = 24 * 3600


def removal_stamps(rig, trigger):
    consumers = rig.redis.xinfo_consumers("s", trigger.group)
    return [each["name"] for each in consumers if each["name"].startswith(b"removed-at-")]


async def has_pending_entries(rig, trigger):
    await rig.usage()
    return rig.redis.xpending("s", trigger.group)["pending"]


@pytest.mark.parametrize("ran_it_too", [False, True])
async def test_a_clock_step_just_after_another_replicas_stamp_drops_no_backlog(rig, ran_it_too):
    trigger, other = rig.trigger("t", ready=False), rig.replica("other")
    other.triggers = (trigger,)
    rig.configure(*[trigger] * ran_it_too)
    await rig.usage()
    other.start()
    await other.send("e")
    other.configure()
    await other.stop()
    rig.clock.step = 8 * DAY
    rig.configure()

    for _ in range(4):
        await rig.usage()
        await rig.advance(400)
    assert ([each[:2] for each in await rig.listed("stranded")], rig.losses) == ([("t", "e")], [])


async def test_a_restored_trigger_loses_the_stamp_of_each_replica_before_it_gets_an_event(rig):
    rig.configure(trigger := rig.trigger("t", ready=False))
    await rig.usage()
    rig.configure()
    await rig.usage()
    rig.redis.xgroup_createconsumer("s", trigger.group, "removed-at-1000")
    assert len(removal_stamps(rig, trigger)) == 2

    rig.configure(trigger)
    await rig.send("e")
    assert removal_stamps(rig, trigger) == []


async def test_a_stamp_that_another_replica_made_too_early_does_not_cut_the_backlog_short(rig):
    rig.configure(trigger := rig.trigger("t", ready=False))
    await rig.send("e")
    rig.configure()
    rig.redis.xgroup_createconsumer("s", trigger.group, "removed-at-1000")
    await rig.stop()

    rig.start()
    for _ in range(3):
        await rig.usage()
        await rig.advance(400)
    assert ([each[:2] for each in await rig.listed("stranded")], rig.losses) == ([("t", "e")], [])


@pytest.mark.parametrize("meanwhile", ["never had the trigger", "removes it first", "starts without it"])
async def test_the_last_events_of_a_killed_replica_are_in_its_removed_triggers_backlog(rig, meanwhile):
    trigger, old = rig.trigger("t", ready=False), rig.replica("old")
    rig.configure(*[trigger] * (meanwhile == "removes it first"))
    await rig.usage()
    old.triggers = (trigger,)
    old.start()
    await old.send("saved")
    await until(lambda: has_pending_entries(rig, trigger))
    await old.kill()
    rig.configure()
    if meanwhile == "starts without it":
        await rig.stop()
        rig.start()
    await rig.usage()
    # As if the old replica had lived a little longer, and been killed just after it accepted this.
    second = int(max(removal_stamps(rig, trigger)).removeprefix(b"removed-at-"))
    rig.add_entry("last", entry_id=f"{second + 2}000-0")

    for _ in range(4):
        await rig.usage()
        await rig.advance(10)
    await rig.send("after the removal")
    await rig.usage()
    assert [event_id for _, event_id, _ in await rig.listed("stranded")] == ["saved", "last"]


async def test_backlogs_are_listed_although_another_replica_has_just_dropped_one(rig):
    rig.configure(*(triggers := [rig.trigger(name, ready=False) for name in ("dropped", "kept")]))
    await rig.send("e")
    rig.configure()
    for _ in range(3):
        await rig.usage()
        await rig.advance(400)
    rig.redis.xgroup_destroy("s", triggers[0].group)
    assert [each[:2] for each in await rig.listed("stranded")] == [("kept", "e")]


async def test_a_removed_triggers_backlog_is_not_taken_for_empty_before_it_is_collected(rig):
    """A former store that seems empty is closed and forgotten."""
    rig.configure(rig.trigger("t", ready=False))
    await rig.usage()
    await rig.kill()
    rig.add_entry("unread")
    rig.triggers = ()
    rig.start()
    while not (usage := await rig.usage()).is_complete:
        await rig.advance(1)
    assert [each.backlog.events for each in usage.removed.values()] == [1]


async def test_what_was_trimmed_while_a_broker_had_no_trigger_is_no_loss(rig):
    log = Log(rig, 202)
    rig.capacity = Capacity(max_events=10)
    rig.configure(trigger := rig.trigger("t"))
    await rig.send("before")
    await until(lambda: log.delivered)
    rig.configure()
    for _ in range(3):
        await rig.usage()
        await rig.advance(10)
    await rig.broker.send_batch(map(event, range(9)), {})
    for _ in range(2):
        await rig.usage()
    assert rig.redis.xlen("s") == 8

    rig.configure(trigger)
    await rig.send("after")
    await until(lambda: "after" in log.delivered)
    await rig.usage()
    assert rig.losses == []
