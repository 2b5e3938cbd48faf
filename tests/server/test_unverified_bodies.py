"""When a large signed body waits, and when it stops another, on a clock that the test moves."""

import asyncio
from types import SimpleNamespace

import pytest

from gateway.errors import Refusal
from gateway.server.admission.budget import Budget
from gateway.server.http1.unverified import UnverifiedBodies
from gateway.server.limits import MIB

SIZE = 10 * MIB


class Room:
    """A budget whose share holds one large body, or two if the second is the oldest."""

    def __init__(self):
        self.now, self.stopped = 0, []
        self.budget = Budget(4 * SIZE)
        self.budget.divide_among(2)
        self.bodies = UnverifiedBodies(self.budget, SIZE, lambda: self.now, lambda _: asyncio.sleep(0))

    def request(self, name):
        protocol = SimpleNamespace(stop=lambda: self.stopped.append(name))
        return SimpleNamespace(length=SIZE, held_bytes=0, stream=SimpleNamespace(protocol=protocol))

    async def arrive(self, name, size=SIZE):
        """Return a request, and the task in which it asks for room."""
        request = self.request(name)
        holding = asyncio.create_task(self.bodies.hold(request, size))
        await self.move_to(self.now)
        return request, holding

    async def move_to(self, now):
        self.now = now
        for _ in range(3):
            await asyncio.sleep(0)


async def test_a_body_waits_five_seconds_before_it_stops_a_stalled_one():
    room = Room()
    await room.arrive("stalled")
    _, real = await room.arrive("real")
    await room.move_to(4.9)
    assert (real.done(), room.stopped) == (False, [])
    await room.move_to(5.1)
    assert (real.result(), room.stopped, room.budget.used) == (None, ["stalled"], SIZE)


async def test_the_oldest_goes_past_the_share_so_that_half_read_bodies_do_not_wait_for_each_other():
    room = Room()
    oldest, _ = await room.arrive("oldest", SIZE // 2)
    await room.arrive("newer", SIZE // 2)
    await room.bodies.hold(oldest, SIZE)
    assert (oldest.held_bytes, room.stopped) == (SIZE, [])


async def test_each_verified_body_gives_the_next_its_own_five_seconds():
    room = Room()
    first, _ = await room.arrive("first")
    _, second = await room.arrive("second")
    _, third = await room.arrive("third")
    await room.move_to(4)
    await room.bodies.hand_over(first, "source")
    await room.move_to(7)
    assert (second.done(), third.done(), room.stopped) == (True, False, [])
    await room.move_to(8.1)
    assert isinstance(third.exception(), Refusal)


async def test_with_64_waiting_the_next_stops_the_oldest_at_once():
    room = Room()
    await room.arrive("stalled")
    waiting = [(await room.arrive(number))[1] for number in range(64)]
    assert room.stopped == []
    _, last = await room.arrive("last")
    assert (room.stopped, last.done()) == (["stalled"], True)
    for task in waiting:
        task.cancel()


async def test_a_verified_body_waits_for_its_sources_share_and_cannot_be_stopped():
    room = Room()
    room.budget.take("source", SIZE)
    verified, _ = await room.arrive("verified")
    handing_over = asyncio.create_task(room.bodies.hand_over(verified, "source"))
    await room.arrive("newer")
    await room.move_to(7)
    assert (handing_over.done(), room.stopped) == (False, [])
    await room.move_to(8.1)
    with pytest.raises(Refusal):
        await handing_over
