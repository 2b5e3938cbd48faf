"""What a batch pays to the rate limits of its producer and its source."""

from time import monotonic

from gateway.edge.limits.rate_limit import RateLimiter


class BatchCharge:
    """Takes the tokens for a whole batch at once, and gives back those of events that were never sent.

    Paying first keeps other requests from passing the limit while the batch is on its way. The token that
    admitted the request has paid for one event, and is never given back. If the batch exceeds the producer's
    limit, the source is not charged for the excess, so only that producer has to wait for it.
    """

    def __init__(self, producer: RateLimiter | None, source: RateLimiter | None, events: int) -> None:
        now = monotonic()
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
        now = monotonic()
        owed = max(sent - 1, 0)
        for bucket, tokens in self._paid:
            bucket.charge(min(owed - tokens, 0), now)
