import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cancellable() -> Iterator[None]:
    """Before Python 3.12, `asyncio.wait_for` drops a cancellation that comes as its work ends.

    redis-py sends through it, so a loop of commands could not be relied on to stop.
    """
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError
