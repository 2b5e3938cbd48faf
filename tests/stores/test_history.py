"""What every store's history promises, and what it gives way to."""

import asyncio
import math
import time

import pytest

from gateway.events.context import REPLAY_HEADER, REPLAY_TO_HEADER
from gateway.plan.model import Capacity, Delivery, Start
from gateway.stores import records
from gateway.stores.store import HISTORY_PAGE_EVENTS, HistoryQuery
from tests.support.history import history_of, ids_in, pages_of
from tests.support.in_process import Log, event, until

DAY = 24 * 3600
IN_A_DAY = Delivery(retries=100, policy="constant", delay=DAY)
TRIMMED_BY_US = pytest.mark.parametrize("rig", ["Embedded", "Memory", "Redis"], indirect=True)
ON_SQLITE = pytest.mark.parametrize("rig", ["Embedded", "Memory"], indirect=True)
BOTH_ORDERS = pytest.mark.parametrize("newest_first", [False, True])


def record(event_id, data=b"", **headers):
    # On Kafka, only the events of one partition have an order.
    return records.pack(event(event_id, data, partitionkey="k"), headers)


async def append(rig, batch, **options):
    """Store the records later than all before. Redis and Kafka go by the real time, in milliseconds."""
    await asyncio.sleep(0.002)
    rig.clock.advance(max(time.time() - rig.clock.steady(), 0.001))
    await rig.broker.store.append(batch, **options)


async def finish(rig, log, ids, size=0):
    """Send events, and wait until they are delivered and the store has trimmed."""
    wanted = len(log.delivered) + len(ids)
    await rig.broker.send_batch([event(each, bytes(size)) for each in ids], {})
    await until(lambda: len(log.delivered) == wanted and rig.is_at_rest())
    await rig.usage()


async def numbers_in(rig):
    return [int(each) for each in ids_in(await history_of(rig.broker.store))]


@BOTH_ORDERS
async def test_pages_have_the_exact_records_and_say_how_far_they_have_come(rig, newest_first):
    sent = [record(number, bytes(range(256)) * (number % 7)) for number in range(3000)]
    for start in range(0, len(sent), 500):
        await append(rig, sent[start : start + 500])
    pages = await pages_of(rig.broker.store, HistoryQuery(newest_first=newest_first))
    found = [each for page in pages for each in page.events]
    assert [each.record for each in found] == (sent[::-1] if newest_first else sent)
    assert max(len(page.events) for page in pages) < 2.5 * HISTORY_PAGE_EVENTS
    for index, page in enumerate(pages[:-1]):
        later = [each.stored_at for following in pages[index + 1 :] for each in following.events]
        assert all((each < page.reached) == newest_first for each in later)
        assert abs(page.reached - page.events[-1].stored_at) < 60


@BOTH_ORDERS
async def test_the_time_of_an_event_selects_it_again(rig, newest_first):
    rig.clock.step = 1234.56
    for number in range(8):
        await append(rig, [record(number)])
    found = await history_of(rig.broker.store)
    assert len(found) == 8
    for index, (stored_at, _) in enumerate(found):
        assert stored_at == round(stored_at, 6)
        just_after = math.nextafter(stored_at, math.inf)
        for times, expected in [
            ((stored_at, just_after), [found[index]]),
            ((0, stored_at), found[:index]),
            ((just_after, math.inf), found[index + 1 :]),
        ]:
            selected = await history_of(rig.broker.store, *times, newest_first=newest_first)
            assert selected == (expected[::-1] if newest_first else expected)


@BOTH_ORDERS
async def test_a_hint_leaves_out_no_record_that_has_it(rig, newest_first):
    ids = [f"rare-{number}" if number % 1100 == 7 else number for number in range(2300)]
    for start in range(0, len(ids), 230):
        await append(rig, [record(each, bytes(1500)) for each in ids[start : start + 230]])
    found = await history_of(rig.broker.store, containing=b"rare-", newest_first=newest_first)
    assert ids_in(found)[:: -1 if newest_first else 1] == ["rare-7", "rare-1107", "rare-2207"]


async def test_a_next_that_no_page_gave_is_refused_or_finds_nothing(rig):
    await append(rig, [record("a")])
    for after in ("", "x", "-1", "1.5", "1-2", "٣", "0-0-1.", "9" * 5000):
        with pytest.raises(ValueError, match=r"next|limit"):
            await rig.broker.store.history(HistoryQuery(), after)
    huge = "9" * 60
    if rig.store_name == "Kafka":
        with pytest.raises(ValueError, match="next"):
            await rig.broker.store.history(HistoryQuery(), f"{huge}-0-1")
    else:
        assert (await rig.broker.store.history(HistoryQuery(), huge))[:2] == ([], None)


async def test_a_copy_keeps_its_headers_while_it_waits_and_when_it_is_parked(rig):
    log = Log(rig, 503)
    rig.configure(trigger := rig.trigger("t", Delivery(retries=1, policy="constant", delay=60)))
    await rig.usage()
    copy = record("a", **{REPLAY_HEADER: "2031-02-03T04:05:06Z", REPLAY_TO_HEADER: trigger.group})
    await append(rig, [copy], is_history=False)
    assert [each.record for each in await history_of(rig.broker.store)] == [copy]

    async def parked():
        await rig.advance(30)
        return await rig.broker.store.parked.page(None)

    assert [each.record for _, each in await until(parked)] == [copy]
    assert len(log.attempts) == 2


async def test_history_begins_with_the_first_event_of_an_untrimmed_log(rig):
    assert await rig.broker.store.history_begins() is None
    for name in "ab":
        await append(rig, [record(name)])
    assert await rig.broker.store.history_begins() == (await history_of(rig.broker.store))[0].stored_at


