"""What a full store does with replies, with many triggers, and with triggers that are expendable."""

import asyncio

import pytest

from gateway.errors import Reason, Refusal
from gateway.plan.model import Capacity
from gateway.stores.usage import Amount
from tests.support.in_process import Log, event, until

pytestmark = pytest.mark.parametrize("rig", ["Embedded", "Memory", "Redis"], indirect=True)
MIB = 2**20
DAY = 24 * 3600


def only(event_type):
    return {"filters": ({"exact": {"type": event_type}},), "filters_while_paused": True}


async def read_all(rig):
    async def has_read_all():
        return not (await rig.usage()).unread.events

    await until(has_read_all)


async def send_until_refused(rig, events_at_once, most_batches, **attributes):
    """Return how many events were accepted, and the reason for the refusal."""
    for batch in range(most_batches):
        try:
            await rig.broker.send_batch(
                [event(f"{batch}.{n}", **attributes) for n in range(events_at_once)], {}
            )
        except Refusal as refusal:
            return batch * events_at_once, refusal.reason
        await read_all(rig)
    return most_batches * events_at_once, None


async def test_what_the_store_keeps_for_each_of_many_triggers_counts_against_the_cap(rig):
    rig.capacity = Capacity(max_bytes=MIB)
    rig.configure(*(rig.trigger(f"t{number}", ready=False) for number in range(64)))
    assert await send_until_refused(rig, 2000, 1) == (0, Reason.BODY_TOO_LARGE)
    accepted, reason = await send_until_refused(rig, 100, 5)
    assert (accepted > 0, reason) == (True, Reason.STORE_FULL)
    assert (await rig.usage()).total.size < 1.25 * MIB


async def test_a_batch_is_charged_only_for_the_triggers_that_it_matches(rig):
    rig.capacity = Capacity(max_bytes=MIB)
    filters = {"filters": ({"prefix": {"type": "other"}},), "filters_while_paused": True}
    rig.configure(*(rig.trigger(f"t{number}", ready=False, **filters) for number in range(64)))
    assert await send_until_refused(rig, 2000, 2) == (4000, None)


async def test_a_removed_triggers_backlog_outlasts_six_days_in_a_full_store(rig):
    rig.capacity = Capacity(max_events=20)
    rig.configure(rig.trigger("gone", ready=False))
    await send_until_refused(rig, 20, 1)
    rig.configure(rig.trigger("new", ready=False))
    for _ in range(3):
        await rig.usage()
        await rig.advance(2 * DAY)
    assert (await send_until_refused(rig, 1, 15))[1] == Reason.STORE_FULL
    assert (len(await rig.listed("stranded")), rig.losses) == (20, [])


def replying(rig, answer):
    """The trigger `asks` replies to each event with as many of the type `reply` as `answer` says."""

    def respond(url, headers, _body):
        if isinstance(outcome := answer(url, headers["ce-type"]), int):
            return outcome
        envelope = '{"specversion": "1.0", "source": "s", "type": "reply", "id": "%s-%s"}'
        batch = ",".join(envelope % (headers["ce-id"], each) for each in outcome)
        return 200, {"content-type": "application/cloudevents-batch+json"}, f"[{batch}]".encode()

    rig.answer = respond
    return rig.recorder.trigger("asks").latest


async def test_replies_for_a_dead_trigger_stop_at_the_cap(rig):
    latest = replying(rig, lambda url, _: "a" if url == "asks" else 503)
    rig.capacity = Capacity(max_events=20)
    rig.configure(rig.trigger("asks", **only("t")), rig.trigger("dead", **only("reply")))

    async def is_settled():
        backlog = (await rig.usage()).backlogs[rig.triggers[0].group]
        return latest["failure"] or not backlog.events

    for number in range(30):
        await rig.send(number)
        if await until(is_settled) is not True:
            break
    assert "dead is backed up" in latest["failure"]
    assert (await rig.usage()).total.events <= 21


async def test_replies_that_multiply_stop_at_four_times_the_cap_and_none_is_parked(rig):
    latest = replying(rig, lambda *_: "abc")
    rig.capacity = Capacity(max_events=20)
    rig.configure(rig.trigger("asks", ordered=True))
    await rig.send("e")
    await until(lambda: latest["failure"])
    assert 60 <= (await rig.usage()).total.events <= 81
    assert (await rig.listed("parked"), rig.losses) == ([], [])


def dropped(rig, trigger):
    return rig.recorder.trigger(trigger).totals()["dropped"]


