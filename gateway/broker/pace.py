"""How fast a trigger may go: slower while its subscriber fails, and within `max-rate`. No clock is read."""

import math

_FAILURES_BEFORE_PROBING = 5
_NEW_EVENTS_TRIED_AT_ONCE = 10
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5
_WAIT_FOR_AN_ATTEMPT_SECONDS = 5
_RECENT_SECONDS = 300
# Timers are late, so a rate limit that never caught up would stay under its rate.
_CATCH_UP_SECONDS = 0.02


class Pace:
    """Tracks whether the subscriber works.

    After several failures in a row the trigger probes: it tries one event at a time, with a growing pause,
    until one succeeds. Those failures may be the events' own fault, so new events are still tried at once
    until several of them have failed as well. After that, the newest event and the waiting ones take turns
    as the probe, so that a run of bad events cannot keep a good one back for long.
    """

    def __init__(self) -> None:
        self.is_probing = False
        self.tries_new_events_at_once = True
        self._failures = 0
        self._new_events_failed = 0
        self._worked_at = -math.inf
        self._pause = _FIRST_PAUSE_SECONDS
        self._probe_at = -math.inf
        self._retry_after_ends = -math.inf
        self.last_probe_was_new = False

    def is_outage(self, now: float) -> bool:
        """Whether the subscriber seems down: the trigger is probing, or nothing has worked lately."""
        return self.is_probing or now - self._worked_at > _RECENT_SECONDS

    def worked(self, now: float) -> None:
        self.is_probing = False
        self.tries_new_events_at_once = True
        self._failures = self._new_events_failed = 0
        self._worked_at = now

    def failed(self, now: float, *, is_new: bool, retry_after: float = 0) -> None:
        self._failures += 1
        self._new_events_failed += is_new
        self._retry_after_ends = now + retry_after
        if not self.is_probing and self._failures >= _FAILURES_BEFORE_PROBING:
            self.is_probing = True
            self._pause = _FIRST_PAUSE_SECONDS
            self._probe_at = now + self._pause
        self.tries_new_events_at_once = self._new_events_failed < _NEW_EVENTS_TRIED_AT_ONCE

    def seconds_until_probe(self, now: float, *, is_busy: bool) -> float:
        """Return the seconds until the next probe is due.

        `is_busy` says that an attempt is in flight. That attempt may hang, so it adds only a short delay.
        """
        probe_at = self._probe_at + (_WAIT_FOR_AN_ATTEMPT_SECONDS if is_busy else 0)
        return max(probe_at - now, self._retry_after_ends - now, 0)

    def probed(self, now: float, *, is_new: bool) -> None:
        self.last_probe_was_new = is_new
        self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
        self._probe_at = now + self._pause


class RateLimit:
    """Spaces attempts evenly."""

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
