"""What one replica of the gateway does about another's work on Redis."""

import pytest

from gateway.broker.stores import records
from gateway.broker.stores.redis.entries import fields_for
from tests.support.in_process import Log, event, until

pytestmark = pytest.mark.parametrize("rig", ["Redis"], indirect=True)


async def test_what_a_dead_replica_had_only_read_is_taken_over_in_seconds(rig):
    """Until then, the stream cannot be trimmed, and an ordered trigger waits."""
    log = Log(rig, 202)
    rig.configure(trigger := rig.trigger("t", ordered=True))
    await rig.usage()
    reader = rig.broker.store.membership.reader
    pipeline = rig.redis.pipeline()
    pipeline.execute_command("XADD", "s", "*", *fields_for(records.pack(event("read"), {})))
    entry_id, _ = pipeline.xreadgroup(reader, "gateway:dead", {"s": ">"}).execute()
    await rig.send("later")
    await rig.usage()
    assert log.attempts == []

    rig.redis.xclaim("s", reader, "gateway:dead", 0, [entry_id], idle=5000)

    async def lag():
        await rig.usage()
        await rig.advance(1)
        return next(
            each["lag"] for each in rig.redis.xinfo_groups("s") if each["name"] == trigger.group.encode()
        )

    async def has_caught_up():
        return await lag() == 0 and len(log.delivered) == 2

    await until(has_caught_up, 20)
    assert log.delivered == ["read", "later"]


async def test_a_restored_trigger_loses_the_mark_of_each_replica_before_it_gets_an_event(rig):
    rig.configure(trigger := rig.trigger("t", ready=False))
    await rig.usage()
    rig.configure()
    await rig.usage()
    rig.redis.xgroup_createconsumer("s", trigger.group, "removed-at-1000")
    assert len(removal_marks(rig, trigger)) == 2

    rig.configure(trigger)
    await rig.send("e")
    assert removal_marks(rig, trigger) == []


async def test_a_mark_that_another_replica_made_too_early_does_not_cut_the_backlog_short(rig):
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


def removal_marks(rig, trigger):
    consumers = rig.redis.xinfo_consumers("s", trigger.group)
    return [each["name"] for each in consumers if each["name"].startswith(b"removed-at-")]
