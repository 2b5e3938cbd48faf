"""Which events a trigger holds back while some fail, and how it finds out that an outage has ended."""

import pytest

from gateway.plan.model import Delivery, Endpoint
from tests.support.in_process import Log, event, until

HOUR = 3600
# One store that goes by the test's clock alone, and one for each other way of listing what waits.
pytestmark = pytest.mark.parametrize("rig", ["Memory", "Redis", "Kafka"], indirect=True)


def bad_ones(rig, how):
    """A subscriber at which each event whose id begins with `bad` hangs, or gets a status."""
    return Log(
        rig, lambda name: 202 if not name.startswith("bad") else rig.time_out() if how == "hang" else how
    )


async def send(rig, prefix, count, **attributes):
    await rig.broker.send_batch([event(f"{prefix} {number}", **attributes) for number in range(count)], {})


async def hold_back(rig, log, count, **attributes):
    """Send bad events, and wait until the trigger has only probed for some seconds."""
    all_read = rig.passed + count
    await send(rig, "bad", count, **attributes)
    # One that was read later would take the probe that is meant for the test's next event.
    await until(lambda: log.attempts and rig.passed >= all_read)
    await rig.let_pass(90, step=10)


@pytest.mark.parametrize(
    ("how", "bad_type"), [(500, "t"), (404, "t"), (503, "t"), (503, "other"), (429, "other")]
)
async def test_each_good_event_is_tried_at_once_in_a_stream_of_bad_ones(rig, how, bad_type):
    log = bad_ones(rig, how)
    rig.configure(rig.trigger("t"))
    for second in range(8):
        await send(rig, f"bad {second}", 20, type=bad_type)
        await rig.send(f"good {second}")
        await until(lambda second=second: f"good {second}" in log.delivered)
        await rig.let_pass(1)


async def test_events_that_get_500_each_keep_their_own_back_off(rig):
    log = bad_ones(rig, 500)
    rig.configure(rig.trigger("t"))
    await send(rig, "bad", 200)
    await until(lambda: len(log.attempts) >= 200)
    assert len(set(log.ids)) == 200


@pytest.mark.parametrize(
    "delivery", [Delivery(outlasts_outages=True), Delivery(retries=0, dead_letter=Endpoint("dead"))]
)
async def test_a_type_that_always_hangs_leaves_room_for_the_others(rig, delivery):
    log = bad_ones(rig, "hang")
    to_the_subscriber = rig.answer
    rig.answer = lambda url, *request: 202 if url == "dead" else to_the_subscriber(url, *request)
    rig.configure(rig.trigger("t", delivery, max_concurrency=16))
    await hold_back(rig, log, 600, type="slow")
    for second in range(8):
        await send(rig, f"bad {second}", 20, type="slow")
        await send(rig, f"good {second}", 3)
        await until(lambda second=second: len(log.delivered) == 3 * (second + 1))
        await rig.let_pass(5, step=5)


async def test_the_retries_of_a_type_that_hangs_do_not_take_every_worker_again(rig):
    log = bad_ones(rig, "hang")
    rig.configure(rig.trigger("t", max_concurrency=16))
    await send(rig, "bad", 100, type="slow")
    await until(lambda: rig.hanging == 16)
    await rig.let_pass(36, step=2)
    assert rig.hanging <= 12
    await rig.send("good")
    await until(lambda: log.delivered == ["good"])


async def test_a_type_that_works_is_not_held_back_with_hundreds_that_fail(rig):
    log = bad_ones(rig, 429)
    rig.configure(rig.trigger("t"))
    await rig.send("good")
    await until(lambda: log.delivered)
    await rig.broker.send_batch([event(f"bad {n}", type=f"t{n % 200}") for n in range(1000)], {})
    await until(lambda: rig.passed >= 1001)
    await rig.let_pass(30, step=5)
    before = len(log.attempts)
    await rig.broker.send_batch(map(event, ["good 1", "good 2"]), {})
    await until(lambda: rig.passed >= 1003)
    await rig.let_pass(2)
    assert len(log.delivered) == 3
    assert len(log.attempts) - before < 20


async def test_a_good_event_is_read_behind_thousands_that_arrive_while_their_type_is_held_back(rig):
    log = bad_ones(rig, 503)
    rig.configure(rig.trigger("t"))
    await hold_back(rig, log, 100, type="other")
    for turn in range(2):
        await send(rig, f"bad {turn}", 2000, type="other")
        await rig.send(f"good {turn}")
        await until(lambda turn=turn: f"good {turn}" in log.delivered, 20)


