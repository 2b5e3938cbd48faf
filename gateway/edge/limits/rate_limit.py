"""Enforces the rate limit of a source or a producer."""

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
