"""Restores a task's cancellation, when a library has swallowed it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cancellable() -> Iterator[None]:
    """Raise CancelledError at the end of the block if the task was cancelled inside it.

    Before Python 3.12, `asyncio.wait_for` drops a cancellation that comes just as its work ends. redis-py
    sends through it, so without this guard a loop of Redis commands might never stop.
    """
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError
