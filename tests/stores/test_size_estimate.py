import pytest

from gateway.stores.size_estimate import BacklogSize, TypicalSize

MIB = 1024 * 1024


def test_large_events_that_pass_through_do_not_make_old_ones_look_large():
    typical = TypicalSize()
    backlog = BacklogSize(typical)
    before = backlog.measure(1100)
    for _ in range(500):
        typical.saw(1, MIB)
        backlog.saw(1, MIB)
        assert backlog.measure(1100) == before


@pytest.mark.parametrize("measured_each", [1, 4, 20])
def test_large_events_that_stay_count_with_their_size(measured_each):
    backlog = BacklogSize(TypicalSize())
    for events in range(1, 21):
        backlog.saw(1, MIB)
        if events % measured_each == 0:
            assert backlog.measure(events).size == events * MIB
