"""Keeps producers from taking all of the event loop's time."""

import asyncio
from collections import deque


class TurnQuota:
    """Lets a number of events through in each turn of the event loop, in order of arrival.

    In one turn a trigger can finish only as many events as it has attempts in flight, while producers can
    bring as many as they have connections. So without this, a busy process would accept faster than it
    delivers. When the loop has time to spare its turns are short, and nothing waits noticeably.
    """

    def __init__(self, each_turn: int) -> None:
        self._each_turn = each_turn
        self._spent = 0
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    def spend(self, events: int) -> asyncio.Future[None] | None:
        """Return a future to wait for, or None if these events may pass now."""
        if self._spent >= self._each_turn:
            turn = asyncio.get_running_loop().create_future()
            self._waiting.append((events, turn))
            return turn
        if not self._spent:
            asyncio.get_running_loop().call_soon(self._next_turn)
        self._spent += events
        return None

    def _next_turn(self) -> None:
        self._spent = max(self._spent - self._each_turn, 0)
        while self._waiting and self._spent < self._each_turn:
            events, turn = self._waiting.popleft()
            if not turn.cancelled():
                turn.set_result(None)
                self._spent += events
        if self._spent:
            asyncio.get_running_loop().call_soon(self._next_turn)
