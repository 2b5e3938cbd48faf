"""Collects the small writes of one turn of the event loop, and makes them together in a later callback.

System calls that follow each other cost about half as much as ones that are spread between other work. The
queue holds only who has something to write. Each writer keeps its own bytes, at most one message, and must
write them itself before it writes anything else or closes.
"""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary


class WriteQueue:
    def __init__(self) -> None:
        self._writes: list[Callable[[], None]] = []

    def add(self, write: Callable[[], None]) -> None:
        """Call `write` soon, and before any callback that is scheduled from now on."""
        if not self._writes:
            asyncio.get_running_loop().call_soon(self._flush)
        self._writes.append(write)

    def _flush(self) -> None:
        writes, self._writes = self._writes, []
        for write in writes:
            try:
                write()
            except Exception as error:
                # The other connections must still get theirs.
                asyncio.get_running_loop().call_exception_handler(
                    {"message": "a queued write failed", "exception": error}
                )


_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, WriteQueue] = WeakKeyDictionary()


def write_queue_of(loop: asyncio.AbstractEventLoop) -> WriteQueue:
    """Return the one queue that all connections on this loop share."""
    if loop not in _queues:
        _queues[loop] = WriteQueue()
    return _queues[loop]
