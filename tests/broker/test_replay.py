"""A replay shares the trigger's workers and its rate with the trigger's other events."""

import asyncio
import itertools
from types import SimpleNamespace

import pytest

from gateway.broker.parked import ParkedEvents
from gateway.broker.selection import Selection
from gateway.errors import Refusal
from gateway.plan.model import Capacity
from tests.support.in_process import Log, event, until

pytestmark = pytest.mark.parametrize("rig", ["Embedded"], indirect=True)


async def park(rig, *ids):
    """Park these events for the trigger `t`, and return a log of the later attempts, which succeed."""
    Log(rig, 400)
    rig.configure(rig.trigger("t"))
    for count, event_id in enumerate(ids, 1):
        await rig.send(event_id)
        await until(lambda count=count: has_parked(rig, count))
    return Log(rig, 202)


async def has_parked(rig, count):
    return len(await rig.listed("parked")) == count


async def begin_replay(rig):
    """Return the task of a replay, once its first event has reached the trigger. It gives each failure."""
    parked = ParkedEvents(SimpleNamespace(running={"b": rig.broker}, former={}), rig.services.clock)
    page, was_read = rig.broker.store.parked.page, asyncio.Event()

    async def read_page(after):
        found = await page(after)
        was_read.set()
        return found

    async def replay():
        return [each["failure"] for each in (await parked.replay_a_page(Selection("b")))["events"]]

    rig.broker.store.parked.page = read_page
    task = asyncio.create_task(replay())
    await was_read.wait()
    return task


async def use_up_the_rate(rig, log, max_rate):
    rig.configure(rig.trigger("t", max_rate=max_rate))
    await rig.send("live")
    await until(lambda: log.delivered and rig.is_at_rest())


async def test_replayed_and_new_events_take_turns_within_one_max_rate(rig):
    log = await park(rig, "a", "b", "c")
    await use_up_the_rate(rig, log, max_rate=16)
    all_read = rig.passed + 3
    await rig.broker.send_batch(map(event, "xyz"), {})
    await until(lambda: rig.passed == all_read)
    replay = await begin_replay(rig)
    for _ in range(6):
        await log.next_attempt_after(1 / 16)
        # Once it has removed an event, the replay goes on to the next.
        await until(lambda: has_parked(rig, len({*"abc"} - {*log.delivered})))
    assert (await replay, log.delivered) == ([None] * 3, ["live", *"axbycz"])
    assert min(later - earlier for (earlier, _), (later, _) in itertools.pairwise(log.attempts)) >= 1 / 16


async def test_a_replay_waits_for_room_within_max_concurrency(rig):
    log, gate = await park(rig, "a"), asyncio.Event()

    async def respond_later():
        await gate.wait()
        return 202

    log.status = lambda event_id: respond_later() if event_id == "slow" else 202
    rig.configure(rig.trigger("t", max_concurrency=1))
    await rig.send("slow")
    await until(lambda: log.attempts)
    replay = await begin_replay(rig)
    await rig.usage()
    assert log.ids == ["slow"]
    gate.set()
    assert (await replay, log.ids) == ([None], ["slow", "a"])


@pytest.mark.parametrize("ordered", [False, True])
async def test_a_replay_is_tried_while_the_other_events_are_held_back(rig, ordered):
    log = await park(rig, "a")
    log.status = lambda event_id: 202 if event_id == "a" else 503
    rig.configure(rig.trigger("t", ordered=ordered))
    await rig.broker.send_batch(map(event, range(100)), {})
    await until(lambda: len(log.attempts) >= (1 if ordered else 50) and rig.is_at_rest())
    assert (await (await begin_replay(rig)), log.delivered) == ([None], ["a"])


async def test_a_waiting_replay_goes_on_under_the_edited_trigger(rig):
    log = await park(rig, "a")
    await use_up_the_rate(rig, log, max_rate=1)
    replay = await begin_replay(rig)
    rig.configure(rig.trigger("t"))
    assert (await replay, log.delivered, await rig.listed("parked")) == ([None], ["live", "a"], [])


@pytest.mark.parametrize(
    ("happening", "failure"),
    [
        (lambda rig: rig.configure(), "its trigger is gone; name another with --to"),
        (lambda rig: rig.broker.stop(0), "t is stopping"),
        (lambda rig: rig.clock.advance(600), "it waited ten minutes for the trigger's rate or concurrency"),
    ],
    ids=["removed", "stopped", "too long"],
)
async def test_an_event_whose_turn_does_not_come_stays_parked(rig, happening, failure):
    log = await park(rig, "a")
    await use_up_the_rate(rig, log, max_rate=0.001)
    replay = await begin_replay(rig)
    happening(rig)
    assert (await replay, log.ids, await has_parked(rig, 1)) == ([failure], ["live"], True)


async def test_an_event_whose_attempt_is_cut_off_stays_parked(rig):
    log = await park(rig, "a")
    log.status = lambda _: asyncio.Event().wait()
    replay = await begin_replay(rig)
    await until(lambda: log.attempts)
    rig.broker.stop(0)
    assert (await replay, await has_parked(rig, 1)) == (["t is stopping"], True)


async def test_a_replay_that_the_operator_interrupts_sends_no_more(rig):
    log = await park(rig, "a")
    await use_up_the_rate(rig, log, max_rate=1)
    replay = await begin_replay(rig)
    replay.cancel()
    await rig.send("later")
    await log.next_attempt_after(1)
    assert (log.ids, await has_parked(rig, 1)) == (["live", "later"], True)


async def test_a_replay_that_fails_does_not_make_a_full_broker_refuse_replies(rig):
    rig.capacity = Capacity(max_events=10)
    await park(rig, "poison")
    statuses = {"poison": 400, "live": 202}
    log = Log(rig, lambda event_id: statuses.get(event_id) or asyncio.Event().wait())
    await rig.send("live")
    await until(lambda: log.delivered and rig.is_at_rest())
    await rig.usage()
    for number in range(9):
        await rig.send(f"slow {number}")
        await rig.usage()
    with pytest.raises(Refusal, match="full"):
        await rig.send("one too many")

    assert "400" in (await (await begin_replay(rig)))[0]
    reply = {"ce-specversion": "1.0", "ce-id": "reply", "ce-source": "s", "ce-type": "t"}
    assert (await rig.broker.exchange(reply, b"", None, 0, None)).status == 202


async def test_a_replay_that_waits_for_its_trigger_holds_up_no_other_triggers(rig):
    log = Log(rig, 400)
    rig.configure(rig.trigger("t", max_concurrency=1), rig.trigger("u"))
    await rig.send("a")
    await until(lambda: has_parked(rig, 2))
    log.status = lambda event_id: asyncio.Event().wait() if event_id == "slow" else 202
    await rig.send("slow")
    await until(lambda: log.ids.count("slow") == 2)

    parked = ParkedEvents(SimpleNamespace(running={"b": rig.broker}, former={}), rig.services.clock)
    stuck, free = (asyncio.create_task(parked.replay_a_page(Selection("b", name))) for name in "tu")
    await until(free.done)
    assert ([each["failure"] for each in free.result()["events"]], stuck.done()) == ([None], False)
    stuck.cancel()
