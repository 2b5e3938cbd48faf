"""A store gives back a range of its log by time."""

import asyncio
import math
import time

from gateway.stores import records
from gateway.stores.store import HistoryQuery
from tests.support.history import pages_of
from tests.support.in_process import Log, event, until


async def history(rig, *query, **named):
    pages = await pages_of(rig.broker.store, HistoryQuery(*query, **named))
    return [each for page in pages for each in page.events]


def events_in(found):
    return [records.unpack(each.record)[0] for each in found]


async def moment_between_writes(rig):
    """Redis and Kafka go by the real time, in whole milliseconds, so the rig's clock is made to agree."""
    await asyncio.sleep(0.005)
    moment = time.time()
    await asyncio.sleep(0.005)
    await rig.advance(time.time() - rig.clock.steady())
    return moment


async def test_history_has_the_finished_and_unfinished_events_of_a_range_of_time(rig):
    log = Log(rig, lambda event_id: 503 if event_id == "7" else 202)
    rig.configure(rig.trigger("t"))
    await rig.send("before", partitionkey="k")
    since = await moment_between_writes(rig)
    # More than a page, with one record that is larger than a page.
    sizes = {300: 500_000 if rig.store_name == "Kafka" else 3_000_000}
    sent = [event(n, b"\xff" * sizes.get(n, n), partitionkey="k") for n in range(600)]
    await rig.broker.send_batch(sent, {})
    end = await moment_between_writes(rig)
    await rig.send("after", partitionkey="k")
    await until(lambda: len(log.delivered) == 601)

    found = await history(rig, since, end)
    assert [(each.attributes["id"], each.data) for each in events_in(found)] == [
        (each.attributes["id"], each.data) for each in sent
    ]
    assert await history(rig, since, end, newest_first=True) == found[::-1]
    assert all(since <= each.stored_at < end for each in found)
    assert [len(await history(rig, *times)) for times in [(0, math.inf), (0, 1), (end + 60, math.inf)]] == [
        602,
        0,
        0,
    ]
