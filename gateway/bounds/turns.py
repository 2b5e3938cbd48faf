"""Shares out the event loop: a `Turn` bounds the work of one task, and a `TurnQuota` that of many."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Iterable
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

TURN_SECONDS = 0.002


class Turn:
    """A task's use of the event loop, which is over after a few milliseconds or `most_items` of work."""

    def __init__(self, most_items: float = math.inf) -> None:
        self._most_items = most_items
        self._items = 0
        self._began = monotonic()

    def is_over(self) -> bool:
        """Count one item of work, and return whether to await `next`."""
        self._items += 1
        return self._items >= self._most_items or monotonic() - self._began > TURN_SECONDS

    async def next(self) -> None:
        """Let the other tasks run, and begin a new turn."""
        await asyncio.sleep(0)
        self._items = 0
        self._began = monotonic()


async def in_turns(items: Iterable[T]) -> AsyncIterator[T]:
    """Yield each item, and let the other tasks run whenever a `Turn` is over."""
    turn = Turn()
    for item in items:
        yield item
        if turn.is_over():
            await turn.next()


class TurnQuota:
    """Lets an amount of work through in each turn of the event loop, in order of arrival.

    An ordinary request needs several turns, so long turns slow everyone down. Work that clients can pile up
    therefore waits here. When the loop has time to spare its turns are short, and nothing waits noticeably.
    """

    def __init__(self, each_turn: int) -> None:
        self._each_turn = each_turn
        self._spent = 0
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    def spend(self, amount: int) -> asyncio.Future[None] | None:
        """Return a future to wait for, or None if this work may pass now."""
        if self._spent >= self._each_turn:
            turn = asyncio.get_running_loop().create_future()
            self._waiting.append((amount, turn))
            return turn
        if not self._spent:
            asyncio.get_running_loop().call_soon(self._next_turn)
        self._spent += amount
        return None

    async def wait(self) -> None:
        """Wait until one piece of work may pass."""
        if turn := self.spend(1):
            await turn

    def _next_turn(self) -> None:
        self._spent = max(self._spent - self._each_turn, 0)
        while self._waiting and self._spent < self._each_turn:
            amount, turn = self._waiting.popleft()
            if not turn.cancelled():
                turn.set_result(None)
                self._spent += amount
        if self._spent:
            asyncio.get_running_loop().call_soon(self._next_turn)
