"""What keeping order by key costs and allows, with a clock that the test moves."""

import asyncio

import pytest

from gateway.broker import lanes
from gateway.stores import records
from tests.support.in_process import Log, event, until

NOT_KAFKA = pytest.mark.parametrize("rig", ["Embedded", "Memory", "Redis"], indirect=True)
DURABLE = pytest.mark.parametrize("rig", ["Embedded", "Redis"], indirect=True)


def events_of(key, numbers):
    return [event(f"{key} {number}", key=key, partitionkey=key) for number in numbers]


def numbers_of(key, ids):
    return [int(each.split()[1]) for each in ids if each.split()[0] == key]


def bad_key_fails(event_id):
    return 503 if event_id.startswith("bad") else 202


async def has_read_all(rig):
    return not (await rig.usage()).unread.events


async def deliver_all(rig, log, events):
    async def is_done():
        await rig.advance(1)
        return len(log.delivered) >= events

    log.status = 202
    await until(is_done)


@NOT_KAFKA
async def test_the_events_behind_a_failing_key_are_not_read_again_for_its_retries(rig, monkeypatch):
    log = Log(rig, bad_key_fails)
    rig.configure(rig.trigger("t", order_by="key"))
    await rig.broker.send_batch(events_of("bad", range(3000)), {})
    await rig.broker.send_batch(events_of("good", [0]), {})
    await until(lambda: log.delivered)
    await until(rig.is_at_rest)

    decoded, split = [], records.split
    monkeypatch.setattr(records, "split", lambda record: decoded.append(None) or split(record))
    for number in range(1, 6):
        await log.next_attempt_after(300)
        await rig.broker.send_batch(events_of("good", [number]), {})
        await until(lambda number=number: f"good {number}" in log.delivered)
    assert (set(numbers_of("bad", log.ids)), len(decoded) < 500) == ({0}, True)

    await deliver_all(rig, log, 3006)
    assert numbers_of("bad", log.delivered) == list(range(3000))


@DURABLE
async def test_after_a_kill_other_keys_pass_a_failing_keys_backlog(rig):
    log = Log(rig, bad_key_fails)
    rig.configure(rig.trigger("t", order_by="key", ready=False, filters_while_paused=True))
    await rig.broker.send_batch([*events_of("bad", range(2000)), *events_of("good", range(200))], {})
    await rig.kill()
    rig.triggers = (rig.trigger("t", order_by="key"),)
    rig.start()
    await rig.broker.send_batch(events_of("good", range(200, 300)), {})
    await until(lambda: len(log.delivered) >= 300)
    assert (numbers_of("good", log.delivered), set(numbers_of("bad", log.ids))) == (list(range(300)), {0})


async def test_a_key_whose_attempt_hangs_does_not_fill_the_window(rig):
    gate = asyncio.Event()

    async def hang():
        await gate.wait()
        return 202

    log = Log(rig, lambda event_id: hang() if event_id == "slow 0" else 202)
    rig.configure(rig.trigger("t", order_by="key"))
    await rig.broker.send_batch([*events_of("slow", range(1500)), *events_of("good", range(100))], {})
    await until(lambda: len(log.delivered) == 100)
    gate.set()
    await until(lambda: len(log.attempts) == 1600)
    assert numbers_of("slow", log.ids) == list(range(1500))


@NOT_KAFKA
async def test_with_too_many_failing_keys_the_others_wait_and_stay_in_order(rig, monkeypatch):
    monkeypatch.setattr(lanes, "MOST_HELD_UP", 3)
    log = Log(rig, bad_key_fails)
    rig.configure(rig.trigger("t", order_by="key"))
    await rig.broker.send_batch([each for key in "123" for each in events_of(f"bad{key}", range(5))], {})
    await until(lambda: len(log.attempts) == 3 and rig.is_at_rest())
    await rig.broker.send_batch(events_of("good", range(5)), {})
    await until(lambda: has_read_all(rig))
    assert log.delivered == []
    await deliver_all(rig, log, 20)
    assert [numbers_of(key, log.delivered) for key in ("bad1", "bad2", "bad3", "good")] == [
        list(range(5))
    ] * 4


@NOT_KAFKA
async def test_a_failing_key_whose_events_each_fill_a_page_holds_up_no_other(rig):
    log = Log(rig, bad_key_fails)
    rig.configure(rig.trigger("t", order_by="key", ready=False, filters_while_paused=True))
    for number in range(4):
        await rig.send(f"bad {number}", bytes(600_000), key="bad")
    await rig.send("good 0", key="good")
    await until(lambda: has_read_all(rig))
    rig.configure(rig.trigger("t", order_by="key"))
    assert await until(lambda: log.delivered, 10) == ["good 0"]


@NOT_KAFKA
async def test_thirty_busy_keys_that_hang_leave_room_for_another(rig):
    log = Log(rig, lambda event_id: asyncio.Event().wait() if event_id.startswith("slow") else 202)
    rig.configure(rig.trigger("t", order_by="key"))
    await rig.broker.send_batch(
        [each for key in range(30) for each in events_of(f"slow{key}", range(70))], {}
    )
    await rig.send("good 0", key="good")
    assert await until(lambda: log.delivered, 10) == ["good 0"]


@NOT_KAFKA
async def test_a_new_key_is_among_the_next_probes_while_a_hundred_keys_fail(rig):
    log = Log(rig, bad_key_fails)
    rig.configure(rig.trigger("t", order_by="key"))
    await until(rig.is_at_rest)
    await rig.broker.send_batch([each for key in range(100) for each in events_of(f"bad{key}", [0])], {})
    await until(lambda: has_read_all(rig))
    while len(set(log.ids)) < 100:
        await log.next_attempt_after(30)
    await rig.send("good 0", key="good")
    await until(lambda: has_read_all(rig))
    for _ in range(2):
        await log.next_attempt_after(30)
    assert log.delivered == ["good 0"]


@pytest.mark.parametrize("rig", ["Embedded"], indirect=True)
async def test_a_record_whose_key_cannot_be_read_is_parked(rig):
    log = Log(rig, 202)
    rig.configure(rig.trigger("t", order_by="key"))
    headers = {"ce-specversion": "1.0", "ce-id": "odd", "ce-source": "s", "ce-type": "t", "ce-time": "never"}
    await rig.broker.store.append([records.join(headers, b"")])
    await rig.send("after")
    assert await until(lambda: log.delivered, 10) == ["after"]
    assert len(await until(lambda: rig.broker.store.parked.page(None))) == 1


@DURABLE
async def test_after_a_restart_new_keys_do_not_wait_for_a_probe_of_each_failing_key(rig):
    log = Log(rig, bad_key_fails)
    rig.configure(rig.trigger("t", order_by="key", ready=False, filters_while_paused=True))
    await rig.broker.send_batch([each for key in range(900) for each in events_of(f"bad{key}", [0, 1])], {})
    await rig.stop()
    rig.triggers = (rig.trigger("t", order_by="key", max_concurrency=4),)
    rig.start()
    await until(lambda: len(log.attempts) >= 10)
    await rig.broker.send_batch(events_of("good", range(50)), {})
    await until(lambda: has_read_all(rig))
    while len(log.delivered) < 50 and rig.clock.elapsed < 60:
        await until(rig.is_at_rest)
        await rig.advance(1)
    assert numbers_of("good", log.delivered) == list(range(50))