async def test_good_events_are_found_in_the_store_behind_a_type_that_is_held_back(rig):
    log = bad_ones(rig, 503)
    rig.configure(rig.trigger("t", ready=False, filters_while_paused=True))
    await send(rig, "bad", 1500, type="other")
    await send(rig, "good", 10)
    await rig.usage()
    rig.configure(rig.trigger("t"))
    await until(lambda: log.attempts)
    await rig.let_pass(3)
    await until(lambda: len(log.delivered) == 10)
    assert len(log.attempts) < 500


async def test_a_good_events_retry_is_on_time_beside_a_type_that_is_held_back(rig):
    log = bad_ones(rig, 503)
    rig.configure(rig.trigger("t"))
    await hold_back(rig, log, 600, type="other")
    log.status = lambda name: 503 if name.startswith("bad") else 500 if log.ids.count(name) == 1 else 202
    await send(rig, "good", 3)
    await until(lambda: sum(name.startswith("good") for name in log.ids) >= 3)
    await rig.let_pass(2)
    await until(lambda: len(log.delivered) == 3)


@pytest.mark.parametrize(("how", "types"), [(503, 1), (503, 100), ("hang", 3)])
async def test_a_subscriber_that_is_down_gets_few_probes_and_all_within_30_seconds_of_its_return(
    rig, how, types
):
    log = bad_ones(rig, how)
    rig.configure(rig.trigger("t"))
    await rig.broker.send_batch([event(f"bad {n}", type=f"t{n % types}") for n in range(3000)], {})
    await until(lambda: log.attempts)
    await rig.let_pass(60, step=10)
    await until(lambda: rig.passed >= 3000)
    await rig.let_pass(300, step=10)
    before = len(log.attempts)
    for second in range(20):
        await send(rig, f"bad {second}", 10, type="t0")
        await until(lambda second=second: rig.passed >= 3010 + second * 10)
        await rig.let_pass(1)
    assert 2 <= len(log.attempts) - before <= 4 * 20

    log.status, hanging = 202, rig.hanging
    await rig.let_pass(30, step=5)
    await until(lambda: len(set(log.delivered)) >= 3200 - hanging)
    # The probes that hung at the return have only just timed out.
    await rig.let_pass(10, step=5)
    await until(lambda: len(set(log.delivered)) == 3200)


async def test_a_single_event_is_delivered_within_30_seconds_of_the_end_of_an_outage_of_ten_hours(rig):
    log = bad_ones(rig, 503)
    rig.configure(rig.trigger("t"))
    await rig.send("bad")
    await until(lambda: log.attempts)
    for _ in range(20):
        await log.next_attempt_after(HOUR / 2)
    log.status = 202
    await log.next_attempt_after(30)
    assert (log.delivered, await rig.listed("parked")) == (["bad"], [])


@pytest.mark.parametrize("workers", [1, 64])
async def test_the_newest_event_is_among_the_next_probes(rig, workers):
    log = bad_ones(rig, 503)
    rig.configure(rig.trigger("t", max_concurrency=workers))
    await hold_back(rig, log, 300)
    await rig.broker.send_batch(map(event, ["bad, and tried at once", "good"]), {})
    await until(lambda: "bad, and tried at once" in log.ids)
    await rig.let_pass(15, step=5)
    await until(lambda: log.delivered == ["good"])


async def test_a_probe_that_hangs_does_not_hold_up_the_next(rig):
    log = bad_ones(rig, 503)
    rig.configure(rig.trigger("t"))
    await hold_back(rig, log, 300)
    log.status = lambda _: rig.time_out(HOUR)
    await log.next_attempt_after(10)
    log.status = 202
    await log.next_attempt_after(10)
    assert log.delivered


async def test_a_probe_that_is_still_in_flight_is_not_sent_again_when_the_outage_ends(rig):
    log = bad_ones(rig, 503)
    rig.configure(rig.trigger("t"))
    await hold_back(rig, log, 300)
    log.status, before = lambda _: rig.time_out(HOUR), len(log.attempts)
    while rig.hanging < 4:
        await log.next_attempt_after(10)
    await until(rig.is_at_rest)
    log.status, in_flight = 202, set(log.ids[before:])
    await rig.let_pass(30, step=5)
    await until(lambda: len(set(log.delivered) | in_flight) == 300 and rig.is_at_rest())
    assert in_flight.isdisjoint(log.delivered)
