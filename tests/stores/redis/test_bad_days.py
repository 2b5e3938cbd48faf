"""A Redis that goes back, is alone, is full or has a wrong clock. The store runs without a broker."""

import asyncio
import re
from contextlib import closing, suppress

import pytest
import redis

from gateway.plan.model import Capacity, TriggerPlan
from gateway.stores import records
from gateway.stores.errors import StoreUnavailable
from gateway.stores.redis import pending
from gateway.stores.redis.config import RedisConfig
from gateway.stores.redis.store import RedisStore
from gateway.stores.start_notes import StartNotes
from tests.rigs.programs import free_port
from tests.rigs.redis_failover import OneAddress
from tests.rigs.redis_stand_in import SERVERLESS_INFO, RedisStandIn
from tests.rigs.stores import redis_server
from tests.support import needs
from tests.support.in_process import Log, ManualClock, event, until

RECORD = records.pack(event("1"), {})
TRIGGER = TriggerPlan("t", "default.t")
ON_REDIS = pytest.mark.parametrize("rig", ["Redis"], indirect=True)
TRIGGERMESH_ACL = "ACL SETUSER default -@all +@stream +client|id"


class Stores:
    """Opens one store after another on the same folder, as a gateway that restarts does."""

    def __init__(self, folder):
        self.clock = ManualClock()
        self.lost = []
        self.store = None
        self._folder = folder

    async def open(self, port):
        await self.close()
        config, notes = RedisConfig((("127.0.0.1", port),), "s"), StartNotes(self._folder / "starts", "s")
        self.store = RedisStore(
            config, "me", (), notes, lambda events, _: self.lost.append(events), self.clock.for_the_broker()
        )
        self.store.configure(Capacity(), [TRIGGER])
        await self.measure()
        return self.store

    async def close(self):
        if self.store:
            await self.store.close()
        self.store = None

    async def measure(self, seconds=1):
        async def usage():
            self.clock.advance(seconds)
            with suppress(StoreUnavailable):
                return await self.store.maintain()

        return await until(usage, 10)

    async def append(self, events):
        """Append while the clock runs, since a write can wait for a replica."""
        write = self.store.append([RECORD] * events)
        while not write.done():
            await asyncio.wait([write], timeout=0.05)
            self.clock.advance(0.25)
        await write


async def has_written_its_file(port):
    await until(lambda: not redis.Redis(port=port).info()["aof_rewrite_in_progress"])


async def next_entries(store):
    return await until(lambda: store.read(2**20))


@pytest.fixture
async def stores(tmp_path):
    needs.program("redis-server")
    yield (made := Stores(tmp_path))
    await made.close()


@pytest.mark.parametrize("gateway", ["runs", "writes first", "is stopped"])
async def test_the_events_since_the_snapshot_are_counted_after_a_crash(stores, started, tmp_path, gateway):
    port = free_port()
    server = started(redis_server(tmp_path / "redis", port))
    await stores.open(port)
    await stores.append(10)
    redis.Redis(port=port).save()
    await stores.append(100)
    if gateway == "is stopped":
        await stores.close()
    server.kill()
    server.wait()
    started(redis_server(tmp_path / "redis", port, "--appendonly", "no"))
    redis.Redis(port=port).config_set("appendonly", "yes")
    await has_written_its_file(port)
    if gateway == "is stopped":
        await stores.open(port)
    elif gateway == "writes first":
        await stores.append(200)
    await stores.measure()
    await stores.open(port)
    assert stores.lost == [100]


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize(("command", "lost"), [("FLUSHALL", 9), ("DEL s", 7), ("DEL s.parked", 2)])
async def test_what_is_deleted_is_counted(stores, redis_port, command, lost, is_stopped):
    store = await stores.open(redis_port)
    await stores.append(7)
    for _ in range(2):
        await store.parked.add(records.Parked("t", "it failed", 0, RECORD))
    await stores.measure()
    if is_stopped:
        await stores.close()
    redis.Redis(port=redis_port).execute_command(command)
    await (stores.open(redis_port) if is_stopped else stores.measure())
    await stores.append(1)
    await stores.measure()
    assert sum(stores.lost) == lost


