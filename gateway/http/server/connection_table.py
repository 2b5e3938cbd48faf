"""Limits the number of open connections, and picks the one to evict at that limit."""

import resource
from typing import Protocol

# The share of file descriptors that is kept for files, the admin port, stores, and idle connections to sinks.
_RESERVED_SHARE = 0.2
# A client does not expect a new connection to be closed, so a drain counts one as idle only after this.
_SECONDS_FOR_A_FIRST_REQUEST = 1


class Stoppable(Protocol):
    def stop(self) -> None: ...


class ConnectionTable:
    """The open connections. Each is idle, slow (waiting for its client or to refuse it) or busy.

    Dicts keep their order, so the first idle and the first slow connection have waited longest.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._open: set[Stoppable] = set()
        self._idle_since: dict[Stoppable, float] = {}
        self._slow: dict[Stoppable, None] = {}

    def __len__(self) -> int:
        return len(self._open)

    def admit(self, connection: Stoppable, now: float) -> bool:
        """Add a connection. At the limit, evict an idle one, or else a slow one, or else return False."""
        if len(self._open) >= self.capacity:
            leaver = next(iter(self._idle_since or self._slow), None)
            if leaver is None:
                return False
            self.remove(leaver)
            leaver.stop()
        self._open.add(connection)
        self._idle_since[connection] = now + _SECONDS_FOR_A_FIRST_REQUEST
        return True

    def remove(self, connection: Stoppable) -> None:
        self._open.discard(connection)
        self.set_busy(connection)

    def set_slow(self, connection: Stoppable) -> None:
        self._idle_since.pop(connection, None)
        if connection in self._open:
            self._slow[connection] = None

    def set_busy(self, connection: Stoppable) -> None:
        if self._idle_since.pop(connection, None) is None:
            self._slow.pop(connection, None)

    def set_idle(self, connection: Stoppable, now: float) -> None:
        self._slow.pop(connection, None)
        if connection in self._open:
            self._idle_since[connection] = now

    def idle_before(self, moment: float) -> list[Stoppable]:
        return [connection for connection, since in self._idle_since.items() if since < moment]


def fit_file_limit(connections: int) -> int:
    """Raise the limit on open files as far as needed, and return how many connections it has room for."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Each producer's connection may need one to a sink.
    needed = int(connections * 2 / (1 - _RESERVED_SHARE)) + 128
    if soft != resource.RLIM_INFINITY and soft < needed:
        soft = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        if soft < needed:
            return int(soft * (1 - _RESERVED_SHARE) / 2)
    return connections
