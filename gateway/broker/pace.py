"""A trigger's circuit breaker for a subscriber that seems down, and its `max-rate`. No clock is read.

An outage is judged for each kind of event apart, so that events which always hang cannot stop the others. A
kind that is *held* waits in the store, and only single events of it are sent, as *probes*. The store lists
waiting events by due time, and knows no kinds. So when another kind's event is due there, the trigger
*sifts*: it takes all that is due, and requeues the held kinds for a moment later.
"""

import math
from dataclasses import dataclass

from gateway.bounds.bounded_dict import BoundedDict
from gateway.stores.store import FIRST_POSITION, UNTRIED, Progress

EventKind = tuple[str, bool]
"""An event's type, and whether the event has failed before."""

# How many signs of an outage in a row hold a kind back, and how many a strong one counts as.
_SIGNS_OF_AN_OUTAGE = 50
_STRONG_SIGN = 10
_RECENT_SECONDS = 10
# Further types share one state, unless they are known to work.
_MOST_KINDS = 64
_MOST_WORKING_TYPES = 256
_OTHER_TYPES = ""
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5
_SECONDS_BETWEEN_NEW_PROBES = 1
_SHORTEST_PUT_OFF_SECONDS = 1
# A server times a wait by itself, from when it is told.
_LATE_STORE_SECONDS = 0.1
# So sifting takes at most a fifth of the time, however long the backlog is.
_PUT_OFF_TO_SIFTING = 4
_SECONDS_BETWEEN_BLIND_SIFTINGS = 300
# Timers are late, so a rate limit that never caught up would stay under its rate.
_CATCH_UP_SECONDS = 0.02


@dataclass(slots=True)
class _OutageSigns:
    count: int = 0
    is_strong: bool = False
    newest: int = FIRST_POSITION
    """The position of the kind's newest waiting event."""


class Pace:
    """Decides which kinds of event are held back, when and where the next probe is, and when to sift."""

    def __init__(self, max_concurrency: int, *, tells_types_apart: bool) -> None:
        self.held: dict[EventKind, _OutageSigns] = {}
        self._signs: dict[EventKind, _OutageSigns] = {}
        self._most_kinds = _MOST_KINDS if tells_types_apart else 0
        # The types whose latest attempt got a response, the oldest first.
        self._working = BoundedDict[str, None](_MOST_WORKING_TYPES)
        self._responded_at = -math.inf
        self._pause = 0.0
        self._probes_sent = 0
        # The positions of the probes in memory. Those that hang must leave some workers free.
        self._probes: set[int] = set()
        self._most_probes = max(max_concurrency * 3 // 4, 1)
        self._probe_at = self._new_probe_at = self._retry_after_ends = -math.inf
        # In whole seconds, so that there are few of them however many events wait.
        self._siftings_due: set[int] = set()
        self._put_off_until = -math.inf

    # Outages

    def _kind_of(self, event_type: str, progress: Progress) -> EventKind:
        kind = event_type, progress != UNTRIED
        others = _OTHER_TYPES, kind[1]
        has_a_place = len(self._signs) < self._most_kinds and others not in self._signs
        return kind if has_a_place or kind in self._signs or event_type in self._working else others

    def holds(self, event_type: str, progress: Progress) -> bool:
        return bool(self.held) and self._kind_of(event_type, progress) in self.held

    def responded(self, event_type: str, progress: Progress, now: float) -> None:
        """Note a response that is no sign of an outage. If it was to a probe, nothing is held any more."""
        self._responded_at = now
        kind = self._kind_of(event_type, progress) if self._signs else None
        if event_type not in self._working and self._most_kinds:
            self._working.put(event_type, None)
        if kind is None:
            return
        if kind in self.held:
            self.forget()
        self._signs.pop(kind, None)
        # The type works, so its retries fail for reasons of their own. Only those that hang stay held.
        retries = kind[0], True
        if retries in self._signs and not self._signs[retries].is_strong:
            del self._signs[retries]
            self.held.pop(retries, None)

    def forget(self) -> None:
        """End the outage for every kind."""
        self.held, self._signs = {}, {}

    def failed(
        self,
        event_type: str,
        progress: Progress,
        now: float,
        retry_after: float,
        *,
        is_strong: bool,
        pauses: bool,
    ) -> None:
        """Note a sign of an outage. Without `pauses`, one probe may follow another at once."""
        self._working.pop(event_type, None)
        kind = self._kind_of(event_type, progress)
        signs = self._signs.setdefault(kind, _OutageSigns())
        signs.count += _STRONG_SIGN if is_strong else 1
        signs.is_strong = is_strong
        self._retry_after_ends = now + retry_after
        if not (pauses and self.held and self._pause):
            self._pause = _FIRST_PAUSE_SECONDS if pauses else 0
            self._probe_at = now + self._pause
        if signs.count >= _SIGNS_OF_AN_OUTAGE:
            self.held[kind] = signs
            if is_strong and (retries := (kind[0], True)) not in self.held:
                # The retries of these events would otherwise take every worker for one more time-out.
                self.held[retries] = self._signs[retries] = _OutageSigns(signs.count, is_strong=True)

    def seems_down(self, now: float, first_failed_at: float) -> bool:
        """Whether the subscriber has not responded lately, or not since an event first failed."""
        return self._responded_at <= max(first_failed_at, now - _RECENT_SECONDS)

    def waits(self, position: int, event_type: str | None, progress: Progress, due_at: float) -> bool:
        """Note an event that waits in the store. Return whether only a sifting will find it."""
        kind = None if event_type is None else self._kind_of(event_type, progress)
        if kind and (signs := self._signs.get(kind)):
            signs.newest = max(signs.newest, position)
        if kind in self.held:
            return False
        self.sift_at(due_at)
        return bool(self.held)

    # Probes

    def seconds_until_probe(self, now: float, *, is_new: bool = False) -> float:
        """Return how long a waiting event, or one that has just arrived, would have to wait to be a probe."""
        if len(self._probes) >= self._most_probes:
            return math.inf
        return max(self._new_probe_at if is_new else self._probe_at, self._retry_after_ends, now) - now

    @property
    def next_probe(self) -> int | None:
        """The position to probe with, or None for the event that has been due longest.

        That and each kind's newest event take turns, so that no run of bad events hides a return for long.
        """
        positions = [*(signs.newest for signs in self.held.values()), None]
        return positions[self._probes_sent % len(positions)]

    def begin_probe(self, position: int, now: float, *, is_new: bool = False) -> None:
        self._probes.add(position)
        if is_new:
            self._new_probe_at = now + (self._pause and _SECONDS_BETWEEN_NEW_PROBES)
        else:
            self._probes_sent += 1
            self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
            self._probe_at = now + self._pause

    def is_probe(self, position: int) -> bool:
        return position in self._probes

    def end_probe(self, position: int) -> None:
        """Note that an event has left memory. It need not have been a probe."""
        self._probes.discard(position)

    # Sifting

    @property
    def next_sifting_at(self) -> float:
        return min(self._siftings_due, default=math.inf)

    def sift_at(self, due_at: float) -> None:
        """Note that an event which is not held back may be due at this time."""
        self._siftings_due.add(math.ceil(due_at + _LATE_STORE_SECONDS))

    def sift_blindly(self, now: float, *, skips_a_period: bool = False) -> None:
        """Sift for events that another process left waiting, but so seldom that an outage stays cheap."""
        period = _SECONDS_BETWEEN_BLIND_SIFTINGS
        self.sift_at((math.ceil(now / period) + skips_a_period) * period)

    def took_due_events(self, began: float, *, is_more_due: bool) -> None:
        """Note a call for the store's due events, which began at this time."""
        if self.next_sifting_at <= began:
            self._siftings_due = {due for due in self._siftings_due if due > began}
            if is_more_due:
                self._siftings_due.add(math.floor(began))

    def seconds_to_put_off(self, began: float, now: float) -> float:
        """Return the wait for the held events of a page that was asked for at `began`."""
        earliest = max(self._put_off_until, now + _SHORTEST_PUT_OFF_SECONDS)
        self._put_off_until = earliest + (now - began) * _PUT_OFF_TO_SIFTING
        return self._put_off_until - now


class AttemptRate:
    """Applies `max-rate`, by spacing a trigger's attempts evenly."""

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next_at: float | None = None

    def take_turn(self, now: float) -> float:
        """Return 0 and count an attempt, or return the seconds until one may begin."""
        if self._next_at is not None and now < self._next_at:
            return self._next_at - now
        began = now if self._next_at is None else max(self._next_at, now - _CATCH_UP_SECONDS)
        self._next_at = began + self._interval
        return 0
