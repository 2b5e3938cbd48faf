"""Keeps long work in one task from holding up the event loop."""

import asyncio
import math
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
