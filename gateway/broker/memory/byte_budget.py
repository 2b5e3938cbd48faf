"""A number of bytes that short-lived pieces of work share, each growing its claim as it goes."""

import asyncio
from collections import deque
from typing import Self


class ByteBudget:
    """Grants claims in order of arrival.

    One claim at a time may go past the capacity. Otherwise half-done pieces of work could fill the budget
    and wait for each other for ever. So the real bound is the capacity plus the largest piece.
    """

    def __init__(self, capacity: int) -> None:
        self.used = 0
        self._capacity = capacity
        self.overdrawn_by: Claim | None = None
        self._waiting: deque[tuple[Claim, int, asyncio.Future[None]]] = deque()

    def claim(self) -> "Claim":
        return Claim(self)

    def try_to_grant(self, claim: "Claim", size: int) -> bool:
        return (claim is self.overdrawn_by or not self._waiting) and self._grant(claim, size)

    async def wait_to_grant(self, claim: "Claim", size: int) -> None:
        granted = asyncio.get_running_loop().create_future()
        self._waiting.append((claim, size, granted))
        self._grant_to_waiting()
        await granted

    def release(self, claim: "Claim") -> None:
        self.used -= claim.size
        claim.size = 0
        if claim is self.overdrawn_by:
            self.overdrawn_by = None
        self._grant_to_waiting()

    def _grant(self, claim: "Claim", size: int) -> bool:
        if self.used + size > self._capacity:
            if self.overdrawn_by not in (None, claim):
                return False
            self.overdrawn_by = claim
        self.used += size
        claim.size += size
        return True

    def _grant_to_waiting(self) -> None:
        while self._waiting:
            claim, size, granted = self._waiting[0]
            if not granted.cancelled():
                if not self._grant(claim, size):
                    return
                granted.set_result(None)
            self._waiting.popleft()


class Claim:
    """One piece of work's part of a budget. It is released at the end of a `with` block."""

    __slots__ = ("_budget", "size")

    def __init__(self, budget: ByteBudget) -> None:
        self.size = 0
        self._budget = budget

    @property
    def is_overdrawn(self) -> bool:
        return self._budget.overdrawn_by is self

    def try_to_grow(self, size: int) -> bool:
        return self._budget.try_to_grant(self, size)

    async def grow(self, size: int) -> None:
        if not self.try_to_grow(size):
            await self._budget.wait_to_grant(self, size)

    def release(self) -> None:
        if self.size:
            self._budget.release(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
