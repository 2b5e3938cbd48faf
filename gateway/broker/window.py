"""The events that a trigger has in memory, and the order in which their attempts begin."""

from collections import deque
from collections.abc import Callable

from msgspec import Struct

from gateway.broker.message import Message
from gateway.broker.stores.progress import Progress
from gateway.broker.stores.store import Entry


class Job(Struct, gc=False):
    """One event on its way to one trigger's subscriber. Triggers share the entry and the message."""

    entry: Entry
    message: Message
    progress: Progress
    cost: int
    """The memory that it is charged."""


class Window:
    """Jobs whose attempts have not begun. In an ordered trigger, each lane has one job out at a time."""

    def __init__(self, *, is_ordered: bool) -> None:
        self.startable: deque[Job] = deque()
        self._is_ordered = is_ordered
        # A lane is here while one of its jobs is startable or in flight, with the jobs behind that one.
        self._behind: dict[int, deque[Job]] = {}

    def __len__(self) -> int:
        return len(self.startable) + (sum(map(len, self._behind.values())) if self._behind else 0)

    def add(self, job: Job, *, is_urgent: bool = False) -> None:
        if self._is_ordered:
            if job.entry.lane in self._behind:
                self._behind[job.entry.lane].append(job)
                return
            self._behind[job.entry.lane] = deque()
        if is_urgent:
            self.startable.appendleft(job)
        else:
            self.startable.append(job)

    def ended(self, job: Job) -> None:
        """Note that this job's attempt has ended, so that the next job in its lane may start."""
        if self._is_ordered:
            if behind := self._behind[job.entry.lane]:
                self.startable.append(behind.popleft())
            else:
                del self._behind[job.entry.lane]

    def remove(self, is_unwanted: Callable[[Job], bool]) -> list[Job]:
        """Remove jobs and return them. If ordered, `is_unwanted` must treat a whole lane alike."""
        removed = [job for job in self.startable if is_unwanted(job)]
        self.startable = deque(job for job in self.startable if not is_unwanted(job))
        idle_lanes = {job.entry.lane for job in removed}
        for lane, behind in list(self._behind.items()):
            if behind and is_unwanted(behind[0]):
                removed += behind
                behind.clear()
            if lane in idle_lanes:
                del self._behind[lane]
        return removed
