"""Keeps long work on one request from holding up the others."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

_TURN_SECONDS = 0.002


async def in_turns(items: Iterable[T]) -> AsyncIterator[tuple[int, T]]:
    """Yield each item with its index, and let other requests run every few milliseconds."""
    turn_began = monotonic()
    for pair in enumerate(items):
        yield pair
        if monotonic() - turn_began > _TURN_SECONDS:
            await asyncio.sleep(0)
            turn_began = monotonic()
