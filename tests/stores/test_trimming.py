"""What a store keeps and for how long, with the clock in the test's hands."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from gateway.plan.model import Delivery, Start
from gateway.stores import records
from gateway.stores.errors import StoreUnavailable
from gateway.stores.sqlite.store import SqliteStore
from tests.support.in_process import event, until

IN_A_DAY = Delivery(retries=100, policy="constant", delay=24 * 3600)
DURABLE = pytest.mark.parametrize("rig", ["Embedded", "Redis"], indirect=True)


def record_deliveries(rig, refused=()):
    seen = []

    def answer(url, headers, _body):
        seen.append((url, headers["ce-id"]))
        return 503 if seen[-1] in refused else 202

    rig.answer = answer
    return seen


async def has_stored(rig, folder, count):
    await rig.usage()
    if rig.redis:
        return rig.redis.xlen("s") == count
    with closing(sqlite3.connect(folder / "events.db")) as database:
        return database.execute("SELECT total(count) FROM chunks").fetchone()[0] == count


@DURABLE
async def test_finished_events_go_after_a_minute_also_from_between_unfinished_ones(rig, tmp_path):
    refused = [("slow", "b"), ("slow", "e")]
    seen = record_deliveries(rig, refused)
    rig.configure(rig.trigger("fast"), rig.trigger("slow", IN_A_DAY))
    await rig.broker.send_batch(map(event, "abcde"), {})
    await until(lambda: len(seen) == 10)
    assert await has_stored(rig, tmp_path, 5)
    await rig.advance(70)
    await until(lambda: has_stored(rig, tmp_path, 2))

    await rig.stop()
    seen = record_deliveries(rig)
    rig.start()
    await rig.usage()
    await until(rig.is_at_rest)
    await rig.advance(2 * 24 * 3600)
    await until(lambda: has_stored(rig, tmp_path, 0))
    assert (sorted(seen), rig.losses) == (refused, [])


@DURABLE
async def test_a_trigger_with_a_creation_time_gets_what_came_since(rig):
    seen = record_deliveries(rig)
    await rig.send("before")
    await asyncio.sleep(0.01)
    await rig.advance(time.time() - rig.clock.steady())
    created = rig.clock.steady()
    await rig.send("since")
    rig.configure(rig.trigger("new", start=Start(created), ordered=True))
    await rig.send("after")
    await until(lambda: ("new", "after") in seen)
    assert seen == [("new", "since"), ("new", "after")]


@DURABLE
async def test_a_creation_time_in_the_stores_future_skips_nothing(rig):
    seen = record_deliveries(rig)
    rig.configure(rig.trigger("new", start=Start(time.time() + 60)))
    await rig.send("first")
    assert await until(lambda: seen) == [("new", "first")]


async def test_a_newer_format_is_refused_and_left_as_it_is(tmp_path):
    with sqlite3.connect(tmp_path / "events.db") as database:
        database.execute("PRAGMA user_version = 3")
    before, store = (tmp_path / "events.db").read_bytes(), SqliteStore(lambda: tmp_path, print)
    with pytest.raises(StoreUnavailable, match="has format 3"):
        await store.append([b"x"])
    assert (tmp_path / "events.db").read_bytes() == before
    with pytest.raises(records.Unreadable, match="has format 2"):
        records.unpack(b"\x02anything")


def test_format_1_of_a_record_and_of_a_parked_event():
    record = (
        b"\x01\x92\x85\xaece-specversion\xa31.0\xa5ce-id\xa11\xa9ce-source\xa1s\xa7ce-type\xa1t"
        b"\xacgateway-hops\xa12\xc4\x02\x00\xff"
    )
    event, context = records.unpack(record)
    assert (event.attributes["id"], event.data, context) == ("1", b"\x00\xff", {"gateway-hops": "2"})
    assert records.pack(event, context) == record
    parked = b"\x01\x84\xa7trigger\xa1t\xa6reason\xa1r\xa9parked_at\x05\xa6record\xc4\x01x"
    assert records.unpack_parked(parked) == records.Parked("t", "r", 5, b"x")
