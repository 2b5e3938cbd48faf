"""When a large signed body waits, and when it stops another, on a clock that the test moves."""

import asyncio
from types import SimpleNamespace

import pytest

from gateway.bounds.budget import Budget
from gateway.errors import Refusal
from gateway.http.server.http1.unverified import UnverifiedBodies
from gateway.values.quantities import MIB
from tests.support.in_process import ManualClock


class Room:
    """A budget with a share of 4 MiB for each of three sources, and a pool of 12."""

    def __init__(self):
        self.clock, self.stopped, self.requests = ManualClock(), [], {}
        self.budget = Budget(24 * MIB)
        self.budget.divide_among(3)
        self.bodies = UnverifiedBodies(Budget(MIB), self.budget, self.clock.for_the_broker())

    def move_to(self, seconds):
        self.clock.advance(seconds - self.clock.elapsed)

    async def send(self, name, mibs):
        """Let more of a body arrive at the source that its name starts with. Return the task that asks."""
        if name not in self.requests:
            protocol = SimpleNamespace(stop=lambda: self.stopped.append(name))
            self.requests[name] = SimpleNamespace(length=None, stream=SimpleNamespace(protocol=protocol))
            self.bodies.begin(self.requests[name], name[0])
        growing = asyncio.create_task(self.bodies.grow(self.requests[name], int(mibs * MIB)))
        for _ in range(9):
            await asyncio.sleep(0)
        return growing


async def test_a_body_waits_for_one_that_is_arriving_and_stops_it_once_it_has_stalled():
    room = Room()
    await room.send("a stalled", 20)
    room.move_to(1.9)
    real = await room.send("b real", 20)
    assert (real.done(), room.stopped) == (False, [])
    room.move_to(2.1)
    await real
    assert (room.stopped, room.budget.used) == (["a stalled"], 20 * MIB)


async def test_the_oldest_body_goes_on_while_it_keeps_pace_and_one_that_drips_gives_way():
    room = Room()
    await room.send("a real", 5)
    await room.send("b dripping", 20)
    for second in range(1, 7):
        room.move_to(second)
        await room.send("a real", 1)
        await room.send("b dripping", 0.1)
    await (await room.send("c waiting", 20))
    assert room.stopped == ["b dripping"]


async def test_a_stalled_body_within_its_sources_share_is_stopped_only_for_that_source():
    room = Room()
    await room.send("a stalled", 4)
    await room.send("b stalled", 4)
    await room.send("c stalled", 20)
    room.move_to(3)
    await (await room.send("b real", 20))
    assert room.stopped == ["b stalled", "c stalled"]


async def test_a_body_that_is_whole_is_never_stopped_and_a_wait_for_it_ends_after_eight_seconds():
    room = Room()
    await room.send("a whole", 20)
    room.bodies.end(room.requests["a whole"])
    waiting = await room.send("a waiting", 20)
    room.move_to(7.9)
    assert not (await asyncio.wait([waiting], timeout=0))[0]
    room.move_to(8.1)
    with pytest.raises(Refusal):
        await waiting
    assert room.stopped == []


async def test_with_64_waiting_the_next_takes_the_place_of_one_from_the_source_with_the_most():
    room = Room()
    await room.send("a arriving", 20)
    waiting = [await room.send(name, 20) for name in ["b real", *(f"a {number}" for number in range(63))]]
    assert room.stopped == []
    waiting.append(await room.send("c last", 20))
    assert room.stopped == ["a 0"]
    for task in waiting:
        task.cancel()


async def test_a_stalled_body_is_stopped_as_soon_as_its_source_borrows():
    room = Room()
    await room.send("a stalled", 3)
    await room.send("b arriving", 19)
    room.move_to(1.5)
    await room.send("b arriving", 1)
    waiting = await room.send("c waiting", 20)
    room.move_to(3)
    assert room.stopped == []
    await room.send("a another", 2)
    assert room.stopped == ["a stalled"]
    waiting.cancel()