@TRIMMED_BY_US
async def test_an_old_event_that_still_waits_does_not_make_history_begin_earlier(rig):
    log, store = Log(rig, lambda event_id: 503 if event_id == "waits" else 202), rig.broker.store
    rig.configure(slow := rig.trigger("slow", IN_A_DAY))
    for name in ("waits", "trimmed"):
        await append(rig, [record(name)])
    await until(lambda: log.delivered and rig.is_at_rest())
    await rig.usage()
    await rig.advance(70)
    await append(rig, [record("kept")])

    async def trimmed():
        await rig.usage()
        found = await history_of(store)
        return ids_in(found) == ["waits", "kept"] and found

    _, kept = await until(trimmed)
    assert await store.history_begins() == kept.stored_at
    rig.configure(slow, rig.trigger("from the past", IN_A_DAY, start=Start(1)))
    await rig.usage()
    assert await store.history_begins() == kept.stored_at


@TRIMMED_BY_US
@pytest.mark.parametrize("cap", [{"max_events": 200}, {"max_bytes": 220_000}], ids=["events", "bytes"])
async def test_history_gives_way_to_the_cap_oldest_first_and_only_as_far_as_needed(rig, cap):
    log = Log(rig, 202)
    rig.capacity = Capacity(retention=DAY, **cap)
    rig.configure(rig.trigger("t"))
    for end in range(40, 401, 40):
        await finish(rig, log, range(end - 40, end), 1000)
        kept = await numbers_in(rig)
        assert kept == list(range(end - len(kept), end))
        assert min(end, 120) <= len(kept) <= 200
    assert await rig.broker.store.history_begins() == (await history_of(rig.broker.store))[0].stored_at


@pytest.mark.parametrize("rig", ["Redis"], indirect=True)
async def test_history_takes_no_room_from_small_events_that_several_triggers_hold(rig):
    log = Log(rig, 202)
    rig.capacity = Capacity(max_bytes=100_000, retention=DAY)
    rig.configure(rig.trigger("t"))
    for start in range(0, 600, 200):
        await finish(rig, log, range(start, start + 200), 60)
    assert rig.redis.xlen("s") == 600

    rig.configure(*(rig.trigger(name, ready=False) for name in "tuvw"))
    await rig.usage()
    await rig.broker.store.append([records.pack(event(number, bytes(60)), {}) for number in range(170)])
    await until(lambda: rig.passed == 770)

    async def with_all_held():
        usage = await rig.usage()
        return not usage.unread.events and usage

    assert (await until(with_all_held)).total.size < rig.capacity.max_bytes


@pytest.mark.parametrize("rig", ["Redis"], indirect=True)
@pytest.mark.parametrize("rights", ["+info", "-info"])
async def test_history_gives_way_to_maxmemory_oldest_first_and_only_as_far_as_needed(rig, rights):
    log = Log(rig, 202)
    rig.redis.execute_command("ACL SETUSER", rig.redis_user, rights)
    rig.redis.config_set("maxmemory", "8mb")
    rig.capacity = Capacity(retention=DAY)
    rig.configure(rig.trigger("t"))
    for number in range(100):
        # The broker measures only once a second by itself.
        sending = asyncio.create_task(rig.send(number, bytes(100_000)))
        while not (await asyncio.wait([sending], timeout=0.05))[0]:
            await rig.usage()
        await sending
        await until(lambda: len(log.delivered) > number)  # noqa: B023
        assert rig.redis.xlen("s") > min(number, 20)
    await rig.usage()
    kept = await numbers_in(rig)
    assert 20 < len(kept) < 80
    assert kept == list(range(100 - len(kept), 100))


@TRIMMED_BY_US
async def test_a_retention_of_zero_keeps_no_finished_event(rig):
    log = Log(rig, 202)
    rig.capacity = Capacity(retention=0)
    rig.configure(rig.trigger("t"))
    await finish(rig, log, range(3))
    await rig.advance(1)
    await rig.usage()
    assert (await numbers_in(rig), await rig.broker.store.history_begins()) == ([], None)


@ON_SQLITE
async def test_copies_push_no_history_out_and_go_once_they_are_finished(rig):
    log, store = Log(rig, 202), rig.broker.store
    rig.capacity = Capacity(max_events=100, retention=3 * DAY)
    rig.configure(rig.trigger("t", IN_A_DAY))
    await finish(rig, log, range(80))
    history = await history_of(store)

    log.status = lambda event_id: 503 if int(event_id) % 2 else 202
    await append(rig, [each.record for each in history], is_history=False)
    await until(lambda: len(log.attempts) == 160 and rig.is_at_rest())
    await rig.usage()
    assert await numbers_in(rig) == [*range(80), *range(1, 80, 2)]

    log.status = 202
    await rig.advance(2 * DAY)
    await until(lambda: len(log.delivered) == 160 and rig.is_at_rest())
    await rig.usage()
    assert await history_of(store) == history

    await finish(rig, log, range(80, 100))
    assert await numbers_in(rig) == list(range(80, 100))


@pytest.mark.parametrize("rig", ["Embedded"], indirect=True)
async def test_history_from_before_a_restart_counts_towards_the_cap(rig):
    rig.capacity = Capacity(retention=DAY)
    rig.configure()
    for number in range(1100):
        await rig.broker.store.append([record(number)])
    before = await history_of(rig.broker.store)
    await rig.stop()
    rig.capacity = Capacity(max_events=1200, retention=DAY)
    rig.start()

    async def trimmed():
        await rig.usage()
        return await history_of(rig.broker.store) == before[20:]

    await until(trimmed)
