"""An embedded store on a machine whose wall clock steps."""

import pytest

from gateway.plan.model import Delivery, Start
from tests.support.in_process import Log, until

pytestmark = pytest.mark.parametrize("rig", ["Embedded"], indirect=True)
HOUR = 3600
DAY = 24 * HOUR


async def restart_with_the_clock_moved(rig, seconds):
    await rig.stop()
    # A new process takes its steady time from the wall clock.
    rig.clock.elapsed += seconds
    rig.start()
    await rig.usage()


async def test_a_retry_keeps_its_wait_when_the_gateway_restarts_an_hour_earlier(rig):
    log = Log(rig, 503)
    rig.configure(rig.trigger("t", Delivery(retries=5, policy="constant", delay=60)))
    await rig.send("e")
    await until(lambda: log.attempts)
    # The last event is then much older than the last retry.
    await log.next_attempt_after(5 * HOUR)
    await until(rig.is_at_rest)
    await restart_with_the_clock_moved(rig, -HOUR)
    assert len(log.attempts) == 2
    await log.next_attempt_after(70)


async def test_a_new_trigger_finds_its_start_after_a_restart_an_hour_earlier(rig):
    log = Log(rig, 202)
    for name in "abc":
        await rig.send(name)
    await restart_with_the_clock_moved(rig, -HOUR)
    await rig.advance(1)
    created = rig.clock.wall()
    await rig.advance(1)
    await rig.send("since")
    rig.configure(rig.trigger("t", start=Start(created), ordered=True))
    await rig.send("after")
    await until(lambda: "after" in log.ids)
    assert log.ids == ["since", "after"]


@pytest.mark.parametrize("step", [-HOUR, HOUR])
async def test_a_triggers_creation_time_is_wall_time(rig, step):
    log = Log(rig, 202)
    await rig.send("before")
    rig.clock.step = step
    await rig.advance(1)
    created = rig.clock.wall()
    await rig.advance(1)
    await rig.send("since")
    rig.configure(rig.trigger("t", start=Start(created), ordered=True))
    await rig.send("after")
    await until(lambda: "after" in log.ids)
    assert log.ids == ["since", "after"]


async def test_a_trigger_that_was_created_just_before_the_clock_stepped_back_misses_nothing(rig):
    log = Log(rig, 202)
    created = rig.clock.wall()
    await rig.advance(1)
    await rig.send("since")
    rig.clock.step = -HOUR
    rig.configure(rig.trigger("t", start=Start(created), ordered=True))
    await rig.send("after")
    await until(lambda: "after" in log.ids)
    assert log.ids == ["since", "after"]


async def test_a_start_eight_days_ahead_parks_and_drops_nothing_and_the_ages_then_go_on(rig):
    log = Log(rig, 503)
    rig.configure(rig.trigger("t"), rig.trigger("removed", ready=False))
    await rig.send("e")
    await until(lambda: log.attempts and rig.is_at_rest())
    rig.configure(rig.trigger("t"))
    await restart_with_the_clock_moved(rig, 8 * DAY)
    await until(lambda: len(log.attempts) == 2 and rig.is_at_rest())
    assert (await rig.listed("parked"), len(await rig.listed("stranded")), rig.losses) == ([], 1, [])

    await restart_with_the_clock_moved(rig, -8 * DAY)
    await log.next_attempt_after(DAY)
    await until(lambda: rig.listed("parked"))
    assert rig.losses == []
    await rig.advance(6 * DAY)
    await rig.usage()
    assert [events for events, _ in rig.losses] == [1]
