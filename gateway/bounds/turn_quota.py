"""Keeps producers from taking all of the event loop's time."""

import asyncio
from collections import deque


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
