"""Keeps the events of an ordered trigger in order. Nothing here does I/O or reads a clock.

A lane is a run of events that must arrive one after another: a partition, or the events of one key. The store
knows nothing of lanes. It only lists waiting events in the order of the log, so this module keeps cursors
into that list: one for each lane that is held up, and one for all the rest. Every waiting event lies at or
after its lane's cursor. So a million events behind a failing one cost one cursor, and its retries do not
read them again.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gateway.broker.delivery import Job, Park
from gateway.broker.message import Message
from gateway.events.filters.dialects import percent_decoded
from gateway.stores.store import FIRST_POSITION, UNTRIED, WHOLE_LOG, Entry

# Beyond this, all other lanes wait too.
MOST_HELD_UP = 10_000
# The jobs in memory behind a lane's first. A lane can always have a few, whatever the others have.
_JOBS_OF_A_LANE = 64
_JOBS_OF_ALL_LANES = 1000
_JOBS_THAT_ALWAYS_FIT = 8
_REFILL_A_LANE_BELOW = 4
_MOST_ARRIVALS = 1000


def lane_of(entry: Entry, message: Message | Park, order_by: str | None) -> int:
    """Return the lane of an event. One that lacks the attribute, or cannot be read, has its own."""
    if order_by is None:
        return entry.partition
    key = message.event.attributes.get(order_by) if isinstance(message, Message) else None
    # Twice, since a key may hold an escape of its own, which only some producers encode again.
    return hash((entry.partition, percent_decoded(percent_decoded(key)))) if key else entry.position


@dataclass(eq=False, slots=True)
class _Cursor:
    position: int
    last: int
    """The last position at which one of its events is known to wait."""
    due_at: float
    """Infinite until the jobs in its lane have made room."""
    has_failed: bool = False
    """Whether its first event has been tried before."""

    def is_overtaken_by(self, position: int) -> bool:
        """Whether an event that begins to wait at this position comes before one that waited earlier."""
        return position <= self.last or position < self.position


@dataclass(frozen=True, slots=True)
class Scan:
    """One page of the waiting events, and the cursors that may move on it."""

    start: int
    count: int
    cursors: dict[_Cursor, int]
    """Each with its `last` when the scan began. A cursor that is made later may lack events on the page."""
    arrivals: list[tuple[int, int]]
    """The lane and position of each new event that has joined the rest since then."""


class Lanes:
    """Decides which events may start, and where to look for the next ones. A lane is any integer."""

    def __init__(self, on_due: Callable[[float], None], rescan_seconds: float) -> None:
        """`on_due` is told the time whenever a scan becomes due."""
        self._jobs_behind = 0
        self._on_due = on_due
        self._rescan_seconds = rescan_seconds
        # A lane is here while one of its jobs is startable or being sent, with the jobs behind that one.
        self._behind: dict[int, deque[Job]] = {}
        self._held_up: dict[int, _Cursor] = {}
        self._rest: _Cursor | None = _Cursor(FIRST_POSITION, FIRST_POSITION, -math.inf)
        self._scan: Scan | None = None
        self._is_the_newests_turn = False
        self._recovered: _Cursor | None = None

    def jobs_behind(self) -> list[Job]:
        """Return the jobs in memory that wait for an earlier one in their lanes."""
        return [job for behind in self._behind.values() for job in behind]

    def has_room_for_new(self, lane: int) -> bool:
        """Whether a new event may join its lane in memory, because no earlier one can be waiting."""
        if self._rest or lane in self._held_up or len(self._held_up) >= MOST_HELD_UP:
            return False
        return not self._is_full(lane)

    def add(self, job: Job) -> bool:
        """Put a job in its lane, and return whether it is the first there, which may start."""
        if (behind := self._behind.get(job.lane)) is None:
            self._behind[job.lane] = deque()
            return True
        behind.append(job)
        self._jobs_behind += 1
        return False

    def finished(self, job: Job, now: float) -> Job | None:
        """Note that a lane's first job needs no more attempts, and return the next one."""
        behind, cursor = self._behind[job.lane], self._held_up.get(job.lane)
        if cursor and cursor.due_at == math.inf and len(behind) < _REFILL_A_LANE_BELOW:
            cursor.due_at = now
            self._on_due(now)
            # A key that has just proved itself goes next, before failing keys can start an outage again.
            self._recovered = self._recovered if behind else cursor
        if not behind:
            del self._behind[job.lane]
            return None
        self._jobs_behind -= 1
        return behind.popleft()

    def hold_up(self, first: Job, due_at: float) -> list[Job]:
        """Note that a lane's first job goes back to the store. Return the jobs behind it, which go too."""
        behind = list(self._behind.pop(first.lane))
        self._jobs_behind -= len(behind)
        last = (behind[-1] if behind else first).entry.position
        self._place(first.lane, first.entry.position, last, due_at).has_failed = first.progress != UNTRIED
        self._on_due(due_at)
        return behind

    def new_event_waits(self, lane: int, position: int, now: float) -> None:
        """Note that an event goes to the store without having joined its lane."""
        if cursor := self._held_up.get(lane):
            if cursor.is_overtaken_by(position):
                self._place(lane, position, position, cursor.due_at)
            cursor.last = max(cursor.last, position)
        elif self._is_full(lane) and not self._rest and len(self._held_up) < MOST_HELD_UP:
            self._place(lane, position, position, math.inf)
        elif self._rest is None or self._rest.is_overtaken_by(position):
            self.rescan_from(position, now)
        else:
            self._rest.last = position
            if self._scan and len(self._scan.arrivals) < _MOST_ARRIVALS:
                self._scan.arrivals.append((lane, position))

    def rescan_from(self, position: int, now: float) -> None:
        """Note that events of any lane may be waiting from this position on."""
        rest = self._rest or _Cursor(position, position, now)
        self._rest = _Cursor(min(rest.position, position), max(rest.last, position), min(rest.due_at, now))
        self._held_up = {lane: each for lane, each in self._held_up.items() if each.position <= position}
        self._on_due(now)

    def begin_scan(self, now: float, *, is_probing: bool, may_start: bool) -> Scan | None:
        """Choose the next page, if a cursor is due.

        The oldest events and the newest untried ones take turns, so that many failing keys cannot keep a good
        one back. While no event may start, the rest is still sorted into lanes, so that the newest is known.
        """
        due = [each for each in self._cursors() if each.due_at <= now and (may_start or each is self._rest)]
        if not due:
            return None
        self._is_the_newests_turn ^= may_start
        recovered, self._recovered = self._recovered, None
        if recovered and recovered in due:
            first = recovered
        elif self._is_the_newests_turn and (untried := [cursor for cursor in due if not cursor.has_failed]):
            first = max(untried, key=lambda cursor: cursor.position)
        else:
            first = min(due, key=lambda cursor: cursor.due_at if is_probing else cursor.position)
        cursors = {cursor: cursor.last for cursor in due if cursor.position >= first.position}
        self._scan = Scan(first.position, _JOBS_OF_A_LANE * len(cursors), cursors, [])
        return self._scan

    def may_take(self, scan: Scan, entry: Entry, lane: int, now: float, *, may_start: bool) -> bool:
        """Whether it is the turn of this entry of the page. If not, its lane's cursor keeps it in sight."""
        own = self._held_up.get(lane)
        cursor = own or self._rest
        if own:
            own.last = max(own.last, entry.position)
        if cursor is None or cursor not in scan.cursors or entry.position < cursor.position:
            return False
        is_full = self._is_full(lane)
        if may_start and not (entry.due_in or is_full):
            return True
        due_at = math.inf if is_full else now + (entry.due_in or 0)
        cursor = self._place(lane, entry.position, entry.position, due_at, moves_on=True)
        cursor.has_failed = entry.progress not in (None, UNTRIED)
        return False

    def try_alone(self, job: Job) -> None:
        """Leave the events behind this job in the store until it has ended, since it may well fail."""
        position = job.entry.position
        self._place(job.lane, position + 1, position, math.inf, moves_on=True)

    def end_scan(self, scan: Scan, after: int, now: float, *, is_at_end: bool) -> None:
        """Move the scan's cursors to the position `after` the entries that were looked at."""
        self._scan = None
        caught_up = set()
        for cursor, last_before in scan.cursors.items():
            if after == scan.start and not is_at_end:
                cursor.due_at = now + self._rescan_seconds
            elif cursor.position <= after:
                cursor.position, cursor.due_at = after, now
            if cursor.position > cursor.last or (is_at_end and cursor.last == last_before):
                caught_up.add(cursor)
        self._held_up = {lane: each for lane, each in self._held_up.items() if each not in caught_up}
        if is_at_end and self._rest in scan.cursors and len(scan.arrivals) < _MOST_ARRIVALS:
            # Under steady traffic there are always arrivals, and the rest would otherwise never catch up.
            self._rest = None
            for lane, position in scan.arrivals:
                if position >= after:
                    self._place(lane, position, position, now)

    def next_scan_at(self) -> float:
        return min((cursor.due_at for cursor in self._cursors()), default=math.inf)

    def next_sorting_at(self) -> float:
        """Return when a scan is due although no event may start."""
        return self._rest.due_at if self._rest and self._may_scan_the_rest else math.inf

    @property
    def _may_scan_the_rest(self) -> bool:
        return len(self._held_up) < MOST_HELD_UP and WHOLE_LOG not in self._held_up

    def _is_full(self, lane: int) -> bool:
        most = _JOBS_OF_A_LANE if self._jobs_behind < _JOBS_OF_ALL_LANES else _JOBS_THAT_ALWAYS_FIT
        return len(self._behind.get(lane, ())) >= most

    def _cursors(self) -> Iterator[_Cursor]:
        yield from self._held_up.values()
        if self._rest and self._may_scan_the_rest:
            yield self._rest

    def _place(
        self, lane: int, position: int, last: int, due_at: float, *, moves_on: bool = False
    ) -> _Cursor:
        """Give a lane a new cursor. It never lies after the one before, unless a scan `moves_on`."""
        if before := self._held_up.get(lane):
            last = max(last, before.last)
            position = position if moves_on else min(position, before.position)
        self._held_up[lane] = cursor = _Cursor(position, last, due_at)
        return cursor
