"""Enforces the rate limit of a source or a producer, for a request and for the events of a batch."""

import math
import time

from gateway.bounds.token_bucket import TokenBucket
from gateway.errors import Reason, Refusal
from gateway.plan.model import RateLimit


class RateLimiter:
    def __init__(self, limit: RateLimit, whose: str, before: "RateLimiter | None") -> None:
        """`whose` names the owner in a refusal. The bucket of `before` is kept, and not refilled."""
        now = time.monotonic()
        self.limit = limit
        self.bucket: TokenBucket = (
            before.bucket if before else TokenBucket(limit.per_second, limit.burst, now)
        )
        self.bucket.resize(limit.per_second, limit.burst, now)
        self._whose = whose

    def spend(self, now: float) -> None:
        """Take one token, or raise Refusal with the time until there is one."""
        if wait := self.bucket.take(now):
            whose, rate = self._whose, self.limit.per_second
            raise Refusal(
                Reason.RATE_LIMITED,
                f"This {whose}'s limit is {rate} events a second. Send again after Retry-After.",
                retry_after=time.time_ns() + int(wait * 1e9)
                if self.limit.retry_after_in_unix_nanos
                else math.ceil(wait),
            )


class BatchCharge:
    """Takes the tokens for a whole batch at once, and gives back those of events that were never sent.

    Paying first keeps other requests from passing the limit while the batch is on its way. The token that
    admitted the request has paid for one event, and is never given back. If the batch exceeds the producer's
    limit, the source is not charged for the excess, so only that producer has to wait for it.
    """

    def __init__(self, producer: RateLimiter | None, source: RateLimiter | None, events: int) -> None:
        now = time.monotonic()
        owed = max(events - 1, 0)
        within_limit = min(owed, max(int(producer.bucket.tokens(now)), 0)) if producer else owed
        self._paid = [
            (limiter.bucket, tokens)
            for limiter, tokens in ((producer, owed), (source, within_limit))
            if limiter
        ]
        for bucket, tokens in self._paid:
            bucket.charge(tokens, now)

    def settle(self, sent: int) -> None:
        """Give back what was paid beyond this many events. Call it at most once."""
        now = time.monotonic()
        owed = max(sent - 1, 0)
        for bucket, tokens in self._paid:
            bucket.charge(min(owed - tokens, 0), now)
