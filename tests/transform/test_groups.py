"""How many events of a batch are transformed at once, and the order of their results."""

import asyncio

import pytest

from gateway.events.event import Event
from gateway.transform.groups import transformed_in_groups
from gateway.transform.lane import CpuMeter
from gateway.values.quantities import KIB


def batch(size=1):
    return [Event({"id": str(index)}, b"x" * size) for index in range(100)]


@pytest.mark.parametrize(("size", "seconds", "at_once"), [(1, 0, 32), (64 * KIB, 0, 4), (1, 0.1, 1)])
async def test_only_small_and_cheap_events_go_together(size, seconds, at_once):
    events, cpu, running, counts = batch(size), CpuMeter(), set(), []

    async def transform(index, event):
        running.add(index)
        counts.append(len(running))
        await asyncio.sleep(0)
        running.remove(index)
        cpu.seconds += seconds
        return [event]

    assert [each async for (each,) in transformed_in_groups(transform, events, cpu)] == events
    assert max(counts) == at_once


async def test_the_error_is_that_of_the_first_event_even_if_a_later_one_fails_sooner():
    later_has_failed = asyncio.Event()

    async def transform(index, event):
        if index == 40:
            await later_has_failed.wait()
        elif index == 45:
            later_has_failed.set()
        else:
            return [event]
        raise ValueError(index)

    with pytest.raises(ValueError, match="40"):
        [each async for each in transformed_in_groups(transform, batch(), CpuMeter())]