async def test_a_group_that_went_with_no_event_is_no_loss(stores, restorable_redis):
    store = await stores.open(restorable_redis.port)
    await stores.append(1)
    restorable_redis.back_up()
    store.configure(Capacity(), [TRIGGER, TriggerPlan("new", "default.new")])
    await stores.measure()
    restorable_redis.roll_back()
    assert ("default.new" in (await stores.measure()).backlogs, stores.lost) == (True, [])


async def test_a_rollback_is_counted_with_no_new_connection_and_with_no_info(stores, redis_port):
    admin = redis.Redis(port=redis_port)
    admin.execute_command(f"{TRIGGERMESH_ACL} +dump +restore +config")
    admin.config_set("appendonly", "no")
    await stores.open(redis_port)
    await stores.append(3)
    earlier = admin.dump("s")
    await stores.append(4)
    admin.restore("s", 0, earlier, replace=True)
    await stores.append(5)
    assert ((await stores.measure()).total.events, stores.lost) == (8, [4])


@ON_REDIS
async def test_finished_events_are_no_loss_and_one_in_flight_counts_once(rig):
    answer = asyncio.Event()

    async def respond(_url, headers, _body):
        return 202 if headers["ce-id"] != "slow" else await answer.wait() and 503

    rig.answer = respond
    rig.configure(trigger := rig.trigger("t"))
    await rig.broker.send_batch(map(event, ["a", "b", "slow"]), {})

    async def holds_one():
        with suppress(StoreUnavailable):
            return await rig.backlog() == 1 == rig.redis.xpending("s", trigger.group)["pending"]

    async def is_empty():
        with suppress(StoreUnavailable):
            return await rig.backlog() == 0

    await until(holds_one)
    rig.redis.flushall()
    answer.set()
    await until(is_empty)
    await until(rig.is_at_rest)
    await rig.usage()
    assert [events for events, _ in rig.losses] == [1]


async def promoted_behind_an_address_that_stays(stores, started, pair):
    address = started(closing(OneAddress(pair)))
    address.stays_at = pair.ports[0]
    await stores.open(address.port)
    await stores.append(2)
    pair.promote_the_replica()
    return address


async def test_a_primary_whose_replica_was_promoted_takes_no_event(stores, started, redis_pair):
    address = await promoted_behind_an_address_that_stays(stores, started, redis_pair)
    for _ in range(2):
        with pytest.raises(StoreUnavailable, match="has been replaced"):
            await stores.append(38)
        stores.clock.advance(9)
    address.stays_at = None
    await stores.append(1)
    assert ((await stores.measure()).total.events, stores.lost) == (3, [])


async def test_what_the_old_primary_took_in_the_end_is_counted(stores, started, redis_pair):
    """A replica may have been detached for good, so the refusal cannot last."""
    address = await promoted_behind_an_address_that_stays(stores, started, redis_pair)
    with suppress(StoreUnavailable):
        await stores.append(1)
    stores.clock.advance(60)
    await stores.append(76)
    address.stays_at = None
    redis_pair.demote_the_old_primary()
    await stores.append(1)
    await stores.measure()
    # The one that was refused is among the entries that went.
    assert stores.lost in ([76], [77])


async def test_a_primary_is_refused_only_once_it_has_long_been_alone(stores, redis_pair):
    redis_pair.promote_the_replica()
    await stores.open(redis_pair.ports[0])
    await stores.append(1)
    stores.clock.advance(3600)
    with pytest.raises(StoreUnavailable, match="no append-only file and no replica"):
        await stores.append(1)


async def test_a_redis_with_a_replica_needs_no_append_only_file(stores, redis_pair):
    await stores.open(redis_pair.ports[0])
    assert not (await stores.measure(3600)).warnings


async def test_elasticache_serverless_takes_events(stores, started, tmp_path):
    flags = "--appendonly", "no", "--rename-command", "WAIT", ""
    started(redis_server(tmp_path / "redis", port := free_port(), *flags))
    store = await stores.open(started(closing(RedisStandIn(port, lambda _: SERVERLESS_INFO))).port)
    await stores.append(1)
    assert [entry.record for entry in await next_entries(store)] == [RECORD]
    assert "appendonly" not in str((await stores.measure()).warnings)


