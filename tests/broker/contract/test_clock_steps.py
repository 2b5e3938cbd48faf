"""A step of the wall clock changes nothing in a running broker."""

import pytest

from tests.rigs.stepping_clock import BACK_AN_HOUR, EIGHT_DAYS_AHEAD_OR_BACK, WITH_A_STEPPING_CLOCK
from tests.support import needs
from tests.support.brokers import NO_ADDRESS, failed_attempts, finished, on_stores
from tests.support.waiting import eventually

pytestmark = [on_stores("Embedded", "Redis", "Kafka"), pytest.mark.second_tier]


@pytest.fixture
def serve_with_a_clock(serve):
    return lambda resources: serve(resources, program=(*WITH_A_STEPPING_CLOCK, "gateway"), cwd=needs.ROOT)


def step(gateway, how):
    before = gateway.status()["time"]
    gateway.process.send_signal(how)
    eventually(lambda: abs(gateway.status()["time"] - before) > 3000)


def test_waiting_events_do_not_wait_for_a_clock_that_stepped_back(serve_with_a_clock, sink, kit):
    sink.answer = lambda _: 500
    gateway = serve_with_a_clock([*kit.broker(), kit.trigger("t", sink.url)])
    assert kit.post_batch(gateway, range(200)) == 202
    eventually(lambda: failed_attempts(gateway) >= 10)
    step(gateway, BACK_AN_HOUR)
    sink.answer = lambda _: 202
    eventually(lambda: finished(gateway, outcome="delivered") == 200)


def test_a_clock_that_is_days_ahead_parks_and_drops_nothing(serve_with_a_clock, sink, kit):
    sink.answer = lambda _: 500
    resources = [*kit.broker(), kit.trigger("t", sink.url)]
    gateway = serve_with_a_clock([*resources, kit.trigger("gone", NO_ADDRESS)])
    assert kit.post_batch(gateway, range(3)) == 202
    eventually(lambda: kit.held(gateway, "gone") == (3, 0))
    gateway.reload(resources)
    eventually(lambda: gateway.logged("a removed trigger has events"))

    step(gateway, EIGHT_DAYS_AHEAD_OR_BACK)
    failed = failed_attempts(gateway)
    # The new event's place in the gauge shows that the store has been measured since the step.
    assert kit.post(gateway, "later") == 202
    eventually(lambda: sum(kit.held(gateway, "t")) == 4 and failed_attempts(gateway) >= failed + 6)
    assert (kit.held(gateway, "t"), kit.held(gateway, "gone")[0] >= 3) == ((4, 0), True)
    assert gateway.metric("gateway_lost_events_total") == 0
    if kit.store == "Embedded":
        # Redis and Kafka stamp their events by their own clocks.
        assert gateway.metric("gateway_trigger_oldest_event_age_seconds") < 3600
