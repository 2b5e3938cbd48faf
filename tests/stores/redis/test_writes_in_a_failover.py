"""Writes and trims at awkward moments of a failover. The store runs alone, so a test decides the order."""

import asyncio
import signal
from contextlib import closing, suppress

import pytest
import redis

from gateway.plan.model import Capacity, TriggerPlan
from gateway.stores import records
from gateway.stores.errors import StoreUnavailable
from gateway.stores.redis import durability
from gateway.stores.redis.config import RedisConfig
from gateway.stores.redis.entries import fields_for
from gateway.stores.redis.maintenance import Maintenance
from gateway.stores.redis.store import RedisStore
from gateway.stores.start_notes import StartNotes
from tests.rigs.redis_failover import OneAddress
from tests.support.in_process import event, until

RECORD = records.pack(event("1"), {})


@pytest.fixture
def losses():
    return []


@pytest.fixture
async def store(started, tmp_path, redis_pair, losses):
    """It connects at its first call, through an address that leads to the first of the pair's ports."""
    config = RedisConfig((("127.0.0.1", started(closing(OneAddress(redis_pair))).port),), "s")
    store = RedisStore(config, "me", (), StartNotes(tmp_path, "s"), lambda _, cause: losses.append(cause))
    store.configure(Capacity(), [TriggerPlan("t", "g")])
    yield store
    await store.close()


def records_for_the_trigger(pair):
    with redis.Redis(port=pair.ports[0], protocol=2) as primary:
        found = primary.xreadgroup("g", "test", {"s": ">"})
    return [fields[b"record"] for _, entries in found for _, fields in entries]


async def test_a_write_that_reaches_the_demoted_primary_goes_to_the_new_one(store, redis_pair):
    await store.maintain()
    redis_pair.wait_until_either_may_die()
    redis_pair.promote_the_replica()
    redis_pair.demote_the_old_primary()
    await store.append([RECORD])
    assert records_for_the_trigger(redis_pair) == [RECORD]


async def test_an_idle_connection_to_the_old_primary_takes_no_write(store, redis_pair):
    await store.maintain()
    redis_pair.wait_until_either_may_die()
    pool = store.session.redis.connection_pool
    # More than the store has opened, so none is left idle.
    busy = [await pool.get_connection() for _ in range(8)]
    old_epoch = store.session.epoch
    redis_pair.promote_the_replica()

    async def has_met_the_new_primary():
        # A round that began on the old primary is refused on the new one.
        with suppress(StoreUnavailable):
            await store.maintain()
        return store.session.epoch != old_epoch

    # While those are busy, the pool makes a new connection, which reaches the new primary.
    await until(has_met_the_new_primary)
    for connection in busy:
        await pool.release(connection)
    await store.append([RECORD])
    assert records_for_the_trigger(redis_pair) == [RECORD]


async def test_a_write_is_taken_by_a_replica_that_was_promoted_before_it_had_the_stream(
    store, redis_pair, losses
):
    await store.maintain()
    redis_pair.promote_the_replica()
    redis.Redis(port=redis_pair.ports[0]).delete("s")
    redis_pair.demote_the_old_primary()
    await store.append([RECORD])
    assert records_for_the_trigger(redis_pair) == [RECORD]
    assert losses == []


async def test_a_replica_that_is_late_when_the_store_connects_still_counts(store, redis_pair):
    primary = redis.Redis(port=redis_pair.ports[0])
    redis_pair.replica.send_signal(signal.SIGSTOP)
    try:
        await until(lambda: primary.info()["slave0"]["lag"] > 1)
        await store.maintain()
    finally:
        redis_pair.replica.send_signal(signal.SIGCONT)
    redis_pair.promote_the_replica()
    await store.append([RECORD])
    assert records_for_the_trigger(redis_pair) == [RECORD]


async def test_an_event_that_is_parked_after_a_promotion_is_parked_on_the_new_primary(store, redis_pair):
    await store.maintain()
    redis_pair.promote_the_replica()
    await store.parked.add(records.Parked("t", "it failed", 0, RECORD))
    assert redis.Redis(port=redis_pair.ports[0]).xlen("s.parked") == 1


async def test_a_connection_that_leads_back_to_the_old_primary_takes_no_write(store, redis_pair):
    await store.maintain()
    redis_pair.promote_the_replica()
    await store.append([RECORD])
    # As when one of several DNS caches still has the old address.
    redis_pair.ports.reverse()
    store.session.client.primary.reconnect()
    with pytest.raises(StoreUnavailable, match="has been replaced"):
        await store.append([RECORD])


