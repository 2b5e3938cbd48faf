"""Transforms the events of a batch in groups, so that they share a worker's turns.

One by one, each event would wait for a turn of everyone else who has work.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from itertools import starmap

from gateway.events.event import Event
from gateway.transform.lane import BYTES_OF_A_TURN, INPUTS_OF_A_TURN, CpuMeter

# Costlier events go alone, or the last of a group could wait for too long behind the others.
_MOST_SECONDS_OF_A_CHEAP_EVENT = 0.005


async def transformed_in_groups(
    transform: Callable[[int, Event], Awaitable[list[Event]]], events: Iterable[Event], cpu: CpuMeter
) -> AsyncIterator[list[Event]]:
    """Yield the results of each event in order, or raise the first error. `transform` gets its index too."""
    remaining, most = enumerate(events), 1
    while group := _next_group(remaining, most):
        before = cpu.seconds
        for outcome in await asyncio.gather(*starmap(transform, group), return_exceptions=True):
            if isinstance(outcome, BaseException):
                try:
                    raise outcome
                finally:
                    # It would form a cycle with this frame, and keep the batch until a collection.
                    del outcome
            yield outcome
        were_cheap = cpu.seconds - before < len(group) * _MOST_SECONDS_OF_A_CHEAP_EVENT
        most = min(most * 2, INPUTS_OF_A_TURN) if were_cheap else 1


def _next_group(events: Iterator[tuple[int, Event]], most: int) -> list[tuple[int, Event]]:
    group, size = [], 0
    for index, event in events:
        group.append((index, event))
        size += len(event.data)
        if len(group) == most or size >= BYTES_OF_A_TURN:
            break
    return group