@ON_REDIS
@pytest.mark.parametrize("rights", ["+info", "-info"])
async def test_what_is_kept_for_a_removed_trigger_gives_way_at_maxmemory(rig, rights):
    log, busy = Log(rig, 202), rig.trigger("busy")
    rig.redis.execute_command("ACL SETUSER", rig.redis_user, rights)
    rig.redis.config_set("maxmemory", "8mb")
    rig.configure(busy, rig.trigger("idle", filters=({"exact": {"type": "rare"}},)))
    await rig.usage()
    rig.configure(busy)

    async def send():
        for number in range(100):
            await rig.send(number, bytes(100_000))

    sending = asyncio.create_task(send())
    while not sending.done():
        await rig.advance(0.5)
        await rig.usage()
    await sending
    await until(lambda: len(set(log.delivered)) == 100)


async def test_waiting_events_are_due_on_time_after_redis_s_clock_steps_back(stores, started, redis_port):
    step, admin = 0, redis.Redis(port=redis_port)

    def with_the_step(info):
        return re.sub(rb"(?<=server_time_usec:)\d+", lambda now: b"%d" % (int(now[0]) - step * 10**6), info)

    store = await stores.open(started(closing(RedisStandIn(redis_port, with_the_step))).port)
    queue = store.queue(TRIGGER, lambda _: None)
    await stores.append(2)
    for entry, seconds in zip(await next_entries(store), (0, 7200), strict=True):
        queue.requeue(entry, None, seconds)
        store.passed(entry)
    await stores.measure(0)
    # What such a step does to the idle times.
    step = 3600
    for each in admin.xpending_range("s", TRIGGER.group, "-", "+", 2):
        idle = each["time_since_delivered"] - step * 1000
        admin.xclaim("s", TRIGGER.group, pending.WAITING, 0, [each["message_id"]], idle=idle, justid=True)
    await stores.measure()
    entries, _ = await queue.scan(0, 2, 2**20)
    assert [round(entry.due_in / 600) for entry in entries] == [0, 12]


@ON_REDIS
async def test_finished_events_go_on_time_after_redis_s_clock_was_days_ahead(rig):
    log = Log(rig, 202)
    rig.configure(rig.trigger("t"))
    await rig.usage()
    # Ids never go back, so they stay in the future.
    rig.redis.execute_command("XSETID", "s", f"{int(rig.clock.wall() + 8 * 24 * 3600) * 1000}-0")
    await rig.send("a")
    await until(lambda: log.delivered)
    await rig.advance(70)

    async def is_trimmed():
        await rig.usage()
        return rig.redis.xlen("s") == 0

    await until(is_trimmed, 10)


@ON_REDIS
async def test_a_dead_replicas_name_leaves_the_groups_and_a_quiet_ones_stays(rig):
    await rig.stop()
    rig.redis_settings = {"processing_timeout": 0.1}
    rig.triggers = (rig.trigger("t"),)
    (quiet := rig.replica("quiet")).start()
    rig.start()
    await rig.usage()
    groups = [each["name"] for each in rig.redis.xinfo_groups("s")]
    for group in groups:
        for name in ("gateway:dead", "gateway:quiet", "theirs"):
            rig.redis.xgroup_createconsumer("s", group, name)

    def names():
        return [each["name"] for group in groups for each in rig.redis.xinfo_consumers("s", group)]

    async def is_gone():
        await rig.advance(5)
        await asyncio.gather(quiet.usage(), rig.usage())
        return b"gateway:dead" not in names()

    try:
        await until(is_gone, 10)
    finally:
        await quiet.stop()
    assert names().count(b"gateway:quiet") == names().count(b"theirs") == 2


async def test_a_restart_of_redis_while_the_gateway_is_stopped_is_no_loss(stores, started, tmp_path):
    """Redis 7.0 does not log how many entries a group has read."""
    port = free_port()
    server = started(redis_server(tmp_path / "redis", port))
    store = await stores.open(port)
    store.configure(Capacity(retention=0), [TRIGGER])
    for round_ in range(2):
        await stores.append(5)
        for entry in await next_entries(store):
            store.passed(entry)
        await stores.measure()
        await stores.measure()
        if not round_:
            redis.Redis(port=port).bgrewriteaof()
            await has_written_its_file(port)
    await stores.append(1)
    await stores.close()
    server.terminate()
    server.wait()
    started(redis_server(tmp_path / "redis", port))
    await stores.open(port)
    assert stores.lost == []