async def test_what_was_surveyed_on_the_old_primary_is_not_trimmed_on_the_new_one(
    store, redis_pair, monkeypatch
):
    store.configure(Capacity(retention=0), [TriggerPlan("t", "g")])
    await store.maintain()
    redis_pair.wait_until_either_may_die()
    redis_pair.promote_the_replica()
    new, old = (redis.Redis(port=port, protocol=2) for port in redis_pair.ports)
    new.xadd("s", {"record": RECORD}, "1-0")
    # A later entry, which only the old primary has, is finished there.
    old.xadd("s", {"record": RECORD}, "2-0")
    for group in (store.membership.reader, "g"):
        old.xreadgroup(group, "test", {"s": ">"}, noack=True)
    act_on_the_survey = Maintenance.run

    def reconnect_first(*arguments):
        store.session.client.primary.reconnect()
        return act_on_the_survey(*arguments)

    monkeypatch.setattr(Maintenance, "run", reconnect_first)
    with suppress(StoreUnavailable):
        await store.maintain()
    assert records_for_the_trigger(redis_pair) == [RECORD]


async def next_entries(store):
    async def read():
        with suppress(StoreUnavailable):
            await store.maintain()
            return await store.read(2**20)

    return await until(read)


async def in_flight_at_a_failover(store, redis_pair, record_on_the_new_primary):
    """Return a queue, and its entry from the old primary. The new one has this record under that id."""
    queue = store.queue(TriggerPlan("t", "g"), on_waiting=lambda _: None)
    await store.maintain()
    redis_pair.wait_until_either_may_die()
    new, old = (redis.Redis(port=port, protocol=2) for port in reversed(redis_pair.ports))
    new.replicaof("no", "one")
    old.execute_command("XADD", "s", "5-0", *fields_for(RECORD))
    (entry,) = await next_entries(store)
    queue.mark_in_flight(entry)
    store.passed(entry)
    await store.maintain()
    if record_on_the_new_primary:
        new.execute_command("XADD", "s", "5-0", *fields_for(record_on_the_new_primary))
    redis_pair.ports.reverse()
    old.client_kill_filter(_type="normal")
    return queue, entry


async def test_requeueing_an_entry_that_the_new_primary_lacks_is_no_loss(store, redis_pair, losses):
    queue, entry = await in_flight_at_a_failover(store, redis_pair, None)
    queue.requeue(entry, None, 0)

    async def is_saved():
        with suppress(StoreUnavailable):
            await store.maintain()
        return not queue.changes

    await until(is_saved)
    assert losses == []


async def test_finishing_an_entry_of_the_old_primary_leaves_the_new_event_with_that_id(store, redis_pair):
    record = records.pack(event("2"), {})
    queue, old = await in_flight_at_a_failover(store, redis_pair, record)
    (new,) = await next_entries(store)
    queue.requeue(new, None, 0)
    store.passed(new)
    await store.maintain()
    assert (queue.is_ours(old), queue.is_ours(new)) == (False, True)
    queue.finish(old)
    await store.maintain()
    entries, _ = await queue.take(10, 2**20)
    assert [each.record for each in entries] == [record]


async def test_a_parked_copy_that_a_lagging_replica_does_not_confirm_is_taken_back(
    store, redis_pair, monkeypatch
):
    monkeypatch.setattr(durability, "LONGEST_WAIT_SECONDS", 0.1)
    await store.maintain()
    redis_pair.replica.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(StoreUnavailable, match="a replica is over"):
            await store.parked.add(records.Parked("t", "it failed", 0, RECORD))
    finally:
        redis_pair.replica.send_signal(signal.SIGCONT)
    assert redis.Redis(port=redis_pair.ports[0]).xlen("s.parked") == 0


async def test_at_maxmemory_only_the_events_that_count_as_parked_have_a_copy(store, redis_pair):
    await store.maintain()
    primary = redis.Redis(port=redis_pair.ports[0])
    primary.config_set("maxmemory", primary.info()["used_memory"] + 2_000_000)
    parked = records.Parked("t", "it failed", 0, bytes(100_000))
    results = await asyncio.gather(*(store.parked.add(parked) for _ in range(60)), return_exceptions=True)
    assert results.count(None) == primary.xlen("s.parked") < 60
