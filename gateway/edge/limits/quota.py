"""Enforces a producer's quota: the number of its events that may be accepted in each period."""

import math
from typing import TYPE_CHECKING

from gateway.edge.limits.periods import period_at
from gateway.edge.limits.quota_file import CountKey
from gateway.edge.limits.quota_ledger import Count, QuotaLedger
from gateway.errors import Reason, Refusal
from gateway.plan.model import Quota

if TYPE_CHECKING:
    from gateway.edge.limits.shared_state import SharedState

# Another replica may give events back, so a shared quota that is used up is checked again this often.
_RECHECK_SECONDS = 1
# Redis keeps a count this much longer than its period, in case the replicas' clocks differ.
_EXPIRY_MARGIN_SECONDS = 60


class QuotaCounter:
    """Checks one producer's requests against its quota.

    A request spends its events before they are forwarded, and gives back those that the sink did not take.
    The count itself is in the ledger, so each new Plan can make a new QuotaCounter.
    """

    def __init__(
        self, source: str, producer: str, quota: Quota, ledger: QuotaLedger, shared: "SharedState | None"
    ) -> None:
        self.quota = quota
        self._source = source
        self._producer = producer
        self._ledger = ledger
        self._shared = shared
        self._clock = ledger.clock
        self._count = self._count_at(self._clock())

    def standing(self) -> tuple[int, int, int]:
        """Return the events left, the seconds until the next period, and the length of this period."""
        now = self._clock()
        start, end = self._count.key.period
        if not start <= now < end:
            self._count = self._count_at(now)
            start, end = self._count.key.period
        return max(self.quota.events - self._count.used, 0), math.ceil(end - now), end - start

    def refuse_if_used_up(self) -> None:
        """Raise Refusal if the local count shows nothing left. This needs no call to Redis."""
        if self.standing()[0] == 0:
            now = self._clock()
            if not (self._shared and self._shared.is_up) or now - self._count.shared_at < _RECHECK_SECONDS:
                raise self._refusal(1)
            self._count.shared_at = now

    async def spend(self, events: int) -> Count:
        """Count these events, or raise Refusal unless all of them fit. Pass the result to `give_back`."""
        if events > self.quota.events:
            raise Refusal(
                Reason.BATCH_TOO_LARGE,
                f"This producer's whole quota is {self.quota.events} events. Send fewer at once.",
            )
        self.standing()
        count = self._count
        if await self._add(count, events) > self.quota.events:
            await self.give_back(events, count)
            raise self._refusal(events)
        return count

    async def give_back(self, events: int, spent_from: Count) -> None:
        """Take events off the count again, unless a new period has begun since they were spent."""
        if events and spent_from is self._count:
            await self._add(spent_from, -events)

    def _count_at(self, now: float) -> Count:
        return self._ledger.count(CountKey(self._source, self._producer, period_at(self.quota, now)))

    async def _add(self, count: Count, events: int) -> int:
        """Add to the count and return the total, which is Redis's if that is up.

        While Redis is down, counting goes on from the last shared total, and Redis is told afterwards.
        """
        count.used += events
        count.not_saved += events
        count.not_shared += events
        local_total = count.used
        if not (self._shared and self._shared.is_up):
            return local_total
        # An amount is sent only once. After a timeout Redis may have it, and twice would refuse good events.
        amount = count.not_shared
        count.not_shared = 0
        expiry = count.key.period.seconds + _EXPIRY_MARGIN_SECONDS
        total = await self._shared.add(self._shared_key(count), amount, expiry)
        if total is None:
            return local_total
        count.used = total
        count.shared_at = self._clock()
        return total

    def _shared_key(self, count: Count) -> str:
        start, quota = count.key.period.start, self.quota
        period = (
            f"{quota.months}months:{start}" if quota.months else f"{quota.seconds}:{start // quota.seconds}"
        )
        return f"{self._source}:{self._producer}:{period}"

    def _refusal(self, events: int) -> Refusal:
        left, seconds, _ = self.standing()
        state = f"has {left} left, and this request has {events}" if left and events > 1 else "is used up"
        detail = f"This producer's quota of {self.quota.events} events {state}. Send again after Retry-After."
        return Refusal(Reason.QUOTA_EXCEEDED, detail, retry_after=seconds)