@pytest.mark.parametrize("how", ["paused", "down", "refusing", "down and ordered"])
async def test_an_expendable_trigger_gives_up_its_oldest_events_and_refuses_none(rig, how):
    log = Log(rig, 202)
    healthy = rig.answer
    status = 400 if how == "refusing" else 503
    rig.answer = lambda url, *request: healthy(url, *request) if url == "healthy" else status
    rig.capacity = Capacity(max_events=100)
    spare = {"drops_oldest": True, "ready": how != "paused", "ordered": "ordered" in how}
    rig.configure(rig.trigger("spare", **spare), rig.trigger("healthy"))
    for batch in range(20):
        await rig.broker.send_batch([event(batch * 20 + number) for number in range(20)], {})
        await until(lambda batch=batch: len(log.delivered) == batch * 20 + 20 and rig.is_at_rest())
        await read_all(rig)

    async def is_under_the_cap():
        total = (await rig.usage()).total.events
        return total <= 90 and total + dropped(rig, "spare") == 400

    await until(is_under_the_cap)
    kept = 400 - dropped(rig, "spare")
    assert (kept >= 50, dropped(rig, "healthy"), rig.losses) == (True, 0, [])
    if how == "refusing":
        ids = [event_id for _, event_id, _ in await rig.listed("parked")]
    else:
        rig.answer, log.delivered = healthy, []
        rig.configure(rig.trigger("spare", url="new"))
        await rig.let_pass(1)
        ids = await until(lambda: len(log.delivered) >= kept and log.delivered)
    assert len(ids) == kept
    assert {str(number) for number in range(360, 400)} <= set(ids)
    assert min(map(int, ids)) >= 280


async def shrink_the_cap_under_an_expendable_backlog(rig):
    """Return how many of the 21,000 events too many have gone after one measurement."""
    rig.configure(spare := rig.trigger("spare", ready=False, drops_oldest=True))
    await send_until_refused(rig, 2000, 15)
    rig.capacity = Capacity(max_events=10_000)
    rig.configure(spare)
    await rig.usage()
    return dropped(rig, "spare")


async def test_an_append_waits_for_its_own_room_and_not_for_all_of_a_large_excess(rig):
    assert 0 < await shrink_the_cap_under_an_expendable_backlog(rig) < 15_000
    await rig.broker.send_batch(map(event, range(6000)), {})
    assert dropped(rig, "spare") >= 6000


async def test_a_trigger_that_is_no_longer_expendable_drops_nothing_more(rig):
    before = await shrink_the_cap_under_an_expendable_backlog(rig)
    rig.configure(rig.trigger("spare", ready=False))
    await send_until_refused(rig, 6000, 1)
    assert dropped(rig, "spare") == before


async def test_an_expendable_backlog_gives_way_before_another_trigger_is_refused(rig):
    rig.capacity = Capacity(max_events=100)
    rig.configure(
        rig.trigger("spare", ready=False, drops_oldest=True, **only("spare")),
        rig.trigger("needed", ready=False, **only("t")),
    )
    assert await send_until_refused(rig, 80, 1, type="spare") == (80, None)
    accepted, reason = await send_until_refused(rig, 20, 10)
    assert (accepted, reason, dropped(rig, "needed")) == (80, Reason.STORE_FULL, 0)


async def test_an_expendable_trigger_that_keeps_up_loses_nothing_to_a_dead_one(rig):
    gate = asyncio.Event()
    log = Log(rig, lambda _: 202)
    answer = rig.answer

    async def slowly(*request):
        await gate.wait()
        return answer(*request)

    rig.answer, rig.capacity = slowly, Capacity(max_events=100)
    rig.configure(
        rig.trigger("spare", drops_oldest=True, max_concurrency=1, **only("spare")),
        rig.trigger("dead", ready=False, **only("t")),
    )
    await send_until_refused(rig, 100, 1)
    assert await send_until_refused(rig, 10, 1, type="spare") == (10, None)
    await rig.usage()
    gate.set()
    await until(lambda: len(log.delivered) == 10)


async def test_an_expendable_trigger_leaves_another_triggers_parked_events_alone(rig):
    Log(rig, 400)
    rig.capacity = Capacity(max_events=2000)
    rig.configure(
        rig.trigger("spare", drops_oldest=True, **only("spare")), rig.trigger("needed", **only("t"))
    )
    for event_type, batches in (("t", 3), ("spare", 10)):
        for _ in range(batches):
            assert await send_until_refused(rig, 200, 1, type=event_type) == (200, None)
            await until(lambda: has_no_backlog(rig))

    async def counts():
        return {name: each.events for name, each in (await rig.usage()).parked.items()}

    await until(lambda: dropped(rig, "spare") >= 800)
    left = await counts()
    assert left == {"needed": 600, "spare": 2000 - dropped(rig, "spare")}
    assert left["spare"] >= 1000


async def has_no_backlog(rig):
    return not await rig.backlog()


async def test_a_trigger_with_a_max_rate_goes_on_after_it_has_dropped_events(rig):
    log = Log(rig, 202)
    rig.configure(rig.trigger("t", max_rate=1))
    await rig.broker.send_batch(map(event, range(1500)), {})
    await until(lambda: rig.passed == 1500 and rig.is_at_rest())
    await rig.advance(0.5)
    (runner,) = rig.broker.dispatcher.runners.values()
    assert await runner.drop_oldest(Amount(1, 10_000), "a test")
    await log.next_attempt_after(1)
