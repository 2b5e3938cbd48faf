"""A token bucket. It reads no clock: each call is given the time."""


class TokenBucket:
    """Holds up to `burst` tokens, and gains `rate` tokens a second."""

    def __init__(self, rate: float, burst: float, now: float) -> None:
        self._rate = rate
        self._burst = self._tokens = burst
        self._updated = now

    def take(self, now: float) -> float:
        """Spend a token and return 0, or else return the seconds until there is one."""
        tokens = self.tokens(now)
        if tokens < 1:
            return (1 - tokens) / self._rate
        self._tokens = tokens - 1
        return 0

    def tokens(self, now: float) -> float:
        """Add the tokens that the time since the last call has brought, and return how many there are."""
        tokens = self._tokens + (now - self._updated) * self._rate
        self._tokens = tokens = tokens if tokens < self._burst else self._burst
        self._updated = now
        return tokens

    def charge(self, tokens: int, now: float) -> None:
        """Take tokens even if that leaves a debt, which delays later requests. A negative number refunds."""
        self._tokens = self.tokens(now) - tokens

    def resize(self, rate: float, burst: float, now: float) -> None:
        """Change the limit without handing out tokens."""
        self.tokens(now)
        self._rate, self._burst = rate, burst
