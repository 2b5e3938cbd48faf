"""Writes lines to a file descriptor from a thread, so that a slow reader never holds up an event."""

import os
import threading
from collections import deque
from collections.abc import Callable

from gateway.telemetry.series import CounterSeries

_MOST_WAITING_BYTES = 8 * 1024 * 1024
_FLUSH_SECONDS = 0.1
_CLOSE_SECONDS = 1


class LineWriter:
    """Holds a bounded number of bytes for the thread. A line that does not fit is dropped, and counted."""

    def __init__(
        self,
        descriptor: int,
        dropped: CounterSeries,
        on_problem: Callable[[str | None], None] = lambda _: None,
    ) -> None:
        self.problem: str | None = None
        """Why the latest write failed, if it did."""
        self._descriptor = descriptor
        self._dropped = dropped
        self._on_problem = on_problem
        self._waiting: deque[bytes] = deque()
        # `write` changes only the first of these, and the thread only the second.
        self._bytes_given = 0
        self._bytes_written = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write_until_closed, name="line writer", daemon=True)
        self._thread.start()

    def write(self, line: bytes) -> None:
        """Queue one line, which ends with its line break. Only one thread at a time may call this."""
        given = self._bytes_given + len(line)
        if given - self._bytes_written > _MOST_WAITING_BYTES:
            self._dropped.value += 1
        else:
            self._bytes_given = given
            self._waiting.append(line)

    def close(self) -> None:
        """Write the lines that are left, but wait only briefly for a reader that has stalled."""
        self._closing.set()
        self._thread.join(_CLOSE_SECONDS)

    def _write_until_closed(self) -> None:
        unwritten = b""
        is_last_turn = False
        while not is_last_turn:
            is_last_turn = self._closing.wait(_FLUSH_SECONDS)
            unwritten += b"".join([self._waiting.popleft() for _ in range(len(self._waiting))])
            try:
                while unwritten:
                    written = os.write(self._descriptor, unwritten)
                    unwritten = unwritten[written:]
                    self._bytes_written += written
            except BlockingIOError:
                # The reader is only slow.
                continue
            except OSError as error:
                # As on a full disk. The bytes stay for the next turn, and count against the limit until then.
                if not self.problem:
                    self._on_problem(error.strerror)
                self.problem = error.strerror
            else:
                self.problem = None
