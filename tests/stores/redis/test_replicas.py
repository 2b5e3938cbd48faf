"""What one replica of the gateway does about another's work on Redis."""

import pytest

from gateway.broker.services import READ_BYTES
from gateway.stores import records
from gateway.stores.redis.entries import fields_for
from gateway.stores.redis.pending import DUE_IDLE_MILLISECONDS, WAITING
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


async def test_what_another_replica_left_waiting_goes_before_what_this_one_takes_over(rig):
    """The large event makes a read fail once it has claimed its entries, so those have to be taken over."""
    log = Log(rig, 202)
    rig.configure(trigger := rig.trigger("t", ordered=True))
    await rig.send("first")
    await until(lambda: log.delivered)
    await rig.usage()
    await until(rig.is_at_rest)

    left = rig.add_entry("left")
    rig.redis.xreadgroup(rig.broker.store.membership.reader, "gateway:other", {"s": ">"}, noack=True)
    rig.redis.xclaim("s", trigger.group, WAITING, 0, [left], idle=DUE_IDLE_MILLISECONDS, force=True)
    rig.add_entry("large", bytes(2 * READ_BYTES))
    await rig.send("last")
    await until(lambda: len(log.delivered) == 4)
    assert log.delivered == ["first", "left", "large", "last"]
