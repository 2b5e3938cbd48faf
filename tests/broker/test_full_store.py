"""What a full store does with replies, with many triggers, and with triggers that are expendable."""

import pytest

from gateway.errors import Reason, Refusal
from gateway.plan.model import Capacity
from tests.support.in_process import event, until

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
