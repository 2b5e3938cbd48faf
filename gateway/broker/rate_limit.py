"""The limit that `cloudevents-gateway/max-rate` sets. Nothing here reads a clock."""

# Timers are late, so a rate limit that never caught up would stay under its rate.
_CATCH_UP_SECONDS = 0.02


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
