"""Limits how many different wrong passwords a client may try.

The same password counts once, so a producer that keeps sending an old one locks nobody out.
"""

from gateway.bounds.bounded_dict import BoundedDict


class Guesses:
    """The recent guesses of each guesser. Both are digests, which `LoginChecks` makes."""

    LIMIT = 20
    WINDOW_SECONDS = 60

    def __init__(self, capacity: int = 5000) -> None:
        self._tried: BoundedDict[bytes, dict[bytes, float]] = BoundedDict(capacity)

    def count(self, guesser: bytes, guess: bytes, now: float) -> float:
        """Count a guess and return 0, or else return the seconds until another is allowed.

        A guess counts before it is checked, or concurrent ones would all get past the limit.
        """
        earlier = self._tried.get(guesser, {})
        tried = {digest: when for digest, when in earlier.items() if when > now - self.WINDOW_SECONDS}
        self._tried.put(guesser, tried)
        if len(tried) >= self.LIMIT:
            return min(tried.values()) + self.WINDOW_SECONDS - now
        tried.setdefault(guess, now)
        return 0

    def forgive(self, guesser: bytes, guess: bytes) -> None:
        """Take back a guess that turned out to be right."""
        self._tried.get(guesser, {}).pop(guess, None)
