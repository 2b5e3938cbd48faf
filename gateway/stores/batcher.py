"""Lets concurrent requests share one write to a store."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from copy import copy
from typing import Generic, TypeVar

from gateway.stores.errors import StoreError

T = TypeVar("T")


class Batcher(Generic[T]):
    """Makes one write at a time. All items that are submitted during a write go together in the next."""

    def __init__(self, write: Callable[[list[T]], Awaitable[None]]) -> None:
        self._write = write
        self._queue: list[tuple[Sequence[T], asyncio.Future[None]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, items: Sequence[T]) -> asyncio.Future[None]:
        if self._task is None:
            self._task = asyncio.create_task(self._run(), name="write a batch")
        # Asking asyncio for the running loop would cost a system call.
        done = self._task.get_loop().create_future()
        self._queue.append((items, done))
        return done

    async def finish(self) -> None:
        if self._task:
            await self._task

    async def _run(self) -> None:
        while self._queue:
            batch = [(items, done) for items, done in self._queue if not done.cancelled()]
            self._queue = []
            failure = None
            try:
                await self._write([item for items, _ in batch for item in items])
            except Exception as error:
                failure = error.with_traceback(None) if isinstance(error, StoreError) else error
            for _, done in batch:
                if done.cancelled():
                    continue
                if failure is None:
                    done.set_result(None)
                else:
                    # Raising an exception adds to its traceback, so each waiter gets its own.
                    done.set_exception(copy(failure) if isinstance(failure, StoreError) else failure)
        self._task = None


def in_parts(records: Sequence[bytes], most_records: int, most_bytes: int) -> Iterator[list[bytes]]:
    """Divide records into parts of limited size. A record that is larger than that is a part by itself."""
    part: list[bytes] = []
    size = 0
    for record in records:
        if part and (len(part) == most_records or size + len(record) > most_bytes):
            yield part
            part = []
            size = 0
        part.append(record)
        size += len(record)
    if part:
        yield part
